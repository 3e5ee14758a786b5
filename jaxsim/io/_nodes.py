"""Where glTF's nodes are in the world, and the skins that follow them."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._gltf import Gltf


def scene_nodes(gltf: Gltf) -> Iterator[int]:
    """Each node of the default scene, parents first."""
    scenes = gltf.tree.get("scenes")
    roots = gltf.item("scenes", gltf.tree.get("scene", 0)).get("nodes", []) if scenes else None
    return (index for index, _ in _walk(gltf, _roots(gltf) if roots is None else roots))


def world_matrices(gltf: Gltf) -> dict[int, np.ndarray]:
    """The transform of every node. A joint need not be in the scene."""
    placed: dict[int, np.ndarray] = {}
    for index, parent in _walk(gltf, _roots(gltf)):
        local = _local_matrix(gltf.item("nodes", index))
        placed[index] = local if parent is None else placed[parent] @ local
    if len(placed) < len(gltf.tree.get("nodes", [])):
        raise ContentError("a node descends from itself, but the scene must be a tree.")
    return placed


def joint_matrices(gltf: Gltf, index: int, placed: dict[int, np.ndarray]) -> np.ndarray:
    """For each joint of a skin, the transform from the mesh as it was bound to the world."""
    skin = gltf.item("skins", index)
    joints = np.array([placed[joint] for joint in skin["joints"]])
    if "inverseBindMatrices" not in skin:
        return joints
    inverses = gltf.read(skin["inverseBindMatrices"], 16).reshape(-1, 4, 4).mT
    if len(inverses) < len(joints):
        raise ContentError(f"a skin has {len(joints)} joints, but {len(inverses)} bind matrices.")
    return joints @ inverses[: len(joints)]


def blended(gltf: Gltf, attributes: dict[str, int], joints: np.ndarray) -> np.ndarray:
    """The transform of each vertex of a skinned primitive."""
    sets = itertools.takewhile(lambda k: f"JOINTS_{k}" in attributes, itertools.count())
    pairs = [
        [gltf.read_attribute(attributes, f"{name}_{k}", 4) for name in ("JOINTS", "WEIGHTS")]
        for k in sets
    ]
    cited, weights = (np.hstack(each) for each in zip(*pairs, strict=True))
    cited, totals = np.where(weights == 0, 0, cited), weights.sum(axis=1, dtype=np.float64)
    if (outside := cited[(cited < 0) | (cited >= len(joints))]).size:
        raise ContentError(f"a vertex follows joint {outside[0]}, but its skin has {len(joints)}.")
    if not (totals > 0).all():
        raise ContentError(f"skinned vertex {(totals > 0).argmin()} follows no joint.")
    # Weights that were rounded do not quite add up to 1.
    shares = (weights / totals[:, None]).T[..., None, None]
    return reduce(np.add, (share * joints[k] for share, k in zip(shares, cited.T, strict=True)))


def _roots(gltf: Gltf) -> list[int]:
    nodes = gltf.tree.get("nodes", [])
    children = {child for node in nodes for child in node.get("children", [])}
    return [index for index in range(len(nodes)) if index not in children]


def _walk(gltf: Gltf, roots: list[int]) -> Iterator[tuple[int, int | None]]:
    """Each node below these, with its parent, which comes before it."""
    stack: list[tuple[int, int | None]] = [(index, None) for index in reversed(roots)]
    seen = set()
    while stack:
        index, parent = stack.pop()
        if index in seen:
            raise ContentError(f"nodes[{index}] appears twice in the scene, which must be a tree.")
        seen.add(index)
        children = gltf.item("nodes", index).get("children", [])
        yield index, parent
        stack += [(child, index) for child in reversed(children)]


def _local_matrix(node: dict[str, Any]) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if "matrix" in node:
        return np.array(node["matrix"], dtype=float).reshape(4, 4).T
    matrix, turn = np.eye(4), Rotation.from_quat(node.get("rotation", (0, 0, 0, 1)))
    matrix[:3, :3] = turn.as_matrix() * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
