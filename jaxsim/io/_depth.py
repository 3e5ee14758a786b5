"""The points that a 16-bit depth PNG shows."""

import struct
import zlib

import numpy as np

from jaxsim.io._clouds import Scan
from jaxsim.io._errors import ContentError
from jaxsim.io._intrinsics import Intrinsics
from jaxsim.io._limits import MAX_POINTS, check_count
from jaxsim.io._png import SIGNATURE, Png

_MILLIMETRE = 1e-3
_SATURATED = 2**16 - 1


def read(data: bytes, camera: Intrinsics | None, unit: float | None) -> Scan:
    """A point for each pixel, row by row, with x right, y down and z forwards. Misses are NaN."""
    levels = _levels(data)
    if camera is None:
        raise ContentError(
            "a depth image needs its camera's intrinsics. Pass intrinsics=(fx, fy, cx, cy), "
            "or put an intrinsics.json beside it."
        )
    height, width = levels.shape
    if camera.size not in (None, (width, height)):
        raise ContentError(
            f"the image is {width} × {height}, but its intrinsics are for "
            f"{' × '.join(map(str, camera.size or ()))}. Use those of the depth stream."
        )
    (fx, skew, cx), (_, fy, cy), _ = camera.matrix
    y = (np.arange(height)[:, None] - cy) / fy
    x = (np.arange(width) - cx - skew * y) / fx
    z = np.where((levels == 0) | (levels == _SATURATED), np.nan, levels)
    points = np.stack([x * z, y * z, z], axis=-1).reshape(-1, 3)
    return Scan(points, unit or camera.depth_unit or _MILLIMETRE)


def _levels(data: bytes) -> np.ndarray:
    if not data.startswith(SIGNATURE):
        raise ContentError("it is not a PNG file. Save the depths as a 16-bit grey PNG.")
    try:
        width, height = struct.unpack_from(">II", data, len(SIGNATURE) + 8)
        check_count(width * height, MAX_POINTS, "pixels")
        png = Png(data)
        if png.bits != 16 or not png.is_grey:
            raise ContentError(
                f"it is {'grey' if png.is_grey else 'in colour'} with {png.bits}-bit samples, but "
                "a depth image is 16-bit grey. Export the raw depths, not a picture of them."
            )
        samples = png.wide_samples()
    except ContentError:
        raise
    except (ValueError, KeyError, struct.error, zlib.error) as error:
        raise ContentError(f"this PNG file is damaged or cut short ({error}).") from None
    # A transparent pixel is a miss.
    return np.where(samples[..., -1] > 0, samples[..., 0], 0)
