"""Even triangles inside a polygon and around its holes, with their points as the boundary."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxsim.cloth._layout.topology import shared_sides

_SMOOTHINGS = 4
# In a polygon of unit size, three points that span less area than this are in a line.
_ON_LINE = 1e-14


def fill(
    name: str, given: np.ndarray, loops: Sequence[np.ndarray], spacing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, boundary first; the faces; and the points as weights of those `given`.

    `loops` has such weights for the outline, and then for each hole.
    """
    from scipy.sparse.linalg import splu

    blend, ends = np.vstack(loops), np.cumsum([len(x) for x in loops])
    boundary, count = blend @ given, len(blend)
    following = np.concatenate([np.roll(x, -1) for x in np.split(np.arange(count), ends[:-1])])
    points = np.vstack([boundary, _lattice(boundary, following, spacing)])
    for remaining in range(_SMOOTHINGS, -1, -1):
        faces = _delaunay(name, points, following, spacing)
        # Two such panels, sewn on both sides of an edge that joins two seams, would share it.
        while len(chords := _chords(faces, following)):
            points = np.vstack([points, points[chords].mean(axis=1)])
            faces = _delaunay(name, points, following, spacing)
        if remaining:
            points = _smoothed(points, faces, count)

    if len(points) == count:
        return points, faces, blend
    inner = _cotangent_laplacian(points, faces)[count:]
    weights = splu(inner[:, count:].tocsc()).solve(-(inner[:, :count] @ blend))
    return points, faces, np.vstack([blend, weights])


def signed_area(polygon: np.ndarray) -> float:
    (x, y), (u, v) = polygon.T, np.roll(polygon, -1, axis=0).T
    return float(np.sum(x * v - y * u) / 2)


def laplacian(faces: np.ndarray, count: int, weights: np.ndarray | None = None) -> Any:
    """A sparse matrix that takes each point less its neighbours, by weights for each side."""
    from scipy.sparse import csr_array, diags_array

    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    values = np.full(len(start), 0.5) if weights is None else weights.ravel()
    links = csr_array((values, (start, end)), (count, count))
    links += links.T
    return (diags_array(links.sum(axis=1)) - links).tocsr()


def _smoothed(points: np.ndarray, faces: np.ndarray, count: int) -> np.ndarray:
    """Inner points go halfway to their neighbours' mean, unless that would crush a face."""

    def areas(points: np.ndarray) -> np.ndarray:
        return np.linalg.det(points[faces[:, 1:]] - points[faces[:, :1]])

    matrix = laplacian(faces, len(points))
    moves, least = -(matrix @ points) / (2 * matrix.diagonal()[:, None]), areas(points) / 2
    moves[:count] = 0
    while moves[crushed := faces[areas(points + moves) < least]].any():
        moves[crushed] = 0
    return points + moves


def _cotangent_laplacian(points: np.ndarray, faces: np.ndarray) -> Any:
    """The one under which a linear map of the boundary carries on inwards unchanged."""
    corners = points[faces] @ [1, 1j]
    opposite = np.roll(corners, 1, axis=1)
    turn = (np.roll(corners, -1, axis=1) - opposite) / (corners - opposite)
    return laplacian(faces, len(points), turn.real / abs(turn.imag))


def _lattice(boundary: np.ndarray, following: np.ndarray, spacing: float) -> np.ndarray:
    from scipy.spatial import KDTree

    rise, rows = spacing * np.sqrt(0.75), [np.zeros((0, 2))]
    start, end = boundary, boundary[following]
    for row, y in enumerate(np.arange(boundary[:, 1].min() + rise, boundary[:, 1].max(), rise)):
        a, b = (x[(start[:, 1] <= y) != (end[:, 1] <= y)] for x in (start, end))
        crossings = np.sort(a[:, 0] + (y - a[:, 1]) / (b[:, 1] - a[:, 1]) * (b[:, 0] - a[:, 0]))
        for low, high in crossings.reshape(-1, 2) / spacing - row % 2 / 2:
            x = (np.arange(np.ceil(low), high) + row % 2 / 2) * spacing
            rows.append(np.stack([x, np.full_like(x, y)], axis=1))
    points = np.vstack(rows)
    # A point within the circle on a boundary edge could displace that edge.
    radii = np.linalg.norm(end - start, axis=1) / 2 + 0.15 * spacing
    centres = np.vstack([(start + end) / 2, start])
    near = KDTree(points).query_ball_point(
        centres, np.r_[radii, np.full(len(start), 0.6 * spacing)]
    )
    return np.delete(points, [i for found in near for i in found], axis=0)


