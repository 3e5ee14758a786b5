"""How far a pose is from a frame: by the pattern of the first frame, and by the mask's outline."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim.fitting._footage.pictures import Picture, extent, lookup, project
from jaxsim.fitting._footage.sight import Sheet, Spots, facing, in_picture, masked_outline

_PIXELS_A_SPOT, _MOST_SPOTS = 4.0, 16_000
# Between these cosines of the view, a spot's weight grows from 0 to 1.
_GRAZING = 0.15, 0.5
# An outline that misses by more than this share of the cloth's size pulls ever less.
_OUTLINE_REACH = 0.015
_OUTLINE_WEIGHT = 0.1
# One that misses by this share is astray, and a template is misplaced if so much of its own is.
_ASTRAY, _MISPLACED = 0.04, 0.4
_PLAIN = 0.02  # the mean square of a pattern that is no more than noise


class Seen(NamedTuple):
    """The weights of one frame, which hold while its pose changes a little."""

    spots: np.ndarray
    edges: np.ndarray


class Look(NamedTuple):
    """The cloth as the first frame shows it."""

    sheet: Sheet
    spots: Spots
    patterns: tuple[np.ndarray, ...]  # at the spots, for each level
    sides: np.ndarray  # from which each spot was seen, times its weight
    size: float  # in pixels

    @staticmethod
    def of(sheet: Sheet, positions: np.ndarray, picture: Picture) -> "Look":
        faces, size = np.asarray(sheet.mesh.faces), extent(picture.matrix, positions)
        a, b, c = positions[faces.T]
        areas = np.linalg.norm(np.cross(b - a, c - a), axis=1).cumsum()
        count = min(math.ceil(size**2 / _PIXELS_A_SPOT), _MOST_SPOTS)
        chosen = np.searchsorted(areas, (np.arange(count) + 0.5) / count * areas[-1])
        weights = np.random.default_rng(0).dirichlet([1, 1, 1], count).astype(np.float32)
        spots = Spots(faces[chosen], weights)
        pixels = project(picture.matrix, spots.at(positions))
        patterns = tuple(lookup(x, pixels / 2**i) for i, x in enumerate(picture.patterns))
        return Look(sheet, spots, patterns, _sides(sheet, spots, positions, picture), size)

    def seen(self, positions: np.ndarray, picture: Picture, *, edges: bool) -> Seen:
        # Nothing is known of the side that the first frame did not show.
        shown = np.maximum(self.sides * _sides(self.sheet, self.spots, positions, picture), 0)
        lengths = np.zeros(len(self.sheet.wings), np.float32)
        if edges and picture.distances is not None:
            lengths = masked_outline(self.sheet, positions, picture)[1]
        return Seen(shown / len(shown), (lengths / (4 * self.size)).astype(np.float32))

    def misses(self, positions: Array, picture: Picture, seen: Seen) -> Array:
        """For each level of the pattern, and then for the outline. Far misses count little more."""
        pixels, found = project(picture.matrix, self.spots.at(positions)), []
        for level, (frame, own) in enumerate(zip(picture.patterns, self.patterns, strict=True)):
            square = jnp.mean((lookup(frame, pixels / 2**level) - own) ** 2, axis=1)
            found.append(jnp.sum(seen.spots * square / (1 + square)))
        outside = jnp.zeros_like(seen.edges)
        if picture.distances is not None:
            pixels = project(picture.matrix, self.sheet.middles.at(positions))
            outside = lookup(picture.distances, pixels) / (_OUTLINE_REACH * self.size)
        return jnp.stack([*found, _OUTLINE_WEIGHT * jnp.sum(seen.edges * jnp.log1p(outside**2))])

    def miss(self, positions: np.ndarray, picture: Picture) -> float:
        """From 0 to about 1: one less the pattern's correlation, or the share of outline astray."""
        found = [self._astray(positions, picture)]
        if picture.patterns:
            weights = self.seen(positions, picture, edges=False).spots[:, None]
            pixels = project(picture.matrix, self.spots.at(positions))
            one, other = self.patterns[1], lookup(picture.patterns[1], pixels / 2)
            power = np.sum(weights * (one**2 + other**2 + _PLAIN))
            found.append(np.sum(weights * (one - other) ** 2) / power if power else 1)
        return float(max(found))

    def check(self, positions: np.ndarray, picture: Picture, *, edges: bool) -> None:
        """Refuse a first frame that does not show the template, or gives nothing to follow."""
        if (share := self._astray(positions, picture)) > _MISPLACED:
            raise ValueError(
                f"The template is not where the first mask shows the cloth: {share:.0%} of its "
                "outline is far from the mask's. Check its units and axes, the camera, and that "
                "it is of the video's first frame."
            )
        plain = (
            not self.patterns or np.mean(self.sides[:, None] ** 2 * self.patterns[1] ** 2) < _PLAIN
        )
        if plain and not (edges and picture.distances is not None):
            raise ValueError(
                "The first frame shows no pattern where the template is, so there is nothing to "
                "follow but its outline. That needs masks."
            )

    def _astray(self, positions: np.ndarray, picture: Picture) -> float:
        """The share of the outline that is far from the mask's, if there is one."""
        if picture.distances is None:
            return 0.0
        lengths = masked_outline(self.sheet, positions, picture)[0]
        pixels = project(picture.matrix, self.sheet.middles.at(positions))
        far = abs(lookup(picture.distances, pixels)) > _ASTRAY * self.size + 1
        return float(np.average(far, weights=lengths)) if lengths.any() else 1.0


@jax.jit
@jax.value_and_grad
def miss_and_slope(
    positions: Array, look: Look, picture: Picture, seen: Seen, levels: Any
) -> Array:
    """With a weight for each level."""
    *patterns, outline = look.misses(positions, picture, seen)
    return outline + sum(miss * levels[i] for i, miss in enumerate(patterns))


def _sides(sheet: Sheet, spots: Spots, positions: np.ndarray, picture: Picture) -> np.ndarray:
    cosines = np.asarray(facing(sheet, spots, positions, picture.matrix))
    pixels = project(picture.matrix, spots.at(positions))
    weights = np.interp(abs(cosines), _GRAZING, (0, 1)) * in_picture(picture, pixels)
    if picture.distances is not None:
        weights *= np.clip(-lookup(picture.distances, pixels) / 2, 0, 1)
    return (weights * np.sign(cosines)).astype(np.float32)
