"""Flat pieces, side by side."""

from collections.abc import Sequence

import numpy as np


def packing_offsets(pieces: Sequence[np.ndarray], gap: float = 0.02) -> np.ndarray:
    """The shift of each set of points into rows, tallest first, above and right of (0, 0)."""
    lows = np.array([np.min(x, axis=0) for x in pieces], float) - gap
    sizes = np.array([np.max(x, axis=0) for x in pieces]) - lows
    width = max(sizes[:, 0].max(), 1.4 * np.sqrt(sizes.prod(axis=1).sum()))
    places, x, y, top = np.zeros_like(lows), 0.0, 0.0, 0.0
    for i in np.argsort(-sizes[:, 1].round(3), kind="stable"):
        if x + sizes[i, 0] > width:
            x, y = 0.0, top
        places[i], x, top = (x, y), x + sizes[i, 0], max(top, y + sizes[i, 1])
    return places - lows
