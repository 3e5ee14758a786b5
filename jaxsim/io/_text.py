"""Lines and numbers of text files, however they were saved.

Text stays as bytes: keywords and numbers are ASCII, so the encoding of names never matters.
"""

import codecs
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from jaxsim.io._errors import ContentError

# UTF-32's little-endian mark starts with UTF-16's, so it is tried first.
_WIDE_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}".encode()
#: What starts a statement, and so never continues one.
_FRESH = re.compile(rb"(v[tn]?|f|usemtl|mtllib|newmtl)\s", re.IGNORECASE)


def narrowed(data: bytes) -> bytes:
    """The file without its byte-order mark, and in UTF-8 if the mark names a wider encoding."""
    for mark, encoding in _WIDE_ENCODINGS.items():
        if data.startswith(mark):
            return data.decode(encoding, errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def plain(data: bytes) -> bytes:
    """The text without what editors and conversions leave in it. Lines keep their numbers."""
    # DOS ends a file with Ctrl-Z, and some exporters write their string's closing NUL.
    text = narrowed(data).removesuffix(b"\x1a").removesuffix(b"\0")
    # Joining files leaves marks in the middle, and converting CRLF twice doubles the CR.
    text = text.replace(codecs.BOM_UTF8, b"").replace(b"\r\r\n", b"\n")
    return text.replace(_NO_BREAK_SPACE, b" ")


def lines_of(data: bytes, *, verbatim: re.Pattern[bytes] | None = None) -> list[bytes]:
    """Every physical line, in lower case and without its `#` comment or outer spaces.

    A statement that starts with `verbatim` holds a name, so it keeps its case and any `#`.
    """
    lines = plain(data).splitlines()
    cleaned = [line.partition(b"#")[0].strip().lower() for line in lines]
    if verbatim is not None:
        continued = False
        for index, line in enumerate(map(bytes.strip, lines)):
            kept = bool(verbatim.match(line) or (continued and not _FRESH.match(line)))
            continued = kept and line.endswith(b"\\")
            if kept:
                cleaned[index] = line
    return cleaned


def statements(lines: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """Each OBJ or MTL statement and the line on which it starts, with continued lines joined."""
    pieces: list[bytes] = []
    for number, text in enumerate(lines, start=1):
        if text.endswith(b"\\"):
            if number == len(lines):
                raise ContentError("the file ends within a continued line.", line=number)
            # A name may end in a backslash, and must not swallow the vertex that follows.
            if not _FRESH.match(lines[number]):
                pieces.append(text[:-1])
                continue
            text = text[:-1].rstrip()
        start = number - len(pieces)
        if pieces:
            text, pieces = b" ".join([*pieces, text]).strip(), []
        if text:
            yield start, text


def quoted(text: bytes | str) -> str:
    """The start of `text`, fit for a message."""
    start = text[:40] if isinstance(text, str) else text[:40].decode(errors="replace")
    return repr(start + "…" * (len(text) > 40))


@dataclass(frozen=True)
class Rows:
    """Rows of numbers, which may differ in length, collected with the line of each."""

    values: "array[float]" = field(default_factory=lambda: array("d"))
    sizes: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add(self, words: list[bytes], line: int) -> None:
        try:
            self.values.extend(map(float, words))
        except ValueError:
            word = next(word for word in words if not is_number(word))
            hint = " Use decimal points, and spaces between numbers." if b"," in word else ""
            raise ContentError(f"{quoted(word)} is not a number.{hint}", line=line) from None
        self.sizes.append(len(words))
        self.lines.append(line)

    def leading(self, width: int) -> np.ndarray:
        """The first `width` numbers of each row, which must have that many."""
        sizes = np.array(self.sizes, dtype=np.int64)
        return np.asarray(self.values)[(np.cumsum(sizes) - sizes)[:, None] + np.arange(width)]


def is_number(word: bytes | str) -> bool:
    try:
        float(word)
    except ValueError:
        return False
    return True
