"""Loading and saving a sewing pattern in the format that its file's suffix names."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from jaxsim import _atomic, _checks
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.json import parsed
from jaxsim._files.limits import read_bytes
from jaxsim.io import _astm, _garmentcode, _svg

if TYPE_CHECKING:
    from jaxsim.cloth import Pattern

MAX_PATTERN_BYTES = 32 * 2**20


def load_pattern(
    path: FilePath, *, size: str | int | None = None, scale: float | None = None
) -> Pattern:
    """Read GarmentCode's JSON or an ASTM DXF file of up to 32 MiB, in metres, for `cloth.sew`.

    A DXF file has neither seams nor placements, so add those.

    Args:
        path: The file. Its suffix, in either case, names the format.
        size: Which of a DXF file's sizes to read. By default, its sample size.
        scale: Metres per unit of a DXF file. By default, the file's own unit.

    Raises:
        ValueError: The file is malformed, or cannot be sewn. The message names it, and the panel
            and the edge.
        OSError: The file is missing or cannot be read.
    """
    if scale is not None:
        _checks.floats("scale", scale, (), sign="positive")
    with errors_with_path(path):
        if (suffix := Path(path).suffix.lower()) not in (".json", ".dxf"):
            raise ContentError(f"the suffix {suffix!r} names no pattern format. Use .json or .dxf.")
        if Path(path).stat().st_size > MAX_PATTERN_BYTES:
            raise ContentError(f"it is over {MAX_PATTERN_BYTES // 2**20} MiB, a pattern's limit.")
        data = read_bytes(path)
        if suffix == ".dxf":
            return _astm.read(data, None if size is None else str(size), scale)
        if size is not None or scale is not None:
            raise ContentError("size and scale are for DXF. This file has one size, and its unit.")
        return _garmentcode.read(parsed(data))


def save_pattern(path: FilePath, pattern: Pattern) -> None:
    """Write the panels side by side as SVG, atomically, to print or cut at their true size."""
    from jaxsim import cloth

    _checks.expect("pattern", pattern, cloth.Pattern, "cloth.Pattern(panels, seams)")
    with errors_with_path(path):
        if (suffix := Path(path).suffix.lower()) != ".svg":
            raise ContentError(f"a pattern is saved as .svg, but the suffix is {suffix!r}.")
    _atomic.write_bytes(path, _svg.write(pattern))
