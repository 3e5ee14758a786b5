"""What every image format shares: the limit of size, the sRGB curve and the layout of channels."""

import numpy as np

from jaxsim.io._errors import ContentError

MAX_PIXELS = 8192**2
TOO_LARGE = f"the limit is {MAX_PIXELS:,} pixels, or 8192 × 8192. Scale it down."


def check_size(width: int, height: int) -> None:
    if width < 1 or height < 1:
        raise ContentError(f"the image is {width} × {height}, so it has no pixels.")
    if width * height > MAX_PIXELS:
        raise ContentError(f"the image is {width} × {height}, but {TOO_LARGE}")


def from_srgb(encoded: np.ndarray) -> np.ndarray:
    """Linear values for sRGB ones from 0 to 1, by IEC 61966-2-1."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def colours(pixels: np.ndarray) -> np.ndarray:
    """A view of the grey or RGB channels. The last of two channels, or of four, is alpha."""
    return pixels[..., : 1 if pixels.shape[2] < 3 else 3]


def has_alpha(pixels: np.ndarray) -> bool:
    return pixels.shape[2] in (2, 4)


def first_of(faulty: np.ndarray, pixels: np.ndarray) -> str:
    """The first faulty value and its place, for a message."""
    row, column, channel = np.unravel_index(faulty.argmax(), faulty.shape)
    return f"{pixels[row, column, channel]:g} at row {row}, column {column}"
