"""Pattern pieces in the DXF of ASTM D6673 and AAMA, through ezdxf.

Each block is one piece in one size, and its numbered layers say what each line is.
"""

from __future__ import annotations

import io
from collections import defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxsim._files.errors import ContentError, finite
from jaxsim._files.text import decoded
from jaxsim.io._outlines import as_pairs

if TYPE_CHECKING:
    from jaxsim.cloth import Panel, Pattern

_BOUNDARY, _TURN_POINTS, _MIRROR, _GRAIN, _CUTOUTS, _SEW_LINE = "1", "2", "6", "7", "11", "14"
_UNITS = {"METRIC": 0.001, "ENGLISH": 0.0254}
_LINES = ("POLYLINE", "LWPOLYLINE", "LINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE")
# In m: ends that are this close meet, and points that are this close are one.
_MEET, _SAME = 5e-4, 5e-5


def read(data: bytes, size: str | None, scale: float | None) -> Pattern:
    import ezdxf

    from jaxsim import cloth

    try:
        lines = io.StringIO(decoded(data), newline=None)
        document = ezdxf.read(io.StringIO("".join(line.rstrip() + "\n" for line in lines)))
    except (ezdxf.DXFError, ValueError, LookupError, TypeError, StopIteration) as error:
        raise ContentError(f"it is damaged, or is no DXF in text form ({error}).") from None
    style = _texts(document.modelspace())
    scale = scale or _unit(style, document.header.get("$INSUNITS", 0))

    blocks = [(x, _texts(x)) for x in document.blocks if not x.is_any_layout]
    blocks = [(x, texts) for x, texts in blocks if any(e.dxf.layer == _BOUNDARY for e in x)]
    if not blocks:
        raise ContentError("it has no block with a boundary on layer 1. Export it as ASTM or AAMA.")
    sizes = tuple(dict.fromkeys(texts["SIZE"] for _, texts in blocks if texts.get("SIZE")))
    if size is None and sizes:
        size = sizes[0] if len(sizes) == 1 else style.get("SAMPLE SIZE")
    if (sizes or size) and size not in sizes:
        wanted = "names no sample size" if size is None else f"has no size {size!r}"
        raise ContentError(f"it {wanted}. Its sizes are {', '.join(sizes) or 'not named'}.")
    panels = [
        _panel(texts.get("PIECE NAME") or block.name, block, scale)
        for block, texts in blocks
        if (texts.get("SIZE") or size) == size
    ]
    return cloth.Pattern(tuple(panels), size=size, sizes=sizes)


def _texts(entities: Iterable[Any]) -> dict[str, str]:
    parts = (x.dxf.text.partition(":") for x in entities if x.dxftype() == "TEXT")
    return {key.strip().upper(): value.strip() for key, _, value in parts}


def _unit(style: dict[str, str], code: int) -> float:
    from ezdxf import units

    if (name := style.get("UNITS", "").upper()) in _UNITS:
        return _UNITS[name]
    if not name and code in (units.IN, units.MM, units.CM, units.M):
        return units.conversion_factor(units.InsertUnits(code), units.InsertUnits.Meters)
    raise ContentError(
        "it says neither 'Units: METRIC' nor 'Units: ENGLISH'. Give scale: 0.001 for millimetres, "
        "0.01 for centimetres or 0.0254 for inches."
    )


def _panel(name: str, block: Any, scale: float) -> Panel:
    from ezdxf.path import make_path

    from jaxsim import cloth

    where, layers = f"piece {name!r}", defaultdict(list)
    for entity in block:
        if entity.dxftype() in (*_LINES, "POINT"):
            line = entity.dxftype() in _LINES
            points = make_path(entity).flattening(_SAME / scale) if line else [entity.dxf.location]
            table = finite(np.reshape([(x.x, x.y) for x in points], (-1, 2)), f"{where}'s point")
            if len(table) > 1 or entity.dxf.layer == _TURN_POINTS:
                layers[entity.dxf.layer].append(table @ [scale, 1j * scale])

    mirror = layers[_MIRROR][0][[0, -1]] if layers[_MIRROR] else None
    sewn, cut = (_loops(layers[x], mirror) for x in (_SEW_LINE, _BOUNDARY))
    # A sew line around the whole piece leaves out the seam allowance.
    loops = sewn if len(sewn) == 1 and _is_closed(sewn[0]) else cut
    holes = _loops(layers[_CUTOUTS], mirror)
    for kind, each in ("boundary", loops), ("cutout", holes):
        if opened := [x for x in each if not _is_closed(x)]:
            end = as_pairs(opened[0][-1] / scale).round(3).tolist()
            raise ContentError(f"the {kind} of {where} does not close: an edge ends at {end}.")
    if len(loops) != 1:
        raise ContentError(f"{where} has {len(loops)} boundaries, but it must have one.")

    outline = _distinct(loops[0])
    turns = [x[[0, -1]] for x in layers[_TURN_POINTS] + layers[_BOUNDARY] + layers[_SEW_LINE]]
    marked = np.concatenate(turns)
    marked = marked if mirror is None else np.r_[marked, _mirrored(marked, mirror)]
    corners = np.flatnonzero([abs(marked - x).min() < _SAME for x in outline])
    grain = np.diff(layers[_GRAIN][0][[0, -1]])[0] if layers[_GRAIN] else 0
    return cloth.Panel(
        as_pairs(outline), holes=tuple(as_pairs(_distinct(x)) for x in holes), name=name,
        grain=as_pairs(np.array(grain / abs(grain) if grain else 1j)), corners=corners.tolist(),
    )  # fmt: skip


def _loops(lines: list[np.ndarray], mirror: np.ndarray | None) -> list[np.ndarray]:
    """Lines joined end to end. With a mirror line, they are unfolded about it."""
    if mirror is not None:
        halves = [part for line in lines for part in _off_the_fold(line, mirror)]
        lines = halves + [_mirrored(x, mirror) for x in halves]
    waiting, loops = list(lines), []
    while waiting:
        loop = waiting.pop(0)
        while waiting and not _is_closed(loop):
            gaps = abs(np.array([x[[0, -1]] for x in waiting]) - loop[-1])
            if gaps.min() > _MEET:
                break
            nearest, backwards = divmod(int(gaps.argmin()), 2)
            loop = np.r_[loop, waiting.pop(nearest)[:: -1 if backwards else 1][1:]]
        loops.append(loop)
    return loops


def _off_the_fold(line: np.ndarray, mirror: np.ndarray) -> list[np.ndarray]:
    on = abs(_mirrored(line, mirror) - line) < _MEET
    return [x for x in np.split(line, np.flatnonzero(on[:-1] & on[1:]) + 1) if len(x) > 1]


def _mirrored(points: np.ndarray, mirror: np.ndarray) -> np.ndarray:
    return mirror[0] + (points - mirror[0]).conjugate() * np.exp(
        2j * np.angle(mirror[1] - mirror[0])
    )


def _is_closed(line: np.ndarray) -> bool:
    return len(line) > 3 and bool(abs(line[-1] - line[0]) <= _MEET)


def _distinct(loop: np.ndarray) -> np.ndarray:
    """Its points, with none twice in a row."""
    return loop[:-1][abs(loop[:-1] - np.roll(loop[:-1], -1)) > _SAME]