def _delaunay(name: str, points: np.ndarray, following: np.ndarray, spacing: float) -> np.ndarray:
    """The anticlockwise faces within the boundary, which joins each first point to another."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import Delaunay

    # Far corners keep the straight sides of the polygon off the hull, where they make slivers.
    centred = (points - points.mean(axis=0)) / (np.ptp(points, axis=0).max() + spacing)
    framed = np.vstack([centred, [(-4, -4), (4, -4), (4, 4), (-4, 4)]])
    faces = _with_sides(framed @ [1, 1j], Delaunay(framed).simplices, following)

    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    walls, (one, other) = _on_boundary(start, end, following), shared_sides(faces)
    ways = np.stack([one, other]).astype(np.int32)[:, ~walls[one]] // 3
    regions, region = csgraph.connected_components(
        coo_array((np.ones(ways.shape[1]), ways), (len(faces),) * 2), directed=False
    )
    outside, count = region[faces.max(axis=1).argmax()], len(following)
    inside = region[(faces == 0).any(axis=1) & (region != outside)]
    faces, loops = faces[np.isin(region, inside)], np.sum(following < np.arange(count))
    if regions != loops + 1 or walls.sum() != 2 * count or len(np.unique(faces)) != len(points):
        raise ValueError(
            f"{name} cannot be triangulated at a spacing of {spacing:.3g} m. Its outline crosses "
            "or touches itself, or encloses nothing. List its points in order around it."
            + " Each hole must lie inside it, and clear of the others."
            * bool(loops > 1)
        )
    return faces


def _with_sides(points: np.ndarray, faces: np.ndarray, following: np.ndarray) -> np.ndarray:
    """Flip edges until the polygon's sides are among them, unless those cross (Sloan, 1993)."""
    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    missing = np.setdiff1d(np.arange(len(following)), start[_leads(start, end, following)])
    if not missing.size:
        return faces
    opposite = np.roll(faces, -2, axis=1).ravel().tolist()
    tips = dict(zip(zip(start.tolist(), end.tolist(), strict=True), opposite, strict=True))

    def cross(a: Any, b: Any, c: Any, d: Any) -> Any:
        def straddle(p: Any, q: Any, r: Any, s: Any) -> Any:
            line = (points[q] - points[p]).conjugate()
            one, other = (((points[x] - points[p]) * line).imag for x in (r, s))
            return (np.minimum(one, other) < -_ON_LINE) & (np.maximum(one, other) > _ON_LINE)

        return straddle(a, b, c, d) & straddle(c, d, a, b)

    for a, b in zip(missing, following[missing], strict=True):
        edges = np.array([edge for edge in tips if edge[0] < edge[1]])
        waiting = deque(edges[cross(a, b, *edges.T)].tolist())
        for _ in range(10 * len(waiting) ** 2):
            if not waiting or _on_boundary(waiting[0][0], waiting[0][1], following):
                break
            p, q = waiting.popleft()
            r, s = tips[p, q], tips[q, p]
            if cross(p, q, r, s):
                del tips[p, q], tips[q, p]
                tips |= {(p, s): r, (s, r): p, (r, p): s, (s, q): r, (q, r): s, (r, s): q}
                p, q = r, s
            if cross(a, b, p, q):
                waiting.append([p, q])
    return np.array([(p, q, r) for (p, q), r in tips.items() if p < min(q, r)])


def _chords(faces: np.ndarray, following: np.ndarray) -> np.ndarray:
    """The inner edges that have both ends on the boundary."""
    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    across = (start < end) & (end < len(following)) & ~_on_boundary(start, end, following)
    return np.stack([start[across], end[across]], axis=1)


def _on_boundary(one: np.ndarray, other: np.ndarray, following: np.ndarray) -> np.ndarray:
    return _leads(one, other, following) | _leads(other, one, following)


def _leads(start: np.ndarray, end: np.ndarray, following: np.ndarray) -> np.ndarray:
    return (start < len(following)) & (following.take(start, mode="clip") == end)
