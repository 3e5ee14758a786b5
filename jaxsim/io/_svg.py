"""A sewing pattern as an SVG drawing, in millimetres."""

from __future__ import annotations

from typing import TYPE_CHECKING
from xml.etree import ElementTree

import numpy as np

from jaxsim._files.errors import finite
from jaxsim._packing import packing_offsets

if TYPE_CHECKING:
    from jaxsim.cloth import Panel, Pattern

_MARGIN = 20.0
_INK = {"fill": "none", "stroke": "black", "stroke-width": "0.5"}
_TEXT = {"font-family": "sans-serif", "text-anchor": "middle"}


def write(pattern: Pattern) -> bytes:
    if not pattern.panels:
        raise ValueError("pattern has no panels, so there is nothing to save.")
    points = [finite(x.all_points(), f"panels[{i}]'s point") for i, x in enumerate(pattern.panels)]
    points = [x * [1e3, -1e3] for x in points]
    points = [x + y for x, y in zip(points, packing_offsets(points, _MARGIN), strict=True)]
    width, height = np.ceil(np.vstack(points).max(axis=0) + _MARGIN).astype(int)
    page = ElementTree.Element(
        "svg", xmlns="http://www.w3.org/2000/svg", width=f"{width}mm", height=f"{height}mm",
        viewBox=f"0 0 {width} {height}",
    )  # fmt: skip

    def label(text: str, place: np.ndarray, size: int) -> None:
        style = _TEXT | {"x": f"{place[0]:.1f}", "y": f"{place[1]:.1f}", "font-size": str(size)}
        ElementTree.SubElement(page, "text", style).text = "".join(filter(str.isprintable, text))

    for i, (panel, own) in enumerate(zip(pattern.panels, points, strict=True)):
        ElementTree.SubElement(page, "path", _INK, d=_border(panel, own))
        middle, grain = (own.min(axis=0) + own.max(axis=0)) / 2, np.multiply(panel.grain, [1, -1])
        reach = grain / np.linalg.norm(grain) * np.ptp(own, axis=0).min() / 4
        ends = zip(("x1", "y1", "x2", "y2"), np.r_[middle - reach, middle + reach], strict=True)
        ElementTree.SubElement(page, "line", _INK | {key: f"{x:.1f}" for key, x in ends})
        label(panel.name or str(i), middle, 12)
    for number, seam in enumerate(pattern.seams):
        for index, places in seam.one, seam.other:
            along = points[index][np.int32(places)]  # type: ignore[arg-type]
            label(str(number), (along[len(along) // 2] + along[(len(along) - 1) // 2]) / 2, 6)
    return ElementTree.tostring(page, "utf-8", xml_declaration=True)


def _border(panel: Panel, points: np.ndarray) -> str:
    def line(points: np.ndarray) -> str:
        return "M " + " L ".join(f"{x:.3f},{y:.3f}" for x, y in points)

    if panel.faces is None:
        ends = np.cumsum([len(np.asarray(x)) for x in (panel.points, *panel.holes)])
        return " ".join(line(loop) + " Z" for loop in np.split(points, ends[:-1]))
    sides = np.sort(np.stack([panel.faces, np.roll(panel.faces, 1, axis=1)], 2).reshape(-1, 2), 1)
    edges, counts = np.unique(sides, axis=0, return_counts=True)
    return " ".join(map(line, points[edges[counts == 1]]))
