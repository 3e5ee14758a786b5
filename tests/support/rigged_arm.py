"""GLB files with a skin and an animation."""

import numpy as np
from scenes import ball_mesh
from scipy.spatial.transform import Rotation

from jaxsim.io._gltf import Gltf

POINTS = np.array([(0, 0, 0), (1, 0.1, 0), (1, -0.1, 0.1), (2, 0, 0.1)])
WEIGHTS = np.array([0, 0.25, 0.5, 1])


def turn(angle):
    return Rotation.from_rotvec((0, 0, angle))


def skinned(points, faces, weights, nodes, bind, channel, times, values, kind="LINEAR"):
    """The vertices follow the second of two joints by their weights. It alone moves."""
    gltf, weights = Gltf(), np.c_[1 - weights, weights, np.zeros((len(points), 2))]

    def floats(values):
        return gltf.add_accessor(np.float32(values))

    attributes = {
        "POSITION": floats(points),
        "JOINTS_0": gltf.add_accessor(np.tile(np.uint32([0, 1, 0, 0]), (len(points), 1))),
        "WEIGHTS_0": floats(weights),
    }
    primitive = {"attributes": attributes, "indices": gltf.add_accessor(np.uint32(faces).ravel())}
    binds = np.stack([np.eye(4)] * 2)
    binds[1, 3, :3] = bind
    sampler = {"input": floats(times), "output": floats(values), "interpolation": kind}
    target = {"sampler": 0, "target": {"node": 1, "path": channel}}
    skin = {"joints": [0, 1], "inverseBindMatrices": floats(binds)}
    gltf.tree |= {
        "meshes": [{"primitives": [primitive]}],
        "nodes": [nodes[0] | {"children": [1]}, nodes[1], {"name": "skin", "mesh": 0, "skin": 0}],
        "skins": [skin],
        "animations": [{"name": "wave", "samplers": [sampler], "channels": [target]}],
    }
    return gltf.pack()


def arm(folder, kind="LINEAR"):
    """Its elbow bends by 1.2 rad from 1 s to 2 s."""
    keys = np.array([turn(0).as_quat(), turn(1.2).as_quat()])
    if kind == "CUBICSPLINE":
        keys = np.stack([0 * keys, keys, 0 * keys], axis=1).reshape(-1, 4)
    raised = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 2, 0, 1]
    nodes = {"name": "shoulder", "matrix": raised}, {"name": "elbow", "translation": [1, 0, 0]}
    faces = [[0, 1, 2], [1, 3, 2]]
    data = skinned(POINTS, faces, WEIGHTS, nodes, (-1, 0, 0), "rotation", [1, 2], keys, kind)
    (path := folder / "arm.glb").write_bytes(data)
    return path


def stepping_ball():
    """Of radius 0.15 m. It moves 10 cm along x in 0.2 s, and then waits as long."""
    ball, moves = ball_mesh(0.15, 2), [[0, 0, 0], [0.1, 0, 0], [0.1, 0, 0]]
    follows = np.ones(len(ball.vertices))
    return skinned(
        ball.vertices, ball.faces, follows, ({}, {}), 0, "translation", [0, 0.2, 0.4], moves
    )
