"""The frames or masks of a video as observations.

Rendering is noisy, and the square of a noisy miss counts the noise too: its gradient would favour
whatever scene renders most smoothly. So every product here is of factors with separate samples.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsim import render
from jaxsim.fitting._film import Exposure, photograph, picture_slopes
from jaxsim.fitting._observations.base import (
    EARLY_CHI_SQUARE,
    FEWEST_FRAMES,
    PATCHES,
    Quadratic,
    Stage,
    lasting,
)

#: The share of the frames, and their blur in widths of the picture. A picture only says which way
#: to go while the cloth overlaps itself in the video, so the search starts short and blurred.
_STAGES = ((1 / 6, 1 / 32), (1 / 3, 1 / 32), (2 / 3, 1 / 64), (1, 1 / 128))
_EARLY_STEPS = 6
_RENDERS = 4  # of each frame: two for each factor of a product
_UNPROJECTED = 0.1  # the weight of the misses that no change of the unknowns would explain


class Renders(NamedTuple):
    """A video's misfit."""

    poses: np.ndarray
    pictures: np.ndarray  # (2, frames, height, width, channels), with separate samples


@dataclass(frozen=True)
class Frames:
    """A video, and all that it takes to render it again. Each frame keeps its random numbers."""

    scene: render.Scene
    cameras: tuple[render.Camera, ...]
    frames: np.ndarray  # (frames, height, width, channels)
    exposure: Exposure
    key: Array

    def stages(self) -> list[Stage]:
        later, width = len(self.frames) - 1, self.frames.shape[2]
        return [
            Stage(
                1 + min(later, max(FEWEST_FRAMES, math.ceil(share * later))),
                early=share < 1,
                patience=_EARLY_STEPS if share < 1 else math.inf,
                blur=blur * width,
            )
            for share, blur in _STAGES
        ]

    def compare(self, values: np.ndarray) -> Renders:
        pictures = np.empty((2, *self.frames[: len(values)].shape), np.float32)
        for number, (pose, camera) in enumerate(zip(values, self.cameras, strict=False)):
            keys = self._keys(number)[1:]
            each = [photograph(self.scene, camera, pose, key, self.exposure) for key in keys]
            pictures[:, number] = np.mean(np.split(np.stack(each), 2), axis=1)
        return Renders(values, pictures)

    def mean_square(self, misfit: Renders) -> float:
        one, other = self.misses(misfit)
        return float(np.mean(one * other, dtype=np.float64))

    def misses(self, misfit: Renders) -> np.ndarray:
        frames = self.frames[: len(misfit.poses)]
        return (misfit.pictures - frames) * self._unclipped(frames)

    def loss(self, misfit: Renders, slopes: np.ndarray, stage: Stage) -> "PixelLoss":
        """Its variance is the misses' where the unknowns act, which is mostly along outlines."""
        each = []
        for number, (pose, moves) in enumerate(zip(misfit.poses, slopes, strict=True)):
            shot = self.scene, self.cameras[number], pose, moves, self._keys(number)[0]
            sharp = np.asarray(picture_slopes(*shot, self.exposure))
            each.append(_blurred(sharp * self._unclipped(self.frames[number]), stage.blur))
        rows = np.stack(each)
        strength = np.sum(rows**2, axis=(0, 2, 3, 4), keepdims=True)
        influence = np.sum(rows**2 / (strength + 1e-30), axis=1) + 1e-30
        misses = _blurred(self.misses(misfit).mean(axis=0), stage.blur)
        shared = max(1, 4 * math.pi * (stage.blur / _stride(stage.blur)) ** 2)
        variance = shared * np.average(misses**2, weights=influence) + 1e-12
        if stage.early:
            pixels = influence.sum() ** 2 / np.sum(influence**2) / shared
            variance *= max(1, pixels / EARLY_CHI_SQUARE)
        labels = np.stack([_patches(frame.sum(axis=-1)) for frame in influence])
        return PixelLoss(self, stage.blur, rows, labels, float(variance))

    def _keys(self, number: int) -> list[Array]:
        return list(jax.random.split(jax.random.fold_in(self.key, number), 1 + _RENDERS))

    def _unclipped(self, frames: np.ndarray) -> np.ndarray:
        """A channel at exactly 1 may have been any brighter, and so tells nothing."""
        return (frames != 1) | self.exposure.masks


class PixelLoss(NamedTuple):
    """Half the product of two renders' blurred misses, over their variance."""

    video: Frames
    blur: float
    rows: np.ndarray  # (frames, entries, height, width, channels), the derivative of the misses
    labels: np.ndarray  # (frames, height, width), each pixel's patch
    variance: float

    def value(self, misfit: Renders) -> float:
        """Mostly the part that lies along the slopes.

        As outlines cross samples, the rest jumps by more than a short step gains.
        """
        one, other = _blurred(self.video.misses(misfit), self.blur)
        rows = np.moveaxis(self.rows, 1, 0).reshape(self.rows.shape[1], -1)
        gradient = rows @ (one + other).ravel() / 2
        projected = gradient @ np.linalg.pinv(rows @ rows.T, hermitian=True) @ gradient
        square = projected + _UNPROJECTED * (np.vdot(one, other) - projected)
        return float(square) / (2 * self.variance)

    def quadratic(self, misfit: Renders) -> Quadratic:
        misses = _blurred(self.video.misses(misfit).mean(axis=0), self.blur)
        frames, size = self.rows.shape[:2]
        gradients = np.zeros((frames, PATCHES, size))
        curvatures = np.zeros((frames, PATCHES, size, size))
        for frame, patch in np.ndindex(frames, PATCHES):
            own = self.labels[frame] == patch
            rows = self.rows[frame][:, own].reshape(size, -1) if own.any() else np.zeros((size, 0))
            gradients[frame, patch] = rows @ misses[frame, own].ravel() / self.variance
            curvatures[frame, patch] = rows @ rows.T / self.variance
        # A model's error moves with the cloth, and so it lasts in a patch rather than in a pixel.
        scores = gradients / np.sqrt(np.einsum("fpii->fpi", curvatures) + 1e-30)
        return Quadratic(gradients, curvatures, lasting(scores))


def _stride(blur: float) -> int:
    return max(1, int(blur))


def _blurred(pictures: np.ndarray, blur: float) -> np.ndarray:
    """By a Gaussian, and without the pixels that this makes redundant."""
    from scipy.ndimage import gaussian_filter

    smooth, stride = gaussian_filter(pictures, blur, axes=(-3, -2), mode="constant"), _stride(blur)
    return smooth[..., ::stride, ::stride, :].astype(np.float64)


def _patches(influence: np.ndarray) -> np.ndarray:
    """Two rows of patches, which share a frame's influence about evenly."""

    def band(axis: int, count: int) -> np.ndarray:
        sums = influence.sum(axis=axis, keepdims=True)
        shares = (sums.cumsum(axis=1 - axis) - sums / 2) / sums.sum()
        return np.minimum(count * shares, count - 1).astype(int)

    return 2 * band(0, PATCHES // 2) + band(1, 2)
