"""Which files of a folder are the frames of a recording, and in what order."""

import fnmatch
import re
from collections import Counter
from collections.abc import Collection
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

from jaxsim._files.errors import ContentError
from jaxsim._files.limits import MAX_FRAMES, check_count, read_bytes
from jaxsim.io._table import read_table

TABLE_SUFFIXES = (".xyz", ".csv", ".tsv", ".txt")

#: A decimal number, unless more dots follow, as in a date.
_NUMBER = re.compile(r"((?<![0-9]\.)[0-9]+\.[0-9]+(?![0-9]|\.[0-9])|[0-9]+)")
_TIMES = re.compile(r"((frame|depth|cloud)[-_ ]?)?(times?|(time[-_ ]?)?stamps?)")
_SIDE_FILE = re.compile(r"gripper|readme|notes|licen[cs]e|intrinsics")


def times_file(folder: Path) -> Path | None:
    found = [file for file in _visible(folder) if _holds_times(file)]
    if len(found) > 1:
        raise ContentError(
            f"both {found[0].name} and {found[1].name} may hold its times. Pass one as times."
        )
    return found[0] if found else None


def frame_files(
    folder: Path, suffixes: Collection[str], pattern: str | None, times: Path | None
) -> list[Path]:
    """The frames in natural order."""
    files = [
        file
        for file in _visible(folder)
        if file.suffix.lower() in suffixes
        and fnmatch.fnmatchcase(file.name.lower(), (pattern or "*").lower())
        and not _holds_times(file)
        and not (times is not None and file.samefile(times))
    ]
    check_count(len(files), MAX_FRAMES, "frames")
    sizes = Counter(map(_series, files))
    files = [file for file in files if sizes[_series(file)] > 1 or not _is_side_file(file)]
    if not files:
        raise ContentError(
            f"it has no frames{'' if pattern is None else f' that match {pattern!r}'}. They are "
            f"files that end in {', '.join(suffixes)}, and subfolders are not searched."
        )
    if pattern is None:
        files = _one_series(files)
    files.sort(key=_natural)
    for first, second in pairwise(files):
        if _natural(first) == _natural(second):
            raise _mixed(first, second, "have the same place in the order")
    return files


def frame_numbers(files: list[Path]) -> list[Decimal] | None:
    """The first number in the names that rises from each to the next, if there is one."""
    numbers = zip(*(map(Decimal, _NUMBER.findall(file.stem)) for file in files), strict=False)
    return next((list(each) for each in numbers if all(a < b for a, b in pairwise(each))), None)


def _visible(folder: Path) -> list[Path]:
    # Office marks an open file with one that starts with "~$".
    hidden = (".", "~$")
    return sorted(f for f in folder.iterdir() if not f.name.startswith(hidden) and not f.is_dir())


def _holds_times(file: Path) -> bool:
    return file.suffix.lower() in TABLE_SUFFIXES and bool(_TIMES.fullmatch(file.stem.lower()))


def _series(file: Path) -> str:
    """What the names of one recording's frames share."""
    return re.sub(r"[-_ .]", "", _NUMBER.sub("/", file.stem.casefold()))


def _natural(file: Path) -> list[str | Decimal]:
    parts = _NUMBER.split(file.stem.casefold())
    return [Decimal(part) if i % 2 else part.strip("-_ .") for i, part in enumerate(parts)]


def _is_side_file(file: Path) -> bool:
    """Whether a file that is named like no other is a note or a gripper's path."""
    if file.suffix.lower() not in TABLE_SUFFIXES:
        return False
    if _SIDE_FILE.search(file.stem.lower()):
        return True
    try:
        table = read_table(read_bytes(file), "txyz")
        if table.is_ros_export:
            return bool(table.require("xyz"))
        times = table.numbers(table.require("txyz")[:1])[:, 0]
    except ContentError:
        return False
    return len(times) > 1 and bool((times[1:] > times[:-1]).all())


def _one_series(files: list[Path]) -> list[Path]:
    """The files, less those of another kind that have no number. The rest must be named alike."""
    numbered = [file for file in files if _NUMBER.search(file.stem)]
    kinds = {file.suffix.lower() for file in numbered or files}
    files = [file for file in files if file.suffix.lower() in kinds]
    mark = _series if numbered else lambda file: file.suffix.lower()
    usual = Counter(map(mark, numbered or files)).most_common(1)[0][0]
    if odd := [file for file in files if mark(file) != usual]:
        typical = next(file for file in files if mark(file) == usual)
        raise _mixed(typical, odd[0], "do not look like frames of one recording")
    return files


def _mixed(first: Path, second: Path, problem: str) -> ContentError:
    pattern = (_NUMBER.sub("*", first.stem) if _NUMBER.search(first.stem) else "*") + first.suffix
    return ContentError(
        f"{first.name} and {second.name} {problem}. Move one away, or choose the frames with a "
        f"pattern such as pattern={pattern!r}."
    )
