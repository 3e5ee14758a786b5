"""Writing a file so that a reader finds the old contents or the new, never a part."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import BinaryIO


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    """Replace the file at `path` with `data`, or leave it as it was."""
    with replacing(path) as file:
        file.write(data)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a new binary file, which takes the place of `path` if the block ends normally.

    A symbolic link is written through. A file keeps its permissions, and one that is read-only is
    refused. An `OSError` from the writing names `path`.
    """
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".jaxsim-{secrets.token_hex(8)}.tmp")
    if os.path.exists(target) and not (os.path.isfile(target) or os.path.isdir(target)):
        raise OSError(f"{os.fspath(path)} is a device or a pipe. Give the name of a regular file.")
    existing = os.path.isfile(target)
    if existing and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    try:
        # A new file's permissions are left to the umask, which tempfile's functions would not do.
        with open(
            temporary, "xb", opener=partial(os.open, mode=0o600 if existing else 0o666)
        ) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if existing:
            copy_permissions(target, temporary)
        os.replace(temporary, target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, temporary):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        with suppress(OSError):
            os.unlink(temporary)


def copy_permissions(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> None:
    """Let no one read `new` who could not read `old`. Its owner may always write it."""
    status = os.stat(old)
    mode = stat.S_IMODE(status.st_mode) & 0o777 | stat.S_IWUSR
    if os.stat(new).st_gid != status.st_gid:
        try:
            os.chown(new, -1, status.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    # Some file systems have no permissions to set.
    with suppress(PermissionError):
        os.chmod(new, mode)
