"""Cutting polygons into triangles that cover them exactly and keep their winding."""

import heapq
import math

import numpy as np

from jaxsim._files.errors import ContentError, line_of

#: Ear clipping takes time quadratic in the number of corners.
MAX_CORNERS = 2048

#: The sine below which a corner counts as straight. Files often keep only six digits.
_STRAIGHT = 1e-5
_Triangle = tuple[int, int, int]


def check_size(corners: int, line: int | None) -> None:
    """Refuse a face with too few corners, or too many."""
    if corners < 3:
        raise ContentError(
            f"a face needs at least 3 corners, but this one has {corners}. Is the file cut short?",
            line=line,
        )
    if corners > MAX_CORNERS:
        raise ContentError(
            f"a face has more than {MAX_CORNERS:,} corners, which is the limit. "
            "Triangulate the mesh when you export it.",
            line=line,
        )


def triangulate(
    vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray, lines: np.ndarray | None
) -> np.ndarray:
    """Cut each polygon of k corners into k − 2 triangles, in the polygons' order.

    `corners` holds the vertices of one polygon after another, and `sizes` says how many each has.
    The result indexes `corners`, so that it serves for whatever else a corner carries.
    """
    for extreme in (int(sizes.argmin()), int(sizes.argmax())):
        check_size(int(sizes[extreme]), line_of(extreme, lines))
    first_corner = np.cumsum(sizes) - sizes
    first_triangle = first_corner - 2 * np.arange(len(sizes))
    triangles = np.empty((int(np.sum(sizes - 2)), 3), dtype=np.int64)
    for size in np.unique(sizes):
        starts = first_corner[sizes == size, None]
        local = _cut(vertices[corners[starts + np.arange(size)]])
        rows = first_triangle[sizes == size, None] + np.arange(size - 2)
        triangles[rows] = starts[..., None] + local
    return triangles


def _cut(polygons: np.ndarray) -> np.ndarray:
    """Triangles for polygons of one size: a fan where that fits, and clipped ears elsewhere."""
    count, size, _ = polygons.shape
    fan = np.stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)], axis=1)
    triangles = np.tile(fan, (count, 1, 1))
    if size == 3:
        return triangles
    spokes = polygons - polygons[:, :1]
    normals = np.cross(spokes[:, :-1], spokes[:, 1:]).sum(axis=1)
    areas = np.linalg.norm(normals, axis=1)
    normals /= np.where(areas > 0, areas, 1)[:, None]
    folded = np.flatnonzero((areas > 0) & ~_fan_fits(polygons, normals))
    # A concave quadrilateral always has a fan from its first corner or from its second.
    from_second = _fan_fits(np.roll(polygons[folded], -1, axis=1), normals[folded])
    triangles[folded[from_second]] = (fan + 1) % size
    for index in folded[~from_second]:
        triangles[index] = _Outline(_flattened(spokes[index], normals[index])).clip_ears()
    return triangles


def _fan_fits(polygons: np.ndarray, normals: np.ndarray) -> np.ndarray:
    spokes = polygons[:, 1:] - polygons[:, :1]
    lengths = np.linalg.norm(spokes, axis=2)
    areas = np.einsum("pkx,px->pk", np.cross(spokes[:, :-1], spokes[:, 1:]), normals)
    return np.all(areas > _STRAIGHT * lengths[:, :-1] * lengths[:, 1:], axis=1)


def _flattened(points: np.ndarray, normal: np.ndarray) -> list[list[float]]:
    """The points without the coordinate nearest the normal, running anticlockwise."""
    axis = int(np.abs(normal).argmax())
    kept = [(axis + 1) % 3, (axis + 2) % 3]
    return points[:, kept if normal[axis] > 0 else kept[::-1]].tolist()


class _Outline:
    """An anticlockwise polygon that loses one corner at a time.

    It may touch itself, as it does where a bridge of repeated positions leads to a hole.
    """

    def __init__(self, points: list[list[float]]) -> None:
        size = len(points)
        self.points = dict(enumerate(points))
        self.before = [(corner - 1) % size for corner in range(size)]
        self.after = [(corner + 1) % size for corner in range(size)]

    def clip_ears(self) -> list[_Triangle]:
        """Clip the best-shaped ear until one triangle is left."""
        triangles: list[_Triangle] = []
        queue: list[tuple[float, _Triangle]] = []
        while len(self.points) > 3:
            queue = queue or sorted(self._ears(list(self.points)))
            if not queue:
                break
            _, ear = heapq.heappop(queue)
            a, b, c = ear
            if b in self.points and (self.before[b], self.after[b]) == (a, c):
                triangles.append(ear)
                del self.points[b]
                self.after[a], self.before[c] = c, a
                for entry in self._ears([a, c]):
                    heapq.heappush(queue, entry)
        # More than three corners remain only if the outline crosses itself and has no inside.
        rest = list(self.points)
        return triangles + [(rest[0], rest[i], rest[i + 1]) for i in range(1, len(rest) - 1)]

    def _ears(self, corners: list[int]) -> list[tuple[float, _Triangle]]:
        """The ears among `corners`, each after a rank that is lower for a better one."""
        ears = []
        for corner in corners:
            ear = (self.before[corner], corner, self.after[corner])
            a, b, c = (self.points[index] for index in ear)
            ab, bc, ca = math.dist(a, b), math.dist(b, c), math.dist(c, a)
            area = _doubled_area(a, b, c)
            if abs(area) <= 1e-12 * ab * bc and ca <= max(ab, bc):
                # A spike or a repeated point has no area, but it would mislead the test below.
                ears.append((-math.inf, ear))
            elif area > 0 and self._is_empty(a, b, c, margin=_STRAIGHT * area):
                ears.append((-area / (ab**2 + bc**2 + ca**2), ear))
        return ears

    def _is_empty(self, a: list[float], b: list[float], c: list[float], *, margin: float) -> bool:
        left, _, right = sorted((a[0], b[0], c[0]))
        low, _, high = sorted((a[1], b[1], c[1]))
        return not any(
            left <= p[0] <= right
            and low <= p[1] <= high
            and _doubled_area(c, a, p) >= -margin
            and _doubled_area(a, b, p) >= 0
            and _doubled_area(b, c, p) >= 0
            and p not in (a, b, c)
            for p in self.points.values()
        )


def _doubled_area(a: list[float], b: list[float], c: list[float]) -> float:
    return (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
