"""Writing a file so that a reader finds the old contents or the new, never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file at `path` with `data`, or leave it as it was."""
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new binary file, which takes the place of `path` if the block ends normally.

    A symbolic link is written through. An `OSError` from the writing names `path`.
    """
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".jaxsim-{secrets.token_hex(8)}.tmp")
    if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
        raise OSError(f"{os.fspath(path)} is a device or a pipe. Give the name of a regular file.")
    try:
        # Unlike tempfile's functions, open() leaves the permissions to the umask.
        with open(temporary, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, temporary):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)
