"""Bytes as text."""

import io

_ENCODINGS = ("utf-8", "cp1252", "latin-1")


def decoded(data: bytes) -> str:
    """The text, by its byte-order mark, or else as UTF-8 or Windows-1252. Lines end in "\\n"."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup if data else ""
    return io.StringIO(text, newline=None).read()
