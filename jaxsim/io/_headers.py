"""What the name of a table's column means: a quantity, and perhaps its unit."""

import math
import re
from typing import NamedTuple


def _spellings(factors: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


#: Metres, seconds and radians in each unit. Latin-1's micro sign is decoded as U+FFFD.
LENGTHS = _spellings(
    {
        "m metre metres meter meters": 1.0,
        "cm centimetres centimeters": 1e-2,
        "mm millimetres millimeters": 1e-3,
        "um µm μm \ufffdm": 1e-6,
        "in inch inches": 0.0254,
        "ft feet": 0.3048,
    }
)
DURATIONS = _spellings(
    {
        "s sec secs second seconds": 1.0,
        "ms msec milliseconds": 1e-3,
        "us µs μs \ufffds usec microseconds": 1e-6,
        "ns nsec nanoseconds": 1e-9,
        "min minutes": 60.0,
    }
)
ANGLES = _spellings({"rad radians": 1.0, "deg degrees ° \ufffd": math.pi / 180})
UNITS = LENGTHS | DURATIONS | ANGLES

_PLACE = "pos|position|points?|coord|coordinate|translation|location"
#: The other names of each quantity, without their punctuation. ParaView writes `Points:0`.
_ALIASES = {
    "t": "times?|(time)?stamps?|seconds|elapsed(time)?",
    "name": "(file|frame|image|cloud)(name|number|index|id)?|index|id|path",
    "closed": "(is|gripper)closed",
    **{a: f"(.*({_PLACE})|[pt]){a}|{a}({_PLACE})|points{i}" for i, a in enumerate("xyz")},
    **{f"q{a}": f".*(quat|quaternion|orientation){a}" for a in "xyzw"},
    **{f"r{a}": f"rotvec{a}" for a in "xyz"},
}
_BRACKETED = re.compile(r"(.*?)\s*[(\[{]\s*(.*?)\s*[)\]}]")
_SUFFIXED = re.compile(r"(.*?[^\s_/])(?: in |[\s_/]+)([^\s_/]+)")


class Heading(NamedTuple):
    text: str
    name: str
    quantity: str | None
    unit: str | None


def heading(cell: str) -> Heading:
    """Interpret a header's cell, which is in lower case."""
    text = cell.strip(" \t\"'")
    name, unit = text, None
    if len(text) > 200:
        return Heading(text, name, None, None)
    if (match := _BRACKETED.fullmatch(text)) or (
        (match := _SUFFIXED.fullmatch(text)) and match[2] in UNITS
    ):
        name, unit = match[1], match[2]
    name = re.sub(r"[\W_]", "", name)
    known = (key for key, aliases in _ALIASES.items() if re.fullmatch(f"{key}|{aliases}", name))
    return Heading(text, name, next(known, None), unit)
