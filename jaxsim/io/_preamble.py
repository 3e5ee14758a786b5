"""What stands above a table's rows: titles, comments, a header, its units and a count."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from jaxsim._files.errors import ContentError
from jaxsim.io._cells import SHEET_ERROR, is_missing, is_numeric
from jaxsim.io._headers import UNITS, Heading, interpret, is_ros_header, names_many_points
from jaxsim.io._separators import PADDING, SEPARATORS, best_separator, trimmed, uncommented
from jaxsim.io._text import quoted

MAX_PREAMBLE_LINES = 100

_COUNT = re.compile(r"\s*([0-9]{1,18})[\s,;]*")
_ROS_START = re.compile(r"%time\W+field\.")
#: Names such as V1 and "column 2", which say nothing of a column's meaning or its unit.
_PLACEHOLDER = re.compile("(v|x|c|f|var|col|column|field|dim|unnamed)[0-9]")
#: Such as "Units: mm", "# all positions are in cm" and "# [mm]".
_NOTE = re.compile(
    r"(?:\bunits?\W+(?:in )?|#\W*(?:in )?(?=\w+\W*$)|"
    r"\b(?:coordinate|position|point|value|length|distance|time|timestamp|z)s?"
    r" (?:are |is )?in )(\w+)"
)


class Header(NamedTuple):
    line: int | None
    headings: list[Heading]


def is_comment(line: str) -> bool:
    """Whether a line, with no padding before it, is a comment and not a spreadsheet's error."""
    return line.startswith(("#", "//", "%")) and not SHEET_ERROR.match(line)


def first_row(lines: list[str], kept: list[int], quantities: Sequence[str]) -> int:
    """How many of the kept lines, which are not blank or comments, come before the rows."""
    least = len(quantities)
    for place, index in enumerate(kept[:MAX_PREAMBLE_LINES]):
        line = lines[index]
        # ROS writes nothing between its header and its rows, so a faulty row is never a title.
        if index and _ROS_START.match(lines[index - 1]) and line[0].isdigit():
            return place
        if least > 1 and _COUNT.fullmatch(line):
            continue
        cells = [cell for cell in trimmed(line, best_separator([line])) if cell]
        if place and set(cells) == {"-"}:
            continue  # a row of units that gives none
        numeric = [is_numeric(cell) or is_missing(cell) for cell in cells]
        if all(numeric):
            return place
        # A row with a label or a typing error, unless a header follows and makes it a title.
        needed = least - 1 if re.match(r"[-+.]?\d", cells[0]) and least > 1 else least
        later = [lines[index] for index in kept[place + 1 : place + 10]]
        if (numeric[0] or sum(numeric) >= needed) and not any(
            _named(_best_cut(each, "", quantities), quantities) == least for each in later
        ):
            return place
    if len(kept) > 2:
        raise ContentError(
            f"{quoted(lines[kept[1]])} is not a row of {least} or more numbers, and none follows. "
            "Separate the numbers with commas, semicolons, tabs or spaces.",
            line=kept[1] + 1,
        )
    return len(kept)


def first_faulty_row(
    lines: list[str], first: int, separator: str, width: int, quantities: Sequence[str]
) -> int:
    """The earliest line up to `first` that is a row, though a fault made it pass for a title."""
    headed = False
    suspects: list[int] = []
    for index, line in enumerate(lines[:first]):
        if not (bare := line.lstrip(PADDING)) or _COUNT.fullmatch(line):
            continue
        if _named(_best_cut(line, separator, quantities), quantities) == len(quantities):
            headed, suspects = True, suspects if headed else []
            continue
        cells = trimmed(line, separator)
        if is_comment(bare) or _are_units(cells):
            continue
        numeric, digits = sum(map(is_numeric, cells)), sum(bool(re.search(r"\d", x)) for x in cells)
        if (numeric and (headed or (len(cells) == width < 2 * digits))) or 2 * numeric > max(
            len(cells), 2
        ):
            suspects.append(index)
    return min(suspects, default=first)


def noted_units(above: list[str]) -> set[str]:
    """The units that titles and comments give for the whole table."""
    notes = (_NOTE.findall(line[:1000]) for line in above[-MAX_PREAMBLE_LINES:])
    return {unit for units in notes for unit in units if unit in UNITS}


