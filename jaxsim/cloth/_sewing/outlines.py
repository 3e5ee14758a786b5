"""Outlines, divided so that both sides of each seam have the same number of vertices."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxsim.cloth._sewing.triangulation import fill, signed_area

MAX_VERTICES, MAX_OUTLINE = 100_000, 2_000
_DEFAULT_VERTICES = 1000
# In radians: a point at which an outline turns by more is a corner, and stays a vertex.
_SHARP = 0.45


class Side(NamedTuple):
    """One side of a seam."""

    panel: int
    points: np.ndarray
    name: str


class Piece(NamedTuple):
    """A triangulated panel."""

    given: np.ndarray
    points: np.ndarray
    faces: np.ndarray
    weights: np.ndarray | None  # how `points` follow `given`, unless they are the same
    nearest: np.ndarray  # of `points`, to each of `given`


def cut_panels(
    shapes: Sequence[tuple[np.ndarray, np.ndarray | None]],
    seams: Sequence[tuple[Side, Side]],
    spacing: float | None,
) -> tuple[list[Piece], list[tuple[Side, Side]]]:
    """Each panel's triangles, and the seams as lists of their vertices, matched one to one."""
    from scipy.spatial import KDTree

    outlines = {i: _Outline(i, points) for i, (points, faces) in enumerate(shapes) if faces is None}
    spacing = _checked_spacing(list(outlines.values()), spacing)

    stretches = [pair for seam in seams for pair in _between_corners(seam, outlines)]
    for pair in stretches:
        fixed = [len(side.points) - 1 for side in pair if side.panel not in outlines]
        if len(set(fixed)) > 1:
            raise ValueError(
                f"{pair[0].name} has {fixed[0] + 1} points and the other side {fixed[1] + 1}. "
                "Panels that have faces are sewn vertex to vertex, so both need the same number."
            )
        free = [side for side in pair if side.panel in outlines]
        lengths = [outlines[side.panel].along(side.points)[-1] for side in free]
        for side in free:
            outlines[side.panel].claim(side, fixed[0] if fixed else _parts(max(lengths), spacing))

    pieces = []
    for i, (given, faces) in enumerate(shapes):
        points, weights = given, None
        if faces is None:
            blend = outlines[i].divide(spacing)
            points, faces, weights = fill(f"panels[{i}]", blend @ given, blend, spacing)
        nearest = np.arange(len(given)) if weights is None else KDTree(points).query(given)[1]
        pieces.append(Piece(given, points, faces, weights, nearest))

    def stitched(side: Side) -> Side:
        return outlines[side.panel].vertices(side) if side.panel in outlines else side

    return pieces, [(stitched(one), stitched(other)) for one, other in stretches]


