"""The points that a 16-bit depth PNG shows."""

import struct
from functools import lru_cache

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.limits import MAX_POINTS, check_count
from jaxsim.io import _png
from jaxsim.io._clouds import Scan
from jaxsim.io._distortion import to_plane
from jaxsim.io._intrinsics import Intrinsics

_MILLIMETRE = 1e-3
_SATURATED = 2**16 - 1
#: In metres: the median depth that a camera could measure, and the coarsest level it would store.
_NEAREST, _FARTHEST, _COARSEST = 0.02, 50.0, 0.02
#: A PNG's signature, and the start of its first chunk, up to the bits and the kind of colour.
_HEADER = struct.Struct(">8s8xIIBB")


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
    z = np.where((levels == 0) | (levels == _SATURATED), np.nan, levels)
    if unit is None:
        unit = camera.depth_unit or _MILLIMETRE
        _check_plausible(z[~np.isnan(z)], unit)
    place = _directions(camera, width, height)
    return Scan(np.stack([place.real * z, place.imag * z, z], axis=-1).reshape(-1, 3), unit)


@lru_cache(1)  # the frames of a folder share them
def _directions(camera: Intrinsics, width: int, height: int) -> np.ndarray:
    seen = to_plane(camera.matrix, width, height)
    return seen if camera.distortion is None else camera.distortion.undo(seen)


def _check_plausible(levels: np.ndarray, unit: float) -> None:
    """By its maker, `depth_scale` is metres or millimetres a level, or levels a metre."""
    depth = np.median(levels) * unit if levels.size else 1.0
    if unit > _COARSEST or not _NEAREST <= depth <= _FARTHEST:
        raise ContentError(
            f"at {unit:g} m a level its median depth is {depth:.3g} m, which is implausible for a "
            "depth camera. Give the metres in a level as depth_unit. If its intrinsics have BOP's "
            "depth_scale, that is a thousandth of it."
        )


def _levels(data: bytes) -> np.ndarray:
    signature, width, height, bits, kind = _HEADER.unpack_from(data.ljust(_HEADER.size, b"\0"))
    if signature != _png.SIGNATURE:
        raise ContentError("it is not a PNG file. Save the depths as a 16-bit grey PNG.")
    check_count(width * height, MAX_POINTS, "pixels")
    samples, coloured = _png.decode(data), kind & 2
    if bits != 16 or coloured:
        raise ContentError(
            f"it is {'in colour' if coloured else 'grey'} with {bits}-bit samples, but a depth "
            "image is 16-bit grey. Export the raw depths, not a picture of them."
        )
    # A transparent pixel is a miss.
    return np.where(samples[..., -1] > 0, samples[..., 0], 0)
