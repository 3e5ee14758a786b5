"""STL, binary and ASCII. It stores loose triangles, which are welded on reading."""

import numpy as np

from jaxsim._files.errors import ContentError, finite
from jaxsim._files.text import decoded
from jaxsim._normals import face_normals
from jaxsim.io._surface import Surface, weld
from jaxsim.io._text import Rows, lines_of, quoted

_TITLE_BYTES = 80
_HEADER_BYTES = _TITLE_BYTES + 4
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_FACET = ("facet", "outer", "vertex", "vertex", "vertex", "endloop", "endfacet")


def read(data: bytes) -> Surface:
    count = int.from_bytes(data[_TITLE_BYTES:_HEADER_BYTES], "little")
    spare = len(data) - _HEADER_BYTES - count * _TRIANGLE.itemsize
    # Binary files may start with "solid" too, so their size and zero bytes tell them apart.
    if 0 <= spare < _TRIANGLE.itemsize:
        triangles = np.frombuffer(data, _TRIANGLE, count, _HEADER_BYTES)["corners"]
        corners = finite(triangles.reshape(-1, 9), "triangle").reshape(-1, 3)
    elif "\0" not in decoded(data)[:1024].removesuffix("\0"):
        corners = _ascii_corners(lines_of(data))
    else:
        raise ContentError(
            f"its header promises {count:,} triangles in {len(data) - spare:,} bytes, but it has "
            f"{len(data):,} bytes. Is it cut short, or not an STL file?"
        )
    if len(corners) == 0:
        raise ContentError("it has no faces.")
    vertices, places = weld(corners)
    return Surface(vertices, places.reshape(-1, 3))


def _ascii_corners(lines: list[str]) -> np.ndarray:
    corners, in_solid, step = Rows(), False, 0
    for line, text in enumerate(lines, start=1):
        if not text:
            continue
        keyword, *words = text.split()
        if keyword == "end" and words:
            keyword += words[0]
        expected = _FACET[step] if in_solid else "solid"
        if in_solid and step == 0 and keyword.startswith("endsolid"):
            in_solid = False
        elif not keyword.startswith(expected):
            raise ContentError(
                f"an STL file has {quoted(expected)} here, but this one has {quoted(text)}.",
                line=line,
            )
        elif not in_solid:
            in_solid = True
        else:
            step = (step + 1) % len(_FACET)
            if expected == "vertex":
                corners.add(words, line)
                if len(words) != 3:
                    raise ContentError(
                        f"a vertex needs 3 numbers, but this one has {len(words)}.", line=line
                    )
    if in_solid:
        raise ContentError("the file ends before 'endsolid'. Is it cut short?", line=len(lines))
    return finite(corners.leading(3), "vertex", lines=np.array(corners.lines))


def write(surface: Surface) -> bytes:
    corners = surface.vertices[surface.faces].astype(np.float64)
    triangles = np.zeros(len(corners), _TRIANGLE)
    triangles["corners"] = corners
    triangles["normal"] = face_normals(corners)
    return b"jaxsim".ljust(_TITLE_BYTES) + len(corners).to_bytes(4, "little") + triangles.tobytes()