def check_stated_count(above: list[str], rows: int) -> None:
    """Scanners write the number of points on a line of its own."""
    count = _COUNT.fullmatch(above[-1]) if above else None
    if count and int(count[1]) != rows:
        raise ContentError(
            f"this line promises {int(count[1]):,} rows, but there are {rows:,}. "
            "Is the file cut short? If not, remove the line.",
            line=len(above),
        )


def find_header(above: list[str], separator: str, width: int, quantities: Sequence[str]) -> Header:
    """The header among the lines above rows of `width` cells. It may have no headings."""
    lines = [(i, text) for i, text in enumerate(above, start=1) if text.strip(PADDING)]
    units: list[str] = []
    below: list[str] = []
    foreign = Header(None, [])
    for line, text in reversed(lines[-MAX_PREAMBLE_LINES:]):
        headings = _best_cut(text, separator, quantities, width)
        named, commented = _named(headings, quantities), is_comment(text.lstrip(PADDING))
        # ROS starts its header as a comment starts.
        commented = commented and not is_ros_header(headings)
        fits = len(headings) == width
        if named == len(quantities):
            if fits or not commented:
                return Header(line, _with_units(headings, units or below))
            _check_leading(headings, width, quantities, line)
        cells = [cell.strip("()[]") for cell in trimmed(text.lstrip("#/% "), separator)]
        if foreign.headings or not cells or _COUNT.fullmatch(text):
            continue
        if _are_units(cells) and (len(cells) == width or not commented):
            units = cells
        elif not commented and (fits or named > 1):
            foreign = Header(line, _with_units(headings, units))
            # If a header stands above it, it may give units that are not known.
            below = cells if not named else []
    headings = foreign.headings
    if len(headings) == len(quantities) and all(
        own in (each.quantity, each.point and each.point[1])
        or _says_nothing(each, alone=len(headings) == 1)
        for each, own in zip(headings, quantities, strict=True)
    ):
        pairs = zip(headings, quantities, strict=True)
        return Header(foreign.line, [each._replace(quantity=own) for each, own in pairs])
    return foreign


def _says_nothing(each: Heading, *, alone: bool) -> bool:
    """Whether a name that is not known can hide neither another quantity nor a unit."""
    return bool(_PLACEHOLDER.fullmatch(each.name) or (alone and each.unit))


def _check_leading(
    headings: list[Heading], width: int, quantities: Sequence[str], line: int
) -> None:
    """A comment that nearly fits may be a header, by which the first columns are not the ones."""
    leading = [each.quantity for each in headings[: len(quantities)]]
    if (
        len(quantities) > 1
        and len(quantities) < width >= len(headings) - 1
        and leading != [*quantities]
    ):
        raise ContentError(
            f"this comment has {len(headings)} names, but the rows have {width} cells. Name each "
            "column with one word, or remove the comment if it is no header.",
            line=line,
        )


def _are_units(cells: list[str]) -> bool:
    return 2 * sum(cell.strip("()[]") in UNITS for cell in cells) >= len(cells)


def names_any(lines: Sequence[str], quantities: Sequence[str]) -> bool:
    """Whether any of these lines is a header with one of the quantities."""
    return any(_named(_best_cut(line, "", quantities), quantities) for line in lines)


def has_cloud_header(lines: Sequence[str]) -> bool:
    """Whether any of these lines is the header of a cloud on each row."""
    return any(names_many_points(_best_cut(line, "", "xyz")) for line in lines if "z" in line)


def _with_units(headings: list[Heading], units: list[str]) -> list[Heading]:
    given = dict(enumerate(units))
    return [each._replace(unit=given.get(i) or each.unit) for i, each in enumerate(headings)]


def _named(headings: list[Heading], quantities: Sequence[str]) -> int:
    named = {each.quantity for each in headings}
    if names_many_points(headings):
        named |= set("xyz")
    return len(named & set(quantities))


def _best_cut(
    line: str, separator: str, quantities: Sequence[str], width: int = 0
) -> list[Heading]:
    """A line's headings. Programs may cut a header at another separator than its rows."""
    line = re.sub(r"^ *[#/%]+", "", line)
    # A `#` may start a comment, or be part of a name such as "Frame #".
    readings = dict.fromkeys([uncommented(line, always=True), line.replace(" #", "#")])
    separators = dict.fromkeys(separator + SEPARATORS)
    cuts = [interpret(trimmed(text, each)) for text in readings for each in separators]
    return max(cuts, key=lambda headings: (_named(headings, quantities), len(headings) == width))
