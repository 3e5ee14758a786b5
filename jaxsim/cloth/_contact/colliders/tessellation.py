"""Triangles for drawing colliders, on the host."""

from typing import Any

import numpy as np

from jaxsim.geometry import grid_mesh

_SECTORS = 25


def halved(quads: Any) -> np.ndarray:
    return np.reshape(quads, (-1, 4))[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


def revolved(radii: Any, heights: Any) -> tuple[np.ndarray, np.ndarray]:
    """The surface that a profile sweeps as it turns about y."""
    around, rings = np.meshgrid(np.linspace(0, 2 * np.pi, _SECTORS), radii)
    parts = (
        rings * np.cos(around),
        np.asarray(heights)[:, None] + 0 * around,
        rings * np.sin(around),
    )
    return np.stack(parts, axis=-1).reshape(-1, 3), np.asarray(
        grid_mesh(_SECTORS, len(radii)).faces
    )


def rounded(radius: Any, length: Any) -> tuple[np.ndarray, np.ndarray]:
    """A sphere whose halves are drawn `length` apart."""
    half = np.linspace(0, np.pi / 2, 7)
    down, ends = np.r_[half, half + np.pi / 2], np.repeat([0.5, -0.5], len(half))
    return revolved(radius * np.sin(down), radius * np.cos(down) + length * ends)


def level_set(grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Surface nets: a vertex in each cell that the surface crosses, as shares of the grid's box."""
    padded = np.pad(grid, 1, constant_values=np.abs(grid).max() + 1)
    cells, crossings = [], []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        starts = np.argwhere(np.diff(padded < 0, axis=axis))
        here, there = padded[*starts.T], padded[*(starts + step).T]
        u, v = np.roll(step, 1), np.roll(step, 2)
        cells.append(starts[:, None] - np.stack([0 * u, u, u + v, v]))
        crossings.append(starts - 1 + (here / (here - there))[:, None] * step)
    numbers = np.ravel_multi_index(tuple(np.concatenate(cells).reshape(-1, 3).T), padded.shape)
    _, corners, counts = np.unique(numbers, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), 3))
    np.add.at(sums, corners, np.concatenate(crossings).repeat(4, axis=0))
    return sums / counts[:, None] / (np.array(grid.shape) - 1), halved(corners)
