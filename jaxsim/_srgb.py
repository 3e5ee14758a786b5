"""The sRGB curve."""

import numpy as np


def from_srgb(encoded: np.ndarray) -> np.ndarray:
    """Linear values for sRGB ones from 0 to 1, by IEC 61966-2-1."""
    return np.where(encoded <= 0.04045, encoded / 12.92, ((encoded + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)
