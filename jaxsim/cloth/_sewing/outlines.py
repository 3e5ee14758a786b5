"""Outlines, divided so that both sides of each seam have the same number of vertices."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxsim.cloth._sewing.pattern import Shape, Side, blend_at
from jaxsim.cloth._sewing.triangulation import fill, signed_area

MAX_VERTICES, MAX_OUTLINE = 100_000, 2_000
_DEFAULT_VERTICES = 1000
# In radians: a point at which an outline turns by more is a corner, and stays a vertex.
_SHARP = 0.45
_DIGITS = 6  # to which two places between the same points are one


class Piece(NamedTuple):
    """A triangulated panel."""

    given: np.ndarray
    points: np.ndarray
    faces: np.ndarray
    weights: np.ndarray | None  # how `points` follow `given`, unless they are the same
    nearest: np.ndarray  # of `points`, to each of `given`


def cut_panels(
    shapes: Sequence[Shape], seams: Sequence[tuple[Side, Side]], spacing: float | None
) -> tuple[list[Piece], list[tuple[Side, Side]]]:
    """Each panel's triangles, and the seams as lists of their vertices, matched one to one."""
    from scipy.spatial import KDTree

    sewn = [side for seam in seams for side in seam]
    loops = [_loops(x, [side for side in sewn if side.panel == i]) for i, x in enumerate(shapes)]
    spacing = _checked_spacing([loop for each in loops for loop in each], spacing)

    def loop_of(side: Side) -> _Outline | None:
        return next((x for x in loops[side.panel][::-1] if side.points[0] >= x.places[0]), None)

    stretches = [pair for seam in seams for pair in _between_corners(seam, loop_of)]
    for pair in stretches:
        fixed = [len(side.points) - 1 for side in pair if not loop_of(side)]
        if len(set(fixed)) > 1:
            raise ValueError(
                f"{pair[0].name} has {fixed[0] + 1} points and the other side {fixed[1] + 1}. "
                "Panels that have faces are sewn vertex to vertex, so both need the same number."
            )
        free = [(loop, side) for side in pair if (loop := loop_of(side))]
        lengths = [loop.along(loop.forwards(side)[0])[-1] for loop, side in free]
        for loop, side in free:
            loop.claim(side, fixed[0] if fixed else _parts(max(lengths), spacing))

    pieces = []
    for (name, given, _, faces), own in zip(shapes, loops, strict=True):
        points, weights = given, None
        if faces is None:
            blends: list[np.ndarray] = []
            for line in own:
                blends.append(line.divide(spacing, sum(len(x) for x in blends)))
            points, faces, weights = fill(name, given, blends, spacing)
        nearest = np.arange(len(given)) if weights is None else KDTree(points).query(given)[1]
        pieces.append(Piece(given, points, faces, weights, nearest))

    def stitched(side: Side) -> Side:
        return border.vertices(side) if (border := loop_of(side)) else side

    return pieces, [(stitched(one), stitched(other)) for one, other in stretches]


def _loops(shape: Shape, sides: Sequence[Side]) -> list["_Outline"]:
    """A panel's outline and its holes, with a further point wherever a seam has one."""
    if shape.faces is not None:
        return []
    if len(shape.points) > MAX_OUTLINE:
        raise ValueError(
            f"{shape.name} has {len(shape.points):,} points, but the limit for an outline is "
            f"{MAX_OUTLINE:,}. Simplify it, or give its faces."
        )
    places = np.concatenate([np.arange(len(shape.points)), *(x.points for x in sides)])
    places = np.unique(places.round(_DIGITS))
    return [_Outline(shape, x) for x in np.split(places, places.searchsorted(shape.starts[1:-1]))]


