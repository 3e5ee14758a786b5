"""Sewing patterns in GarmentCode's JSON."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._outlines import arc, as_pairs, first_crossing

if TYPE_CHECKING:
    from jaxsim.cloth import Panel, Pattern

_CHORD, _FEWEST_CHORDS, _MOST_CHORDS = 0.005, 8, 100  # m, and their number in a curve
# A panel is the wrong way over if its seams would run against each other by more than this cosine.
_TWISTED = -0.7


class _Edge(NamedTuple):
    panel: int
    points: np.ndarray


def read(document: Any) -> Pattern:
    from jaxsim import cloth

    pattern = document.get("pattern") if isinstance(document, dict) else None
    if not isinstance(pattern, dict) or not isinstance(pattern.get("panels"), dict):
        raise ContentError("it has no pattern.panels, so it is no specification of GarmentCode's.")
    properties = document.get("properties")
    properties = properties if isinstance(properties, dict) else {}
    units = _numbers(properties.get("units_in_meter", 100), (), "units_in_meter")
    if not pattern["panels"] or units <= 0:
        raise ContentError("it has no panels." if units > 0 else "units_in_meter must be above 0.")
    relative = properties.get("curvature_coords", "relative") == "relative"
    panels = [_panel(name, x, float(units), relative) for name, x in pattern["panels"].items()]

    stitches = pattern.get("stitches", [])
    if not isinstance(stitches, list):
        raise ContentError("its stitches must be a list.")
    owners: dict[tuple[str, int], int] = {}
    pairs = [_stitch(i, stitch, panels, owners) for i, stitch in enumerate(stitches)]
    turned = _turned_over(panels, pairs)
    seams = [
        cloth.Seam(
            (one.panel, one.points.tolist()),
            (other.panel, other.points[:: turned[one.panel] * turned[other.panel]].tolist()),
        )
        for one, other in pairs
    ]
    return cloth.Pattern(tuple(panels), tuple(seams))


def _numbers(value: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """−1 in the shape stands for any count."""
    try:
        array = np.array(value, float)
    except (TypeError, ValueError, OverflowError):
        array = np.array(np.nan)
    fits = array.ndim == len(shape) and all(b in (a, -1) for a, b in zip(array.shape, shape))  # noqa: B905
    if not fits or not (abs(array) < 1e9).all():
        form = " × ".join("n" if x < 0 else str(x) for x in shape) + " numbers"
        raise ContentError(f"{what} must be {form if shape else 'a number'}, not {value!r:.60}.")
    return array


def _panel(name: str, fields: Any, units: float, relative: bool) -> Panel:
    from scipy.spatial.transform import Rotation

    from jaxsim import cloth

    where = f"panel {name!r}"
    if not isinstance(fields, dict) or not isinstance(edges := fields.get("edges"), list):
        raise ContentError(f"{where} has no list of edges.")
    vertices = _numbers(fields.get("vertices"), (-1, 2), f"the vertices of {where}") @ [1, 1j]
    ends = [_ends(f"{where}, edge {i}", edge, len(vertices)) for i, edge in enumerate(edges)]
    runs = []
    for i, (edge, (start, end)) in enumerate(zip(edges, ends, strict=True)):
        if end != (onward := ends[(i + 1) % len(ends)][0]):
            raise ContentError(
                f"{where}, edge {i} ends at vertex {end}, but edge {(i + 1) % len(ends)} starts at "
                f"vertex {onward}. The edges must form one loop, in order."
            )
        curve = vertices[start], vertices[end], edge.get("curvature")
        runs.append(_curve(f"{where}, edge {i}", *curve, units * _CHORD, relative)[:-1] / units)
    corners = np.cumsum([0, *map(len, runs)])
    if corners[-1] < 3:
        raise ContentError(f"{where} has {len(edges)} straight edges, which enclose nothing.")
    if corners[-1] > 2000:
        raise ContentError(f"{where} has {len(edges):,} edges, which is too many to sew.")
    if crossing := first_crossing(points := np.concatenate(runs)):
        one, other = corners.searchsorted(crossing, side="right") - 1
        raise ContentError(
            f"{where}, edge {one} crosses {'itself' if one == other else f'edge {other}'}."
        )

    placement = np.eye(4)
    angles, shift = (
        _numbers(fields.get(key, [0, 0, 0]), (3,), f"the {key} of {where}")
        for key in ("rotation", "translation")
    )
    placement[:3] = np.c_[
        Rotation.from_euler("xyz", angles, degrees=True).as_matrix(), shift / units
    ]
    return cloth.Panel(
        as_pairs(points), placement=placement, name=name, corners=tuple(corners[:-1].tolist())
    )


def _ends(where: str, edge: Any, count: int) -> list[int]:
    ends = edge.get("endpoints") if isinstance(edge, dict) else None
    if not isinstance(ends, list) or len(ends) != 2 or any(x not in range(count) for x in ends):
        raise ContentError(
            f"{where} must have two endpoints from 0 to {count - 1}, but it has {ends!r:.60}."
        )
    return [int(x) for x in ends]


def _curve(
    where: str, start: complex, end: complex, curvature: Any, chord: float, relative: bool
) -> np.ndarray:
    """Points along an edge, as complex numbers, with both its ends."""
    if start == end:
        raise ContentError(f"{where} has no length: both its ends are in one place.")
    if not curvature:
        return np.array([start, end])
    if not isinstance(curvature, dict):
        curvature = {"type": "quadratic", "params": [curvature]}
    kind, what = curvature.get("type"), f"the curvature of {where}"
    if kind not in ("quadratic", "cubic", "circle"):
        raise ContentError(f"{what} is {kind!r}, but it must be quadratic, cubic or circle.")
    if kind == "circle":
        radius, large, anticlockwise = _numbers(curvature.get("params"), (3,), what)
        if abs(end - start) > 2.002 * radius:
            raise ContentError(
                f"{where} is an arc of radius {radius:g}, but its ends are "
                f"{abs(end - start):g} apart."
            )
        angle = 2 * math.asin(min(abs(end - start) / (2 * radius), 1))
        angle = 2 * math.pi - angle if large else angle
        return arc(start, end, angle if anticlockwise else -angle, _chords(radius * angle, chord))

    degree = 2 if kind == "quadratic" else 3
    inner = _numbers(curvature.get("params"), (degree - 1, 2), what) @ [1, 1j]
    controls = np.r_[start, start + inner * (end - start) if relative else inner, end]
    t = np.linspace(0, 1, _chords(abs(np.diff(controls)).sum(), chord) + 1)
    return sum(
        (math.comb(degree, k) * t**k * (1 - t) ** (degree - k) * x for k, x in enumerate(controls)),
        start=0 * t,
    )


def _chords(length: float, chord: float) -> int:
    return int(np.clip(length / chord, _FEWEST_CHORDS, _MOST_CHORDS))


def _stitch(
    number: int, stitch: Any, panels: list[Panel], owners: dict[tuple[str, int], int]
) -> tuple[_Edge, _Edge]:
    """All outlines run one way round as seen from outside, so sewn edges run opposite ways."""
    sound = isinstance(stitch, list) and len(stitch) >= 2 and stitch[2:] in ([], ["right_wrong"])
    if not sound or not all(isinstance(x, dict) for x in stitch[:2]):
        raise ContentError(f"stitch {number} must name two edges, but it is {stitch!r:.200}.")
    names, edges = [x.name for x in panels], []
    for side in stitch[:2]:
        name, edge = side.get("panel"), side.get("edge")
        where = f"stitch {number} names panel {name!r}, edge {edge!r}"
        if name not in names:
            raise ContentError(f"{where}, but there is no such panel.")
        panel = panels[index := names.index(name)]
        if edge not in range(len(panel.corners)):
            raise ContentError(f"{where}, but its edges are 0 to {len(panel.corners) - 1}.")
        if (name, edge) in owners:
            raise ContentError(f"{where}, which stitch {owners[name, edge]} has sewn already.")
        owners[name, edge], count = number, len(np.asarray(panel.points))
        first, last = (*panel.corners, count)[int(edge) :][:2]
        edges.append(_Edge(index, np.arange(first, last + 1) % count))
    one, other = edges
    return one, other if stitch[2:] else other._replace(points=other.points[::-1])


def _turned_over(panels: list[Panel], pairs: list[tuple[_Edge, _Edge]]) -> list[int]:
    """−1 for each panel whose placement shows that its outline runs the other way, or else 1.

    Earlier files wind all panels alike, whichever way they face.
    """

    def chord(edge: _Edge) -> np.ndarray:
        panel = panels[edge.panel]
        start, end = np.asarray(panel.points)[edge.points[[0, -1]]]
        return np.asarray(panel.placement)[:3, :2] @ (end - start)

    votes: dict[tuple[int, int], np.ndarray] = defaultdict(lambda: np.zeros(2))
    for one, other in pairs:
        a, b = chord(one), chord(other)
        votes[min(one.panel, other.panel), max(one.panel, other.panel)] += (
            a @ b,
            np.linalg.norm(a) * np.linalg.norm(b),
        )
    groups, turned = np.arange(len(panels)), np.ones(len(panels), int)
    for (i, j), (agreement, most) in sorted(votes.items(), key=lambda x: -abs(x[1][0])):
        if groups[i] != groups[j]:
            joined, sign = groups == groups[j], -1 if agreement < _TWISTED * most else 1
            turned[joined] *= sign * turned[i] * turned[j]
            groups[joined] = groups[i]
    return turned.tolist()
