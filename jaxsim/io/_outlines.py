"""Flat outlines, whose points are complex numbers."""

import numpy as np


def as_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def arc(start: complex, end: complex, angle: float, chords: int) -> np.ndarray:
    """Points along a circle that turns anticlockwise by `angle` on its way, with both ends."""
    turns = np.expm1(1j * np.linspace(0, angle, chords + 1))
    return start + (end - start) * turns / turns[-1]


def first_crossing(points: np.ndarray) -> tuple[int, int] | None:
    """The first points of two sides of a polygon that cross."""
    ends = np.roll(points, -1)
    along = (ends - points).conjugate()[:, None]
    one, other = (((x[None] - points[:, None]) * along).imag for x in (points, ends))
    clear = 1e-9 * abs(along) * abs(points - points[0]).max()
    straddles = (np.minimum(one, other) < -clear) & (np.maximum(one, other) > clear)
    found = np.argwhere(straddles & straddles.T)
    return (int(found[0, 0]), int(found[0, 1])) if len(found) else None
