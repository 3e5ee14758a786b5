"""A video's frames, made ready to be compared with a cloth whatever the light."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxsim import io
from jaxsim._blocks import averaged

#: Each level of the pyramid has half the resolution of the one before.
LEVELS = 3
# The pattern is what lies between two blurs, in pixels of its level. Shading is smoother.
_SHARP, _SOFT = 0.8, 3.0
# Linear colours count as no darker than this, and a contrast below this as mostly noise.
_BLACK, _FAINT = 0.02, 0.02
#: Frames are averaged down until the cloth is no more than this many pixels across.
_MOST_ACROSS = 400


class Picture(NamedTuple):
    """One frame."""

    matrix: np.ndarray  # of its camera
    #: `(height, width, 3)` at each level: contrast over the contrast around. Masks have none.
    patterns: tuple[np.ndarray, ...]
    #: The signed distance from the mask's outline in pixels, below 0 inside, if there is a mask.
    distances: np.ndarray | None

    @property
    def size(self) -> tuple[int, ...]:
        """Its width and height."""
        return (self.patterns[0] if self.distances is None else self.distances).shape[1::-1]


def pictures_of(video: io.Video, positions: np.ndarray) -> list[Picture]:
    """Of a checked video, whose first frame shows a cloth at about these positions."""
    assert isinstance(video.camera, tuple)
    matrices = [np.asarray(camera.matrix(), np.float32) for camera in video.camera]
    block = math.ceil(extent(matrices[0], positions) / _MOST_ACROSS)
    shrink = np.array([[1 / block], [1 / block], [1]], np.float32)
    coloured = video.frames.ndim == 4
    masks, pictures = video.masks if coloured else video.frames, []
    for i, matrix in enumerate(matrices):
        mask = None if masks is None else averaged(masks[i], block)
        patterns = _pyramid(averaged(video.frames[i], block), mask) if coloured else ()
        pictures.append(Picture(matrix * shrink, patterns, None if mask is None else _signed(mask)))
    return pictures


def project(matrix: Any, points: Any) -> Any:
    """Pixel coordinates, in NumPy or JAX. What is not ahead of the camera lands far outside."""
    xp = points.__array_namespace__()
    x, y, z = xp.moveaxis(points, -1, 0)
    image = xp.stack([a * x + b * y + c * z + d for a, b, c, d in matrix], axis=-1)
    ahead = image[..., 2:] > 1e-3
    return xp.where(ahead, image[..., :2] / xp.where(ahead, image[..., 2:], 1), -1e4)


def extent(matrix: np.ndarray, positions: np.ndarray) -> float:
    """How many pixels across the cloth would be if it faced the camera."""
    depth = abs(matrix[2] @ [*positions.mean(axis=0), 1]) + 1e-3
    focal = np.linalg.norm(np.cross(matrix[0, :3], matrix[2, :3]))
    return float(focal * np.ptp(positions, axis=0).max() / depth)


def lookup(image: Any, pixels: Any) -> Any:
    """Bilinear, in NumPy or JAX. Beyond the border it gives the border's value."""
    xp, (height, width) = pixels.__array_namespace__(), image.shape[:2]
    corners, shares = [], []
    for place, side in zip(xp.moveaxis(pixels, -1, 0) - 0.5, (width, height), strict=True):
        corner = xp.clip(xp.floor(place), 0, side - 2)
        corners.append(corner.astype("int32"))
        shares.append(xp.clip(place - corner, 0, 1).reshape(*place.shape, *[1] * (image.ndim - 2)))
    (x, y), first = shares, corners[1] * width + corners[0]
    flat = image.reshape(height * width, *image.shape[2:])
    a, b, c, d = (flat[first + step].astype(pixels.dtype) for step in (0, 1, width, width + 1))
    return (a + (b - a) * x) * (1 - y) + (c + (d - c) * x) * y


def _pyramid(frame: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, ...]:
    inside = np.ones(frame.shape[:2], bool) if mask is None else mask > 0.9
    weights = inside[..., None].astype(np.float32)
    weighted, levels = np.log(np.maximum(frame, 0) + _BLACK) * weights, []
    for _ in range(LEVELS):
        levels.append(_pattern(weighted, weights))
        weighted, weights = averaged(weighted, 2), averaged(weights, 2)
    return tuple(levels)


def _pattern(weighted: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each blur is over the cloth alone, so that the background leaves no trace."""
    from scipy.ndimage import find_objects, gaussian_filter

    pattern = np.zeros(weighted.shape, np.float16)
    for box in find_objects(np.int8(weights[..., 0] > 0)):
        box = tuple(slice(max(x.start - 4, 0), x.stop + 4) for x in box)

        def mean(values: np.ndarray, blur: float, own: np.ndarray = weights[box]) -> np.ndarray:
            total, weight = (gaussian_filter(x, blur, axes=(0, 1)) for x in (values, own))
            return total / (weight + 1e-6)

        soft = mean(weighted[box], _SOFT)
        detail = mean(weighted[box] - soft * weights[box], _SHARP)
        power = mean(np.mean(detail**2, axis=2, keepdims=True) * weights[box], _SOFT)
        pattern[box] = detail / np.sqrt(power + _FAINT**2)
    return pattern


def _signed(mask: np.ndarray) -> np.ndarray:
    from scipy.ndimage import distance_transform_edt as distance
    from scipy.ndimage import gaussian_filter

    inside = mask > 0.5
    if inside.all() or not inside.any():
        return np.full(mask.shape, max(mask.shape) * (-1 if inside.any() else 1), np.float32)
    whole = np.where(inside, 0.5 - distance(inside), distance(~inside) - 0.5)
    return gaussian_filter(np.float32(np.where(abs(whole) < 0.6, 0.5 - mask, whole)), 0.6)
