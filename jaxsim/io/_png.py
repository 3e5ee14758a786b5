"""PNG, with all of its 16 bits. libpng decodes it, but its encoders cannot mark one as linear."""

import logging
import struct
import zlib

import numpy as np

from jaxsim._files.errors import ContentError

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_GREY, _RGB, _RGBA = 0, 2, 6


def decode(data: bytes) -> np.ndarray:
    """The samples as uint8 or uint16, with 1 to 4 channels."""
    import imagecodecs

    # libpng remarks on every interlaced file, and on many a colour profile.
    log = logging.getLogger("imagecodecs")
    before, log.disabled = log.disabled, True
    try:
        return np.atleast_3d(imagecodecs.png_decode(data))
    except imagecodecs.PngError as error:
        raise ContentError(f"this PNG file is damaged or cut short ({error}).") from None
    finally:
        log.disabled = before


def write(samples: np.ndarray, *, srgb: bool) -> bytes:
    """A file of uint8 or uint16 samples, marked as sRGB or as linear."""
    height, width, channels = samples.shape
    kind = {1: _GREY, 3: _RGB, 4: _RGBA}[channels]
    rows = np.ascontiguousarray(samples, f">u{samples.itemsize}").reshape(height, -1).view(np.uint8)
    # Filter 2 stores each row as its difference from the one above.
    differences = np.diff(rows, axis=0, prepend=np.uint8(0))
    chunks = {
        b"IHDR": struct.pack(">IIBBxxx", width, height, 8 * samples.itemsize, kind),
        **({b"sRGB": b"\0"} if srgb else {b"gAMA": struct.pack(">I", 100_000)}),
        b"IDAT": zlib.compress(np.insert(differences, 0, 2, axis=1).tobytes()),
        b"IEND": b"",
    }
    return SIGNATURE + b"".join(
        len(body).to_bytes(4) + name + body + zlib.crc32(name + body).to_bytes(4)
        for name, body in chunks.items()
    )
