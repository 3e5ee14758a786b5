"""How large the files of a recording may be."""

import os
import stat

from jaxsim._files.errors import ContentError, FilePath

MAX_FILE_BYTES = 256 * 2**20
MAX_POINTS = 2**24
MAX_FOLDER_POINTS = 2**28
MAX_FRAMES = 100_000
MAX_LINES = 5_000_000
MAX_CELLS = 30_000_000


def read_bytes(path: FilePath) -> bytes:
    """A whole file, unless its size alone rules it out."""
    status = os.stat(path)
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        raise ContentError("it is not a regular file. Save its contents to one.")
    check_bytes(status.st_size)
    with open(path, "rb") as file:
        return file.read()


def check_bytes(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ContentError(
            f"it takes {size:,} bytes, but the limit is {MAX_FILE_BYTES // 2**20} MiB. "
            "Crop it or thin it out."
        )


def check_count(count: int, limit: int, items: str) -> None:
    if count > limit:
        raise ContentError(
            f"it has {count:,} {items}, but the limit is {limit:,}. Crop it or thin it out."
        )


def check_lines(text: bytes) -> None:
    check_count(max(text.count(b"\n"), text.count(b"\r")), MAX_LINES, "lines")
