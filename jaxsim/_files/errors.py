"""How a reader says what is wrong with a file, and where."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

import numpy as np

FilePath: TypeAlias = str | os.PathLike[str]

_READERS = ("jaxsim.io", __package__)
_FLOAT32_MAX = float(np.finfo(np.float32).max)
# Up to half a step above the largest float32, a number still rounds to it.
_FLOAT32_OVERFLOW = np.float64(_FLOAT32_MAX + 2.0**103)


class ContentError(ValueError):
    """A fault in a file's contents, on a line counted from 1 if the file is text."""

    def __init__(self, message: str, *, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@contextmanager
def errors_with_path(path: FilePath) -> Iterator[None]:
    """Turn a `ContentError` into a `ValueError` that starts with the file and the line."""
    try:
        yield
    except ContentError as error:
        line = "" if error.line is None else f", line {error.line}"
        raise ValueError(f"{os.fspath(path)}{line}: {error}") from None


def warn(message: str) -> None:
    """Warn of something lost, at the line that called the reader."""
    frame, level = sys._getframe(), 1
    while frame.f_back is not None and frame.f_globals.get("__package__") in _READERS:
        frame, level = frame.f_back, level + 1
    # A name that is not UTF-8 must still be printable.
    warnings.warn(message.encode(errors="backslashreplace").decode(), stacklevel=level)


def refuse_first(faulty: np.ndarray, message: str, lines: np.ndarray | None) -> None:
    """Raise for the first true entry, if any. Its number replaces `{}` in the message."""
    if faulty.any():
        row = int(faulty.argmax())
        raise ContentError(message.format(row), line=line_of(row, lines))


def line_of(row: int, lines: np.ndarray | None) -> int | None:
    """The line of a row, where `lines` is None for a binary file."""
    return None if lines is None else int(lines[row])


def finite(rows: np.ndarray, item: str, *, lines: np.ndarray | None = None) -> np.ndarray:
    """Return a table as float64, having checked that float32 holds all of it."""
    # Widening a signalling NaN raises the invalid flag.
    with np.errstate(invalid="ignore"):
        wide = rows.astype(np.float64)
        faulty = ~(np.abs(wide) < _FLOAT32_OVERFLOW)
    if faulty.any():
        row, column = np.argwhere(faulty)[0]
        which = f"{item} {row}" if lines is None else f"this {item}"
        raise ContentError(
            f"{which} holds {wide[row, column]:g}, but numbers must be finite "
            f"and within float32's ±{_FLOAT32_MAX:.1e}.",
            line=line_of(row, lines),
        )
    return wide
