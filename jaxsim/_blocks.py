"""Smaller pictures."""

from functools import reduce

import numpy as np


def averaged(image: np.ndarray, block: int) -> np.ndarray:
    """The means of square blocks of pixels, from the top left. What fills none is dropped."""
    height, width = (side // block * block for side in image.shape[:2])
    rows = reduce(np.add, (image[i:height:block] for i in range(block)))
    return reduce(np.add, (rows[:, i:width:block] for i in range(block))) / block**2
