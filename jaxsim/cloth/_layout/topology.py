"""Which vertices form triangles, hinges and springs. Integer work on the host."""

from dataclasses import dataclass

import numpy as np

# A triangle flatter than this (height over longest side) has no usable normal in float32.
_FLATTEST = 1e-4


@dataclass(frozen=True)
class Topology:
    """The elements of a cloth, and a count of each kind of flaw that was worked around."""

    triangles: np.ndarray
    faces: np.ndarray  # which of the mesh's faces each triangle is
    hinges: np.ndarray  # the edge's two ends, then the two vertices opposite it
    sides: np.ndarray  # the edge in each wing: 3 × its triangle + its first corner
    springs: np.ndarray
    used: np.ndarray  # per vertex: whether any triangle holds it
    flaws: tuple[str, ...]


def find_topology(vertices: np.ndarray, faces: np.ndarray, flat: np.ndarray | None) -> Topology:
    """Find the elements of a mesh, leaving out faces that have no area or repeat another.

    `flat` is each face's corners in the pattern, if there is one.
    """
    corners = vertices[faces] if flat is None else np.pad(flat, ((0, 0), (0, 0), (0, 1)))
    sound = np.flatnonzero(_has_area(corners) & np.all(faces != np.roll(faces, 1, axis=1), axis=1))
    kept = sound[_first_of_each(np.sort(faces[sound], axis=1))]
    triangles = faces[kept]
    used = np.bincount(triangles.ravel(), minlength=len(vertices)) > 0

    start, end, opposite = (np.roll(triangles, -shift, axis=1).ravel() for shift in range(3))
    key = _pair_key(start, end, len(vertices))
    one, other = shared_sides(triangles)
    # A hinge is defined by its four vertices alone, so the winding of its faces does not matter.
    hinges = np.stack([start[one], end[one], opposite[one], opposite[other]], axis=1)

    across = _pair_key(hinges[:, 2], hinges[:, 3], len(vertices))
    apart = np.any(vertices[hinges[:, 2]] != vertices[hinges[:, 3]], axis=1)
    springs = np.stack(np.divmod(np.union1d(key, across[apart]), len(vertices)), axis=1)

    _, edge, hinges_on_edge = np.unique(key[one], return_inverse=True, return_counts=True)
    flipped = (start[one] == start[other]) & (hinges_on_edge[edge] == 1)
    counts = (
        (len(faces) - len(sound), "degenerate face{s} (left out)"),
        (len(sound) - len(triangles), "repeated face{s} (left out)"),
        (np.sum(~used), "unused vert{ex} (held still)"),
        (np.sum(hinges_on_edge > 1), "non-manifold edge{s} (hinged face to face)"),
        (np.sum(flipped), "edge{s} with mixed winding (harmless)"),
    )
    flaws = tuple(
        f"{count} " + text.format(s="s" * (count != 1), ex="ex" if count == 1 else "ices")
        for count, text in ((int(count), text) for count, text in counts)
        if count
    )
    return Topology(triangles, kept, hinges, np.stack([one, other], axis=1), springs, used, flaws)


def edges_in(faces: np.ndarray) -> np.ndarray:
    """Each edge once, by its two vertices."""
    size = faces.max() + 1
    keys = _pair_key(faces.ravel(), np.roll(faces, 1, axis=1).ravel(), size)
    return np.stack(np.divmod(np.unique(keys), size), axis=1)


def shared_sides(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of sides that are one edge. A side is 3 × its face + its first corner."""
    key = _pair_key(faces.ravel(), np.roll(faces, -1, axis=1).ravel(), faces.max(initial=0) + 1)
    by_edge = np.argsort(key, kind="stable")
    shared = key[by_edge[1:]] == key[by_edge[:-1]]
    return by_edge[:-1][shared], by_edge[1:][shared]


def _has_area(corners: np.ndarray) -> np.ndarray:
    rounding = np.finfo(corners.dtype).eps * np.abs(corners).max(axis=(1, 2), initial=0)
    sides = corners.astype(np.float64) - np.roll(corners, 1, axis=1)
    longest = np.linalg.norm(sides, axis=2).max(axis=1, initial=0)
    twice_area = np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1)
    return twice_area > longest * np.maximum(_FLATTEST * longest, 2 * rounding)


def _first_of_each(rows: np.ndarray) -> np.ndarray:
    order = np.lexsort(rows.T)
    new = np.ones(len(rows), bool)
    new[1:] = np.any(rows[order[1:]] != rows[order[:-1]], axis=1)
    return np.sort(order[new])


def _pair_key(a: np.ndarray, b: np.ndarray, size: int) -> np.ndarray:
    return np.minimum(a, b).astype(np.int64) * size + np.maximum(a, b)
