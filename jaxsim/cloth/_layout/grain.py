"""A grain for a mesh that states none, as a cutter would lay it. On the host."""

import numpy as np

from jaxsim.cloth._layout.topology import Topology

# A piece has an axis if its normals lean this much less that way than any way across it.
_TUBULAR = 0.05
# Below this mean cosine of four times the turn between neighbours, directions are as if random.
_COHERENT = 0.5


def natural_grain(corners: np.ndarray, topology: Topology) -> np.ndarray:
    """A direction in the plane of each triangle, for their `(triangles, 3, 3)` corners.

    A tube is cut along its axis, and a sheet square to its border. Neither depends on how the
    mesh is turned in space, unless the border favours no direction.
    """
    from scipy.sparse import coo_array, csgraph

    sides = np.roll(corners, -1, axis=1) - corners
    normals = np.cross(sides[:, 0], sides[:, 1])
    areas = np.linalg.norm(normals, axis=1)
    normals /= np.where(areas > 0, areas, 1)[:, None]
    wings = topology.sides.T // 3
    links = coo_array((np.ones(wings.shape[1]), tuple(wings)), shape=(len(areas),) * 2)
    count, piece = csgraph.connected_components(links, directed=False)

    moments = np.zeros((count, 3, 3))
    np.add.at(moments, piece, areas[:, None, None] * normals[:, :, None] * normals[:, None])
    leans, axes = np.linalg.eigh(moments)
    border = np.setdiff1d(np.arange(sides.size // 3), topology.sides)
    owner = piece[border // 3]
    x, y = np.einsum("bx,bxa->ab", sides.reshape(-1, 3)[border], axes[owner, :, :2])
    votes = np.zeros(count, complex)
    np.add.at(votes, owner, np.hypot(x, y) * np.exp(4j * np.arctan2(y, x)))
    tubular = leans[:, 1] - leans[:, 0] > _TUBULAR * leans.sum(axis=1)
    turn = np.where(tubular, 0, np.angle(votes) / 4)[:, None]

    along = (axes[..., 0] * np.cos(turn) + axes[..., 1] * np.sin(turn))[piece]
    across = (axes[..., 1] * np.cos(turn) - axes[..., 0] * np.sin(turn))[piece]
    # Where a face looks along the axis, as on a shoulder, the weft serves instead.
    facing = np.abs(np.vecdot(along, normals)) > 0.9
    chosen = np.where(facing[:, None], across, along)
    return chosen - normals * np.vecdot(chosen, normals)[:, None]


def is_coherent(warps: np.ndarray, corners: np.ndarray, topology: Topology) -> bool:
    """Whether neighbours' threads line up, as they do in any real layout but at its seams.

    `warps` is a direction in the plane of each triangle, or zero.
    """
    sides = np.roll(corners, -1, axis=1) - corners
    normals = np.cross(sides[:, 0], sides[:, 1])
    edges, wings = sides.reshape(-1, 3)[topology.sides], topology.sides // 3
    x = np.vecdot(warps[wings], edges) * np.linalg.norm(normals, axis=1)[wings]
    y = np.vecdot(np.cross(warps[wings], edges), normals[wings])
    # Wings that are wound alike pass along their edge in opposite directions.
    y[:, 1] *= -np.sign(np.vecdot(edges[:, 0], edges[:, 1]))
    turns = np.diff(np.arctan2(y, x)[np.any(warps != 0, axis=1)[wings].all(axis=1)])
    return not turns.size or bool(np.cos(4 * turns).mean() > _COHERENT)
