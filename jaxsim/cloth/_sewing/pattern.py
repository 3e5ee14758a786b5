"""A sewing pattern as it is given: panels, and the seams between them."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from jaxsim import _checks
from jaxsim._checks import Numbers


@dataclass(frozen=True)
class Panel:
    """A flat piece of cloth.

    Attributes:
        points: `(k, 2)`, in m: its outline, in order, or else the vertices of `faces`.
        placement: Where it starts: a 4×4 matrix for the points (x, y, 0), or a function from
            `(k, 2)` points to `(k, 3)`, which can wrap it around a body. None leaves it at z = 0.
        faces: `(m, 3)`, if it is already triangulated.
        holes: The outline of each. Their points are numbered on from the panel's own.
        grain: The direction of its warp threads.
        name: What messages and pictures call it.
        corners: The points at which a pattern file's edges start, in the file's order.
    """

    points: Numbers
    _: KW_ONLY
    placement: Numbers | Callable[[np.ndarray], Numbers] | None = None
    faces: Numbers | None = None
    holes: Sequence[Numbers] = ()
    grain: Numbers = (0.0, 1.0)
    name: str = ""
    corners: Sequence[int] = ()

    def all_points(self) -> np.ndarray:
        """Its own points, and then those of each hole."""
        return np.vstack([np.asarray(x, float) for x in (self.points, *self.holes)])


@dataclass(frozen=True)
class Seam:
    """Two edges that are sewn together, first point to first and last to last.

    Each is a panel's index, and then its points along the edge, in order: `(0, [3, 4, 5])`. A
    point such as 4.25 is a quarter of the way from point 4 to the next. Edges of different lengths
    are eased together evenly.
    """

    one: tuple[int, Sequence[float]]
    other: tuple[int, Sequence[float]]


@dataclass(frozen=True)
class Pattern:
    """The `panels` and `seams` of a garment, for `sew`.

    Attributes:
        size: Which of its file's `sizes` this is, if the file names any.
    """

    panels: Sequence[Panel]
    seams: Sequence[Seam] = ()
    _: KW_ONLY
    size: str | None = None
    sizes: tuple[str, ...] = ()

    def with_points(self, points: Sequence[Numbers]) -> "Pattern":
        """The same pattern, with these in place of each panel's `all_points`."""
        check_one_each(points, len(self.panels))
        panels = []
        for i, (panel, given) in enumerate(zip(self.panels, points, strict=True)):
            _checks.floats(f"points[{i}]", given, panel.all_points().shape)
            counts = np.cumsum([len(np.asarray(x)) for x in (panel.points, *panel.holes)])
            outline, *holes = np.split(np.asarray(given, float), counts[:-1])
            panels.append(replace(panel, points=outline, holes=tuple(holes)))
        return replace(self, panels=tuple(panels))


def check_one_each(points: Sequence[Any], panels: int) -> None:
    if len(points) != panels:
        raise ValueError(
            f"points must have an entry for each of the {panels} panels, but it has {len(points)}."
        )


class Shape(NamedTuple):
    """A checked panel."""

    name: str
    points: np.ndarray  # with its holes'
    starts: np.ndarray  # of the outline and of each hole, and then the count of all points
    faces: np.ndarray | None


class Side(NamedTuple):
    """One side of a seam."""

    panel: int
    points: np.ndarray
    name: str


def checked_pattern(
    panels: Sequence[Panel], seams: Sequence[Seam]
) -> tuple[list[Shape], list[tuple[Side, Side]]]:
    for name, items, kind in ("panels", panels, Panel), ("seams", seams, Seam):
        if not isinstance(items, list | tuple) or not all(isinstance(x, kind) for x in items):
            raise TypeError(f"{name} must be a list, with only a {kind.__name__} in each place.")
    if not panels:
        raise ValueError("panels is empty, so there is nothing to sew.")
    if _checks.is_traced([(x.points, x.placement, x.holes) for x in panels]):
        raise TypeError(
            "sew runs on the host, but it was given traced arrays. Sew once outside, and use "
            "dataclasses.replace(model, pattern=garment.pattern_for(points)) inside."
        )
    shapes = [_shape(f"panels[{i}]", panel) for i, panel in enumerate(panels)]
    return shapes, [
        (_side(f"seams[{i}].one", x.one, shapes), _side(f"seams[{i}].other", x.other, shapes))
        for i, x in enumerate(seams)
    ]


def _shape(name: str, panel: Panel) -> Shape:
    loops = {"points": panel.points} | {f"holes[{i}]": x for i, x in enumerate(panel.holes)}
    for field, loop in loops.items():
        shape = np.shape(np.asarray(loop, object))
        if len(shape) != 2 or shape[0] < 3 or shape[1] != 2:
            raise ValueError(
                f"{name}.{field} must be 3 or more (x, y) points, but its shape is {shape}."
            )
        _checks.floats(f"{name}.{field}", loop, shape)
    _checks.floats(f"{name}.grain", panel.grain, (2,))
    if not np.asarray(panel.grain).any():
        raise ValueError(f"{name}.grain must be a direction, but it is (0, 0).")
    points, faces = panel.all_points(), None
    if panel.faces is not None:
        if len(loops) > 1:
            raise ValueError(f"{name} has both faces and holes. Leave the holes out of its faces.")
        faces = _checks.indices(f"{name}.faces", panel.faces, len(points), of=("point", "points"))
        if faces.ndim != 2 or faces.shape[1] != 3 or not len(faces):
            raise ValueError(
                f"{name}.faces must have shape (m, 3), but its shape is {faces.shape}."
            )
    starts = np.cumsum([0, *(len(np.asarray(x)) for x in loops.values())])
    return Shape(name + f" ({panel.name})" * bool(panel.name), points, starts, faces)


def _side(name: str, side: Any, shapes: list[Shape]) -> Side:
    if not isinstance(side, tuple | list) or len(side) != 2 or np.ndim(side[1]) != 1:
        raise TypeError(f"{name} must be a panel and its points, as (0, [1, 2]), not {side!r}.")
    panel, points = _checks.count(f"{name}'s panel", side[0], least=0), np.asarray(side[1])
    if panel >= len(shapes):
        raise ValueError(f"{name} is on panel {panel}, but the last is {len(shapes) - 1}.")
    _, given, starts, faces = shapes[panel]
    sound = points.dtype.kind in ("iuf" if faces is None else "iu") and len(points) >= 2
    if not sound or not 0 <= points.min() <= points.max() < len(given):
        raise ValueError(
            f"{name} must list two or more of panel {panel}'s points, from 0 to {len(given) - 1}, "
            f"but it has {points.tolist()}."
        )
    if not any(a <= points.min() and points.max() < b for a, b in pairwise(starts)):
        raise ValueError(f"{name} must stay on panel {panel}'s outline, or on one of its holes.")
    return Side(panel, points, name)


def blend_at(shape: Shape, places: np.ndarray) -> np.ndarray:
    """The weights of a panel's points at these places, which may be between two of them."""
    before, rows = places.astype(int), np.arange(len(places))
    loop = np.searchsorted(shape.starts, before, side="right")
    after = np.where(before + 1 < shape.starts[loop], before + 1, shape.starts[loop - 1])
    blend = np.zeros((len(places), len(shape.points)))
    blend[rows, before], blend[rows, after] = 1 - places % 1, places % 1
    return blend
