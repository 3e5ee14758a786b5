"""Where glTF's nodes are in the world, and the skins that follow them."""

import itertools
from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._gltf import Gltf


def scene_nodes(gltf: Gltf) -> Iterator[int]:
    """Each node of the default scene, parents first."""
    scenes = gltf.tree.get("scenes")
    roots = gltf.item("scenes", gltf.tree.get("scene", 0)).get("nodes", []) if scenes else None
    return (index for index, _ in _walk(gltf, _roots(gltf) if roots is None else roots))


def every_node(gltf: Gltf) -> list[tuple[int, int | None]]:
    """With its parent, which comes before it. A joint need not be in the scene."""
    nodes = list(_walk(gltf, _roots(gltf)))
    if len(nodes) < len(gltf.tree.get("nodes", [])):
        raise ContentError("a node descends from itself, but the scene must be a tree.")
    return nodes


def world_matrices(gltf: Gltf) -> dict[int, np.ndarray]:
    placed: dict[int, np.ndarray] = {}
    for index, parent in every_node(gltf):
        local = local_matrix(gltf.item("nodes", index))
        placed[index] = local if parent is None else placed[parent] @ local
    return placed


class Skin(NamedTuple):
    """Which nodes a primitive follows. `cited` and `weights` have a row for each vertex, or one."""

    nodes: list[int]
    binds: np.ndarray  # from the primitive to each of those nodes' own frames
    cited: np.ndarray  # of those nodes
    weights: np.ndarray

    @staticmethod
    def of(gltf: Gltf, index: int, attributes: dict[str, int]) -> "Skin":
        """For a primitive of this node. A skinned one is placed by its joints alone."""
        node = gltf.item("nodes", index)
        if "skin" not in node or "JOINTS_0" not in attributes:
            return Skin([index], np.eye(4)[None], np.zeros((1, 1), int), np.ones((1, 1)))
        skin = gltf.item("skins", node["skin"])
        joints = skin["joints"]
        binds = np.broadcast_to(np.eye(4), (len(joints), 4, 4))
        if "inverseBindMatrices" in skin:
            binds = gltf.read(skin["inverseBindMatrices"], 16).reshape(-1, 4, 4).mT
        if len(binds) < len(joints):
            raise ContentError(f"a skin has {len(joints)} joints, but {len(binds)} bind matrices.")
        return Skin(joints, binds[: len(joints)], *_influences(gltf, attributes, len(joints)))

    def matrices(self, placed: dict[int, np.ndarray]) -> np.ndarray:
        """The transform of each vertex, or one for all."""
        joints = np.array([placed[node] for node in self.nodes]) @ self.binds
        each = zip(self.weights.T[..., None, None], self.cited.T, strict=True)
        return reduce(np.add, (share * joints[k] for share, k in each))

    def at(self, vertices: np.ndarray) -> "Skin":
        rows = vertices if len(self.cited) > 1 else 0 * vertices
        return self._replace(cited=self.cited[rows], weights=self.weights[rows])


def _influences(
    gltf: Gltf, attributes: dict[str, int], joints: int
) -> tuple[np.ndarray, np.ndarray]:
    sets = itertools.takewhile(lambda k: f"JOINTS_{k}" in attributes, itertools.count())
    pairs = [
        [gltf.read_attribute(attributes, f"{name}_{k}", 4) for name in ("JOINTS", "WEIGHTS")]
        for k in sets
    ]
    cited, weights = (np.hstack(each) for each in zip(*pairs, strict=True))
    cited, totals = np.where(weights == 0, 0, cited), weights.sum(axis=1, dtype=np.float64)
    if (outside := cited[(cited < 0) | (cited >= joints)]).size:
        raise ContentError(f"a vertex follows joint {outside[0]}, but its skin has {joints}.")
    if not (totals > 0).all():
        raise ContentError(f"skinned vertex {(totals > 0).argmin()} follows no joint.")
    # Weights that were rounded do not quite add up to 1.
    return cited, weights / totals[:, None]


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


def local_matrix(node: dict[str, Any]) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    if "matrix" in node:
        return np.array(node["matrix"], dtype=float).reshape(4, 4).T
    matrix, turn = np.eye(4), Rotation.from_quat(node.get("rotation", (0, 0, 0, 1)))
    matrix[:3, :3] = turn.as_matrix() * node.get("scale", 1)
    matrix[:3, 3] = node.get("translation", 0)
    return matrix
