"""Points of a pattern, followed from frame to frame by Lucas and Kanade's method."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxsim.fitting._footage.pictures import Picture, lookup
from jaxsim.fitting._footage.sight import in_picture

# Errors add up along a track, so new points are taken after this many seconds.
_LIFE = 0.27
_ACROSS = 18  # points across the cloth
_RADIUS, _ITERATIONS = 3, 4
# The least mean square slope of a patch in any direction, and the most by which it may change.
_FAINTEST, _MOST_CHANGE = 0.01, 0.3
# Without masks, what moves by fewer pixels than this in its life is taken for the background.
_STILL = 1.0


class Matches(NamedTuple):
    """Where the points of an earlier frame are in this one."""

    key: int  # that frame
    origins: np.ndarray  # (points, 2)
    pixels: np.ndarray  # (points, 2)
    found: np.ndarray


def followed(
    pictures: Sequence[Picture], times: np.ndarray, middle: np.ndarray, size: float
) -> list[Matches]:
    """For each frame, around a cloth with this middle and size in pixels. The first has none."""
    spacing = max(size / _ACROSS, _RADIUS + 1)
    line = np.arange(-1.25 * size, 1.25 * size, spacing)
    grid = (middle + np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)).astype(np.float32)
    grid = grid[in_picture(pictures[0], grid)]
    matches = [Matches(0, grid, grid, np.zeros(len(grid), bool))]
    strides = np.zeros_like(grid)
    while (key := len(matches) - 1) < len(pictures) - 1:
        last = np.clip(np.searchsorted(times, times[key] + _LIFE) - 1, key + 1, len(times) - 1)
        life, strides = _life(pictures[key : last + 1], grid, strides)
        matches += [Matches(key, grid, pixels, found) for pixels, found in life]
    return matches


def _life(
    pictures: Sequence[Picture], grid: np.ndarray, strides: np.ndarray
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """From the first picture through the others, and a guess of the grid's next strides."""
    from scipy.spatial import KDTree

    pixels, strides, life = grid, strides.copy(), []
    found = _on_cloth(pictures[0], grid) & bool(pictures[0].patterns)
    for before, after in pairwise(pictures):
        if (own := found.copy()).any():
            strides[own], found[own] = _strides(before, after, pixels[own], strides[own])
        pixels = pixels + strides
        found &= _on_cloth(after, pixels)
        life.append((pixels, found.copy()))
    if pictures[0].distances is None:
        farthest = np.max([np.linalg.norm(x - grid, axis=1) * seen for x, seen in life], axis=0)
        life = [(x, seen & (farthest > _STILL)) for x, seen in life]
    if not found.any():
        return life, 0 * strides
    return life, strides[found][KDTree(pixels[found]).query(grid)[1]]


def _on_cloth(picture: Picture, pixels: np.ndarray) -> np.ndarray:
    inside = True if picture.distances is None else lookup(picture.distances, pixels) < -_RADIUS
    return in_picture(picture, pixels) & inside


def _strides(
    before: Picture, after: Picture, pixels: np.ndarray, strides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From a guess, coarse to fine; and whether each is to be trusted."""
    line = np.arange(-_RADIUS - 1, _RADIUS + 2, dtype=np.float32)
    window = np.stack(np.meshgrid(line, line), axis=-1)
    for level in reversed(range(len(before.patterns))):
        places, strides = pixels[:, None, None] / 2**level + window, strides / 2**level
        wide = lookup(before.patterns[level], places)
        patch, places = wide[:, 1:-1, 1:-1], places[:, 1:-1, 1:-1]
        slopes = [x[:, 1:-1, 1:-1].reshape(len(pixels), -1) for x in np.gradient(wide, axis=(2, 1))]
        rows = np.stack(slopes, axis=1)
        moments = rows @ rows.swapaxes(1, 2) / rows.shape[2]
        solver = np.linalg.solve(moments + np.float32(_FAINTEST / 4 * np.eye(2)), rows)
        for _ in range(_ITERATIONS):
            misses = lookup(after.patterns[level], places + strides[:, None, None]) - patch
            misses = misses.reshape(len(pixels), -1, 1)
            strides = strides - np.clip((solver @ misses)[..., 0] / rows.shape[2], -1, 1)
        strides = strides * 2**level
    alike = np.mean(misses**2, axis=(1, 2)) < _MOST_CHANGE * np.mean(patch**2, axis=(1, 2, 3))
    return strides, alike & (np.linalg.eigvalsh(moments)[:, 0] > _FAINTEST)
