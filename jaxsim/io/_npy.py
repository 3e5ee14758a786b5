"""One array in NumPy's .npy format. Nothing is ever unpickled."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from jaxsim._files.errors import ContentError

#: What zipfile and NumPy raise on damaged data.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
)


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except ContentError:
        raise
    except _DAMAGE as error:
        raise ContentError(f"it is damaged or cut short ({error}).") from None


def read_array(file: IO[bytes], name: str, size: int) -> np.ndarray:
    """Read the array in `size` bytes of .npy data, trusting its header only that far."""
    file.seek(0)
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        wanted = "a JSON string" if name == "settings" else "one rectangular array of numbers"
        raise ContentError(f"{name} holds Python objects, which are never loaded. Save {wanted}.")
    promised, held = math.prod(shape) * dtype.itemsize, size - file.tell()
    if promised != held:
        raise ContentError(
            f"it is damaged or cut short: {name} has shape {shape}, which takes {promised:,} "
            f"bytes, but there are {held:,}."
        )
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)
