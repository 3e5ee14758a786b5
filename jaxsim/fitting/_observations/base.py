"""What the search asks of a kind of observation."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

FEWEST_FRAMES = 3
PATCHES = 8
#: The χ² that an early misfit is scaled down to. While it is mostly a wrong guess of some unknowns,
#: it says little of those with a faint effect, which the prior then holds.
EARLY_CHI_SQUARE = 50.0
_FIRST_HORIZON = 0.3  # s; about a quarter of a swing
_EARLY_STEPS = 3  # the most on each part of the take


class Quadratic(NamedTuple):
    """A loss's gradient and Gauss-Newton matrix, as the share of each frame and patch of cloth.

    The loss is half of a χ², as if all errors were independent. How the shares disagree shows
    how far that is from true.
    """

    gradients: np.ndarray  # (frames, patches, entries)
    curvatures: np.ndarray  # (frames, patches, entries, entries)
    lasting: float  # the χ² of the misfit that lasts from frame to frame

    @property
    def gradient(self) -> np.ndarray:
        return self.gradients.sum(axis=(0, 1))

    @property
    def curvature(self) -> np.ndarray:
        return self.curvatures.sum(axis=(0, 1))


class Stage(NamedTuple):
    """One part of a search."""

    frames: int  # how many it fits, from the first
    early: bool = False  # whether its loss should forgive a cloth that is still far off
    patience: float = math.inf  # the most steps
    resolution: float = 0.35  # a longer step is taken even if it is within the uncertainty
    blur: float = 0.0  # of pictures, in pixels


class Loss(Protocol):
    """A loss with its scale and its slopes fixed, so that nearby misfits can be compared."""

    def value(self, misfit: Any) -> float: ...

    def quadratic(self, misfit: Any) -> Quadratic: ...


class Observations(Protocol):
    """The frames of a recording. A misfit is whatever its `compare` gives."""

    def stages(self) -> Sequence[Stage]:
        """The last has every frame."""

    def compare(self, values: np.ndarray) -> Any:
        """The misfit of the first frames, from a simulator's values for them."""

    def mean_square(self, misfit: Any) -> float:
        """The size of a misfit, for the user to see."""

    def loss(self, misfit: Any, slopes: np.ndarray, stage: Stage) -> Loss:
        """A loss that suits this misfit, from the simulator's slopes."""


def horizons(times: np.ndarray) -> list[Stage]:
    """Stages that grow threefold from a short start, so that each brings the next within reach.

    A wrong fabric swings out of phase, which leaves a long take with false minima.
    """
    times = times - times[0]
    thirdings = max(0, math.ceil(math.log(times[-1] / _FIRST_HORIZON, 3)))
    counts = np.searchsorted(times, times[-1] / 3 ** np.arange(thirdings + 1), side="right")
    *early, whole = np.unique(counts[counts >= FEWEST_FRAMES]).tolist()
    return [*(Stage(count, True, _EARLY_STEPS) for count in early), Stage(whole)]


def patch_labels(places: np.ndarray) -> np.ndarray:
    """Which patch of the cloth each place is on. They hold about as many each."""
    labels = np.zeros(len(places), int)
    for _ in range(PATCHES.bit_length() - 1):
        labels *= 2
        for label in np.unique(labels):
            patch = labels == label
            along = places[patch, places[patch].std(axis=0).argmax()]
            labels[patch] += along > np.median(along)
    return labels


def lasting(scores: np.ndarray) -> float:
    """The χ² that each row of these z-scores shares with the next, beyond chance."""
    products = scores[1:] * scores[:-1]
    return max(0.0, float(products.sum() - 2 * np.sqrt(np.sum(products**2))))
