"""A triangle that glTF's skins, quantisation and texture transforms put in its place."""

import json
import struct

import numpy as np
import pytest
from mesh_files import assert_refused, corner_uvs, load

TRIANGLE = np.float32([[0, 0, 0], [1, 0, 0], [0, 1, 0]])
ON_FIRST = {"JOINTS_0": np.zeros((3, 4), "u1"), "WEIGHTS_0": np.float32([[1, 0, 0, 0]] * 3)}
HALF = 0.5**0.5


def glb(attributes, *, bind=None, **tree):
    buffer, views, accessors = b"", [], []
    arrays = attributes | ({} if bind is None else {"bind": np.float32(bind).mT.reshape(-1, 16)})
    for name, array in arrays.items():
        views.append({"buffer": 0, "byteOffset": len(buffer), "byteLength": array.nbytes})
        accessors.append(
            {
                "bufferView": len(accessors),
                "componentType": {"u1": 5121, "u2": 5123, "f4": 5126}[array.dtype.str[1:]],
                "type": "MAT4" if name == "bind" else f"VEC{array.shape[1]}",
                "count": len(array),
                "normalized": array.dtype.kind == "u" and name[0] in "TW",
            }
        )
        buffer += array.tobytes() + bytes(-array.nbytes % 4)
    if bind is not None:
        tree["skins"][0]["inverseBindMatrices"] = len(attributes)
    primitive = {"attributes": {name: i for i, name in enumerate(attributes)}}
    primitive |= {"material": 0} if "materials" in tree else {}
    frame = {"buffers": [{}], "bufferViews": views, "accessors": accessors, "nodes": [{"mesh": 0}]}
    frame |= {"meshes": [{"primitives": [primitive]}], "scenes": [{"nodes": [0]}]}
    text = json.dumps(frame | tree).encode()
    body = struct.pack("<I4s", len(text), b"JSON") + text
    body += struct.pack("<I4s", len(buffer), b"BIN") + buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body


def test_a_rig_in_centimetres_with_z_up_is_placed_by_its_joints_and_not_by_its_node(tmp_path):
    root = {"children": [1, 2], "scale": [0.01] * 3, "rotation": [-HALF, 0, 0, HALF]}
    nodes = [root, {"mesh": 0, "skin": 0, "translation": [9, 9, 9]}, {}]
    lying = {"POSITION": 100 * TRIANGLE[:, [0, 2, 1]], "NORMAL": np.float32([[0, -1, 0]] * 3)}
    mesh = load(tmp_path / "a.glb", glb(lying | ON_FIRST, nodes=nodes, skins=[{"joints": [2]}]))
    np.testing.assert_allclose(mesh.vertices, TRIANGLE, atol=1e-6)
    np.testing.assert_allclose(mesh.normals, [[0, 0, 1]] * 3, atol=1e-6)


def test_a_quantised_skin_takes_its_scale_from_the_bind_matrices(tmp_path):
    data = glb(
        {"POSITION": (16383 * TRIANGLE).astype("u2")} | ON_FIRST,
        bind=[np.diag([1 / 16383] * 3 + [1])],
        nodes=[{"mesh": 0, "skin": 0}, {}],
        skins=[{"joints": [1]}],
    )
    np.testing.assert_allclose(load(tmp_path / "a.glb", data).vertices, TRIANGLE, atol=1e-6)


def test_a_vertex_blends_the_joints_of_all_its_sets(tmp_path):
    shares = np.uint8([[255, 0, 0, 0], [51, 0, 0, 0], [0, 0, 0, 0]])
    skin = {"JOINTS_0": np.zeros((3, 4), "u1"), "WEIGHTS_0": shares}
    skin |= {
        "JOINTS_1": np.ones((3, 4), "u2"),
        "WEIGHTS_1": (255 - shares) * np.uint8([1, 0, 0, 0]),
    }
    elbow = {"translation": [0, 0, 2], "rotation": [0, 0, HALF, HALF]}
    data = glb(
        {"POSITION": TRIANGLE} | skin,
        bind=[np.eye(4), np.eye(4) - np.eye(4, k=3)],
        nodes=[{"mesh": 0, "skin": 0}, {"children": [2]}, elbow],
        skins=[{"joints": [1, 2]}],
    )
    expected = [[0, 0, 0], [0.2, 0, 1.6], [-1, -1, 2]]
    np.testing.assert_allclose(load(tmp_path / "a.glb", data).vertices, expected, atol=1e-6)


def test_a_joint_that_is_not_there_is_refused(tmp_path):
    skin = ON_FIRST | {"JOINTS_0": np.full((3, 4), 3, "u1")}
    nodes, skins = [{"mesh": 0, "skin": 0}, {}], [{"joints": [1]}]
    data = glb({"POSITION": TRIANGLE} | skin, nodes=nodes, skins=skins)
    assert_refused(tmp_path / "a.glb", data, "follows joint 3, but its skin has 1")


@pytest.mark.parametrize(
    ("top", "change", "expected"),
    [
        (4095, {"scale": [65535 / 4095] * 2}, [[0, 1], [1, 1], [0, 0]]),
        # The extension's own example, which uses the image's lower left quarter.
        (
            65535,
            {"offset": [0, 1], "rotation": np.pi / 2, "scale": [0.5, 0.5]},
            [[0, 0], [0, 0.5], [0.5, 0]],
        ),
        (65535, {"scale": [9, 9], "texCoord": 1}, [[0, 1], [1, 1], [0, 0]]),
    ],
)
@pytest.mark.parametrize("slot", ["baseColorTexture", "normalTexture"])
def test_a_texture_transform_is_applied_to_its_uvs(tmp_path, top, change, expected, slot):
    material = {slot: {"index": 0, "extensions": {"KHR_texture_transform": change}}}
    material = {"pbrMetallicRoughness": material} if "Color" in slot else material
    attributes = {"POSITION": TRIANGLE, "TEXCOORD_0": (top * TRIANGLE[:, :2]).astype("u2")}
    mesh = load(tmp_path / "a.glb", glb(attributes, materials=[material]))
    np.testing.assert_allclose(corner_uvs(mesh)[0], expected, atol=1e-6)


def test_a_node_in_map_coordinates_is_refused(tmp_path):
    node = {"mesh": 0, "translation": [5e5, 0, 4.2e6], "scale": [0.01] * 3}
    assert_refused(tmp_path / "a.glb", glb({"POSITION": TRIANGLE}, nodes=[node]), "so far from")
