"""Undoing the small crossings that welding a folded seam leaves. It runs on the host."""

import numpy as np

from jaxsim.cloth._layout.topology import edges_in
from jaxsim.cloth._sewing.triangulation import laplacian

_ROUNDS, _WIDER = 60, 15  # at most, and after how many their neighbours move too
_EASE = 0.25  # the share of the way to their neighbours' mean


def untangled(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """With the vertices around each crossing smoothed until it is gone, or else as they were."""
    matrix, edges = laplacian(faces, len(points)), edges_in(faces)
    moved = points.astype(float)
    for attempt in range(_ROUNDS):
        if not len(chosen := _crossing_vertices(moved, edges, faces)):
            return moved.astype(points.dtype)
        if attempt >= _WIDER:
            chosen = np.unique(matrix[chosen].indices)
        moved[chosen] -= _EASE * (matrix[chosen] @ moved) / matrix.diagonal()[chosen, None]
    return points


def _crossing_vertices(points: np.ndarray, edges: np.ndarray, faces: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    ends = points[edges]
    reach = 1.2 * np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1).max()
    one, other = KDTree(ends.mean(axis=1)), KDTree(points[faces].mean(axis=1))
    near = one.sparse_distance_matrix(other, reach, output_type="ndarray")
    pairs = np.c_[edges[near["i"]], faces[near["j"]]]
    pairs = pairs[(pairs[:, :2, None] != pairs[:, None, 2:]).all(axis=(1, 2))]
    along, a, b, c = (points[pairs[:, 1:]] - points[pairs[:, :1]]).swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    before, after = np.vecdot(-a, normals), np.vecdot(along - a, normals)
    # Rounding would find crossings in any flat sheet.
    least = 1e-5 * reach * np.linalg.norm(normals, axis=1)
    spans = (np.minimum(before, after) < -least) & (np.maximum(before, after) > least)
    turns = np.stack([np.vecdot(along, np.cross(p, q)) for p, q in ((a, b), (b, c), (c, a))])
    return np.unique(pairs[spans & ((turns >= 0).all(axis=0) | (turns <= 0).all(axis=0))])
