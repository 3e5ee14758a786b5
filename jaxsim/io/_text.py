"""Lines and numbers of text files."""

import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.text import decoded

#: What starts a statement, and so never continues one.
_FRESH = re.compile(r"(v[tn]?|f|usemtl|mtllib|newmtl)\s", re.IGNORECASE)


def lines_of(data: bytes, *, verbatim: re.Pattern[str] | None = None) -> list[str]:
    """Every physical line, in lower case and without its `#` comment or outer spaces.

    A statement that starts with `verbatim` holds a name, so it keeps its case and any `#`.
    """
    lines = decoded(data).removesuffix("\n").split("\n")
    cleaned = [line.partition("#")[0].strip().lower() for line in lines]
    if verbatim is not None:
        continued = False
        for index, line in enumerate(map(str.strip, lines)):
            kept = bool(verbatim.match(line) or (continued and not _FRESH.match(line)))
            continued = kept and line.endswith("\\")
            if kept:
                cleaned[index] = line
    return cleaned


def statements(lines: list[str]) -> Iterator[tuple[int, str]]:
    """Each OBJ or MTL statement and the line on which it starts, with continued lines joined."""
    pieces: list[str] = []
    for number, text in enumerate(lines, start=1):
        if text.endswith("\\"):
            if number == len(lines):
                raise ContentError("the file ends within a continued line.", line=number)
            # A name may end in a backslash, and must not swallow the vertex that follows.
            if not _FRESH.match(lines[number]):
                pieces.append(text[:-1])
                continue
            text = text[:-1].rstrip()
        start = number - len(pieces)
        if pieces:
            text, pieces = " ".join([*pieces, text]).strip(), []
        if text:
            yield start, text


def quoted(text: str) -> str:
    """The start of `text`, fit for a message."""
    return repr(text[:40] + "…" * (len(text) > 40))


@dataclass(frozen=True)
class Rows:
    """Rows of numbers, which may differ in length, collected with the line of each."""

    values: "array[float]" = field(default_factory=lambda: array("d"))
    sizes: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add(self, words: list[str], line: int) -> None:
        try:
            self.values.extend(map(float, words))
        except ValueError:
            word = next(word for word in words if not is_number(word))
            hint = " Use decimal points, and spaces between numbers." if "," in word else ""
            raise ContentError(f"{quoted(word)} is not a number.{hint}", line=line) from None
        self.sizes.append(len(words))
        self.lines.append(line)

    def leading(self, width: int) -> np.ndarray:
        """The first `width` numbers of each row, which must have that many."""
        sizes = np.array(self.sizes, dtype=np.int64)
        return np.asarray(self.values)[(np.cumsum(sizes) - sizes)[:, None] + np.arange(width)]


def is_number(word: str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