class _Outline:
    """A closed line, and the runs into which seams and corners cut it."""

    def __init__(self, shape: Shape, places: np.ndarray) -> None:
        self.places, self.count, self._blend = places, len(places), blend_at(shape, places)
        self.points = points = self._blend @ shape.points
        ahead = (np.roll(points, -1, axis=0) - points) @ [1, 1j]
        if (repeats := np.flatnonzero(ahead == 0)).size:
            one, other = places[[repeats[0], (repeats[0] + 1) % self.count]]
            raise ValueError(
                f"{shape.name} has points {one:g} and {other:g} in one place. List each once: the "
                "outline closes itself."
            )
        self.sharp = abs(np.angle(ahead / np.roll(ahead, 1))) > _SHARP
        self.area = abs(signed_area(points)) * (-1 if places[0] else 1)
        self.length = abs(ahead).sum()
        self._owners: dict[int, str] = {}  # of the edge that starts at each point
        self._runs: dict[int, tuple[np.ndarray, int]] = {}  # points and parts, by the first point
        self._firsts: dict[int, int] = {}  # each run's first vertex
        self._vertices, self._offset = 0, 0

    def along(self, points: np.ndarray) -> np.ndarray:
        return np.r_[0, np.linalg.norm(np.diff(self.points[points], axis=0), axis=1).cumsum()]

    def numbers(self, side: Side) -> np.ndarray:
        return self.places.searchsorted(side.points.round(_DIGITS))

    def forwards(self, side: Side) -> tuple[np.ndarray, bool]:
        """All its points that the side passes, in its own order, and whether that is the side's."""
        for same in True, False:
            listed = self.numbers(side)[:: 1 if same else -1]
            steps = np.diff(listed) % self.count
            passed = (listed[0] + np.arange(steps.sum() + 1)) % self.count
            skipped = self.places[np.setdiff1d(passed, listed)]
            if steps.all() and steps.sum() <= self.count and (skipped % 1).all():
                return passed, same
        raise ValueError(
            f"{side.name} must follow the outline from each point to the next, in either "
            f"direction, but it has {side.points.tolist()}. List the points in between too."
        )

    def claim(self, side: Side, parts: int) -> None:
        points = self.forwards(side)[0]
        for point in points[:-1].tolist():
            if point in self._owners:
                raise ValueError(
                    f"{side.name} and {self._owners[point]} both sew panel {side.panel}'s edge "
                    f"from point {self.places[point]:g}. An edge can be in one seam only."
                )
            self._owners[point] = side.name
        self._runs[int(points[0])] = points, parts

    def divide(self, spacing: float, offset: int) -> np.ndarray:
        """Its vertices, which are numbered from `offset`, as weights of the panel's points."""
        sewn = {int(end) for points, _ in self._runs.values() for end in points[[0, -1]]}
        ends = sewn | {i for i in np.flatnonzero(self.sharp).tolist() if i not in self._owners}
        starts, rows, self._offset = sorted(ends or {0}), [], offset
        for start, end in pairwise([*starts, starts[0] + self.count]):
            points = np.arange(start, end + 1) % self.count
            along = self.along(points)
            # An opening between two seams, such as a cuff, would close if it were a single edge.
            least = 2 if {start, end % self.count} <= sewn else 1
            least = max(least, 4 // len(starts))
            parts = self._runs.get(start, (points, max(least, _parts(along[-1], spacing))))[1]
            places = np.interp(np.arange(parts) / parts * along[-1], along, np.arange(len(points)))
            before, blend = places.astype(int), np.zeros((parts, self.count))
            blend[np.arange(parts), points[before]] = 1 - places % 1
            blend[np.arange(parts), points[before + 1]] += places % 1
            self._firsts[start] = self._vertices
            self._vertices += parts
            rows.append(blend)
        return np.vstack(rows) @ self._blend

    def vertices(self, side: Side) -> Side:
        points, same = self.forwards(side)
        run = (self._firsts[points[0]] + np.arange(self._runs[points[0]][1] + 1)) % self._vertices
        return side._replace(points=self._offset + (run if same else run[::-1]))


def _between_corners(
    seam: tuple[Side, Side], loop_of: Callable[[Side], _Outline | None]
) -> Iterator[tuple[Side, Side]]:
    """A seam whose sides list equally many points is matched at every corner of either."""
    one, other = seam
    sharp = np.zeros(len(one.points), bool)
    for side in seam:
        if loop := loop_of(side):
            loop.forwards(side)
            if len(one.points) == len(other.points):
                sharp |= loop.sharp[loop.numbers(side)]
    inner = (np.flatnonzero(sharp[1:-1]) + 1).tolist()
    for start, end in zip([0, *inner], [*(i + 1 for i in inner), None], strict=True):
        yield (
            one._replace(points=one.points[start:end]),
            other._replace(points=other.points[start:end]),
        )


def _parts(length: float, spacing: float) -> int:
    return max(1, int(np.ceil(length / spacing - 0.25)))


def _checked_spacing(outlines: list[_Outline], spacing: float | None) -> float:
    area, length = max(sum(x.area for x in outlines), 0), sum(x.length for x in outlines)
    if spacing is None:
        spacing = max(np.sqrt(area / (0.87 * _DEFAULT_VERTICES)), length / _DEFAULT_VERTICES) or 1.0
    if (vertices := area / (0.87 * spacing**2) + length / spacing) > MAX_VERTICES:
        raise ValueError(
            f"A spacing of {spacing:g} m gives about {vertices:,.0f} vertices, and the limit is "
            f"{MAX_VERTICES:,}. Check that the points are in metres."
        )
    return float(spacing)