class _Outline:
    """A closed line, and the runs into which seams and corners cut it."""

    def __init__(self, index: int, points: np.ndarray) -> None:
        self.points, self.count = points, len(points)
        if self.count > MAX_OUTLINE:
            raise ValueError(
                f"panels[{index}] has {self.count:,} points, but the limit for an outline is "
                f"{MAX_OUTLINE:,}. Simplify it, or give its faces."
            )
        ahead = (np.roll(points, -1, axis=0) - points) @ [1, 1j]
        if (repeats := np.flatnonzero(ahead == 0)).size:
            raise ValueError(
                f"panels[{index}] has points {repeats[0]} and {(repeats[0] + 1) % self.count} in "
                "one place. List each once: the outline closes itself."
            )
        self.sharp = abs(np.angle(ahead / np.roll(ahead, 1))) > _SHARP
        self.area, self.length = abs(signed_area(points)), abs(ahead).sum()
        self._owners: dict[int, str] = {}  # of the edge that starts at each point
        self._runs: dict[int, tuple[np.ndarray, int]] = {}  # points and parts, by the first point
        self._firsts: dict[int, int] = {}  # each run's first vertex
        self._vertices = 0

    def along(self, points: np.ndarray) -> np.ndarray:
        return np.r_[0, np.linalg.norm(np.diff(self.points[points], axis=0), axis=1).cumsum()]

    def forwards(self, side: Side) -> np.ndarray:
        steps = set((np.diff(side.points) % self.count).tolist())
        if steps not in ({1}, {self.count - 1}):
            raise ValueError(
                f"{side.name} must follow the outline from each point to the next, in either "
                f"direction, but it has {side.points.tolist()}. List the points in between too."
            )
        return side.points if steps == {1} else side.points[::-1]

    def claim(self, side: Side, parts: int) -> None:
        points = self.forwards(side)
        for point in points[:-1].tolist():
            if point in self._owners:
                raise ValueError(
                    f"{side.name} and {self._owners[point]} both sew panel {side.panel}'s edge "
                    f"from point {point}. An edge can be in one seam only."
                )
            self._owners[point] = side.name
        self._runs[int(points[0])] = points, parts

    def divide(self, spacing: float) -> np.ndarray:
        """The boundary's vertices, as weights of the points."""
        sewn = {int(end) for points, _ in self._runs.values() for end in points[[0, -1]]}
        ends = sewn | {i for i in np.flatnonzero(self.sharp).tolist() if i not in self._owners}
        starts, rows = sorted(ends or {0}), []
        for start, end in pairwise([*starts, starts[0] + self.count]):
            points = np.arange(start, end + 1) % self.count
            along = self.along(points)
            # An opening between two seams, such as a cuff, would close if it were a single edge.
            least = 2 if {start, end % self.count} <= sewn else 1
            parts = self._runs.get(start, (points, max(least, _parts(along[-1], spacing))))[1]
            places = np.interp(np.arange(parts) / parts * along[-1], along, np.arange(len(points)))
            before, blend = places.astype(int), np.zeros((parts, self.count))
            blend[np.arange(parts), points[before]] = 1 - places % 1
            blend[np.arange(parts), points[before + 1]] += places % 1
            self._firsts[start] = self._vertices
            self._vertices += parts
            rows.append(blend)
        return np.vstack(rows)

    def vertices(self, side: Side) -> Side:
        points = self.forwards(side)
        run = (self._firsts[points[0]] + np.arange(self._runs[points[0]][1] + 1)) % self._vertices
        return side._replace(points=run if points is side.points else run[::-1])


def _between_corners(
    seam: tuple[Side, Side], outlines: dict[int, _Outline]
) -> Iterator[tuple[Side, Side]]:
    """A seam whose sides list equally many points is matched at every corner of either."""
    one, other = seam
    sharp = np.zeros(len(one.points), bool)
    for side in seam:
        if side.panel in outlines:
            outlines[side.panel].forwards(side)
            if len(one.points) == len(other.points):
                sharp |= outlines[side.panel].sharp[side.points]
    inner = (np.flatnonzero(sharp[1:-1]) + 1).tolist()
    for start, end in zip([0, *inner], [*(i + 1 for i in inner), None], strict=True):
        yield (
            one._replace(points=one.points[start:end]),
            other._replace(points=other.points[start:end]),
        )


def _parts(length: float, spacing: float) -> int:
    return max(1, int(np.ceil(length / spacing - 0.25)))


def _checked_spacing(outlines: list[_Outline], spacing: float | None) -> float:
    area, length = sum(x.area for x in outlines), sum(x.length for x in outlines)
    if spacing is None:
        spacing = max(np.sqrt(area / (0.87 * _DEFAULT_VERTICES)), length / _DEFAULT_VERTICES) or 1.0
    if (vertices := area / (0.87 * spacing**2) + length / spacing) > MAX_VERTICES:
        raise ValueError(
            f"A spacing of {spacing:g} m gives about {vertices:,.0f} vertices, and the limit is "
            f"{MAX_VERTICES:,}. Check that the points are in metres."
        )
    return float(spacing)
