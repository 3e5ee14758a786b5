"""Masks, in whatever colour or label they mark the cloth with."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from jaxsim._files.errors import ContentError

#: About this many pixels along a frame's longer side are looked at for its colours.
_SURVEY = 256
#: As shares of the paint's level: what is background, and what compression may do to a colour.
_DARK, _NOISE = 0.15, 0.1
#: A second colour counts as a label once it covers this much of what the paint does.
_LEAST_LABEL = 0.02


@dataclass
class Palette:
    """The colours that fill whole patches of a video's masks. Those at an outline are blends."""

    patches: Counter[tuple[float, ...]] = field(default_factory=Counter)
    peak: float = 0.0

    def levels(self, image: np.ndarray) -> np.ndarray:
        """One level for each pixel of an RGBA frame, whose colours this notes."""
        alpha = image[..., 3:]
        paint = alpha.repeat(3, axis=2) if alpha.min() < alpha.max() / 2 else image[..., :3]
        if not alpha.any():
            paint = 0 * paint
        level = paint.max(axis=2)
        # A tool that paints its masks uses one colour. A photograph has many.
        lit = level > max(0.25 * level.max(), 0.05)
        if lit.any() and (paint[lit] / level[lit, None]).std(axis=0).max() > 0.1:
            raise ContentError(
                "it has several colours, so it is no mask. A mask is one colour on black."
            )
        step = max(level.shape) // _SURVEY + 1
        here = paint[:-2:step, :-2:step]
        flat = (here == paint[2::step, :-2:step]) & (here == paint[:-2:step, 2::step])
        colours, counts = np.unique(here[flat.all(axis=2)], axis=0, return_counts=True)
        self.patches.update(dict(zip(map(tuple, colours.tolist()), counts.tolist(), strict=True)))
        self.peak = max(self.peak, float(level.max()))
        return level

    def coverage(self, levels: np.ndarray) -> np.ndarray:
        """The levels of all frames, as the share of each pixel that is cloth."""
        dark = Counter({x: n for x, n in self.patches.items() if max(x) <= _DARK * self.peak})
        bright = self.patches - dark
        black = max(dark.most_common(1)[0][0]) if dark else 0.0
        paint = bright.most_common(1)[0][0] if bright else (self.peak,)
        for colour, count in bright.items():
            other = np.abs(np.subtract(colour, paint)).max() > _NOISE * self.peak
            if other and count > _LEAST_LABEL * bright[paint]:
                first, second = (
                    np.round(np.divide(x, self.peak), 2).tolist() for x in (paint, colour)
                )
                raise ContentError(
                    f"its masks have several labels, whose colours are {first} and {second} of the "
                    "brightest, so it is unclear which is the cloth. Paint all else black."
                )
        return np.clip((levels - black) / ((max(paint) - black) or 1), 0, 1)
