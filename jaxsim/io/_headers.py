"""What the name of a table's column means: a quantity, and perhaps its unit."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxsim.io._text import is_number


def _spellings(factors: dict[str, float]) -> dict[str, float]:
    return {name: factor for names, factor in factors.items() for name in names.split()}


#: Metres, seconds and radians in each unit.
LENGTHS = _spellings(
    {
        "m metre metres meter meters": 1.0,
        "cm centimetre centimetres centimeter centimeters": 1e-2,
        "mm millimetre millimetres millimeter millimeters": 1e-3,
        "um µm μm microns": 1e-6,
        "in inch inches": 0.0254,
        "ft feet": 0.3048,
    }
)
DURATIONS = _spellings(
    {
        "s sec secs second seconds": 1.0,
        "ms msec msecs millis millisec millisecond milliseconds": 1e-3,
        "us µs μs usec usecs micros microsec microsecond microseconds": 1e-6,
        "ns nsec nsecs nanos nanosec nanosecond nanoseconds": 1e-9,
        "min minutes": 60.0,
    }
)
ANGLES = _spellings({"rad radians": 1.0, "deg degrees °": math.pi / 180})
UNITS = LENGTHS | DURATIONS | ANGLES
_UNITS_OF = {"t": DURATIONS} | dict.fromkeys("xyz", LENGTHS) | {f"r{a}": ANGLES for a in "xyz"}

#: ROS puts `field.` before every name but that of `%time`, when the message was received.
ROS_STAMP = re.compile("field.*headerstamp")
_PLACE = "pos|position|points?|coord|coordinate|translation|location"
_TOOL = "ee|eef|tcp|tool|gripper"
#: The other names of each quantity, without their punctuation. ParaView writes `Points:0`.
_ALIASES = {
    "t": f"times?|(time)?stamps?|seconds|elapsed(time)?|{ROS_STAMP.pattern}",
    "name": "(file|frame|image|cloud)(name|number|index|id)?|index|id|path",
    "closed": "(is|gripper)closed",
    **{
        a: f"(.*({_PLACE})|{_TOOL}|[pt]|field){a}|{a}({_PLACE})|points{i}"
        for i, a in enumerate("xyz")
    },
    **{f"q{a}": f"(.*(quat|quaternion|orientation)|field.*rotation){a}" for a in "xyzw"},
    **{f"r{a}": f"rotvec{a}" for a in "xyz"},
}
_QUANTITY = re.compile("|".join(f"(?P<{key}>{key}|{names})" for key, names in _ALIASES.items()))
#: A coordinate of one of a row's many points, as in `x12` and `field.points12.x`.
_NUMBERED = (
    re.compile(rf"(field|(field)?({_PLACE}|p))?(?P<axis>[xyz])(?P<number>[0-9]{{1,9}})"),
    re.compile(r"(field.*?)?(points?|pt?)(?P<number>[0-9]{1,9})(?P<axis>[xyz])"),
)
#: What four names share if they are a quaternion's, as in `ee_qw`, `rotation.w` and `rw`.
_TURN = re.compile(".*(q|quat|quaternion|ori|orientation|rot|rotation|attitude)|(ee|tcp|tool)?[or]")
_BRACKETED = re.compile(r"(.*?)\s*[(\[{]\s*(.*?)\s*[)\]}]")
_SUFFIXED = re.compile(r"(.*?[^\s_/])(?: in |[\s_/]+)([^\s_/]+)")


class Heading(NamedTuple):
    text: str
    name: str
    quantity: str | None
    unit: str | None
    #: The point's number and the axis, if the column is one of a cloud on each row.
    point: tuple[int, str] | None = None


def interpret(cells: Sequence[str]) -> list[Heading]:
    """The meaning of a header's cells, which are in lower case."""
    headings = list(map(_heading, cells))
    names = {each.name for each in headings}
    stems = {name[:-1] for name in names if name.endswith("w") and _TURN.fullmatch(name[:-1])}
    turns = {stem + axis: f"q{axis}" for stem in stems for axis in "xyzw"}
    return [x._replace(quantity=turns[x.name]) if x.name in turns else x for x in headings]


def _heading(cell: str) -> Heading:
    text = cell.strip(" \t\"'")
    name, unit = text, None
    if len(text) > 200 or is_number(text):
        return Heading(text, name, None, None)
    if (match := _BRACKETED.fullmatch(text)) or (
        (match := _SUFFIXED.fullmatch(text)) and match[2] in UNITS
    ):
        name, unit = match[1], match[2]
    name = re.sub(r"[\W_]", "", name)
    if match := _QUANTITY.fullmatch(name):
        return Heading(text, name, match.lastgroup, unit)
    if match := _NUMBERED[0].fullmatch(name) or _NUMBERED[1].fullmatch(name):
        return Heading(text, name, None, unit, (int(match["number"]), match["axis"]))
    if unit is None and name in DURATIONS and name not in ("s", "min"):
        return Heading(text, name, "t", name)
    # The unit may follow the name with nothing between, as in `Xmm` and `timeMs`.
    for suffix in filter(name.endswith, UNITS) if unit is None else ():
        match = _QUANTITY.fullmatch(name.removesuffix(suffix).removesuffix("in"))
        if match and suffix in _UNITS_OF.get(str(match.lastgroup), ()):
            return Heading(text, name, match.lastgroup, suffix)
    return Heading(text, name, None, unit)


def names_many_points(headings: Sequence[Heading]) -> bool:
    """Whether a header is that of a cloud on each row. `x1, x2, x3` is just one point."""
    points = [each.point for each in headings if each.point]
    return len({number for number, _ in points}) > 1 and len({axis for _, axis in points}) > 1


def is_ros_header(headings: Sequence[Heading]) -> bool:
    """Whether `rostopic echo -p` wrote this header."""
    return any(each.text.startswith("field.") for each in headings)
