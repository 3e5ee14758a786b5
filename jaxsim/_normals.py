"""Normals in NumPy, for work on the host."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each row at length 1, or 0 if it has no length."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


def face_normals(corners: np.ndarray) -> np.ndarray:
    """Of `(faces, 3, 3)` triangles: a unit vector, or 0 for one with no area."""
    return unit(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]))


def vertex_directions(count: int, faces: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """At each of `count` vertices, the direction of the sum of vectors at the faces' corners."""
    total = np.zeros((count, 3), vectors.dtype)
    np.add.at(total, faces, vectors)
    return unit(total)


def smooth_normals(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """At each vertex, from those of its faces."""
    return vertex_directions(len(points), faces, face_normals(points[faces])[:, None])
