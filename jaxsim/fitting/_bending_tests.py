"""Bending rigidity from loop tests, in which a clamped strip is pushed into an arch.

Such a strip is Euler's elastica. With K and E the complete elliptic integrals of one parameter,
its ends close by `2 (1 − E / K)` of its length L, under a push of `16 K² · rigidity · width / L²`.
"""

import numpy as np

from jaxsim import io

# Only samples that have closed by at least this share of the most count: there the arch is formed.
_CLOSED = 0.5
# The push must be this many times what the sensor's zero and the fabric's friction leave in doubt.
_CLEAR = 3.0


def rigidity(tests: io.FabricTests, direction: str) -> tuple[float, float] | None:
    """In N·m, and its deviation; None if the loops are missing or their push is lost in doubt."""
    if any((direction, name) not in tests.strips for name in ("U1", "D1", "D2")):
        return None
    # Up and down cancel the strip's weight and curl; closing and opening cancel its friction.
    loops = [tests.strips[direction, name] for name in ("U1", "D1")]
    closing, opening = (
        np.mean([_arch(loop, getattr(loop, moves)) for loop in loops], axis=0)
        for moves in ("loading", "relaxing")
    )
    push, found, scatter = (closing + opening) / 2
    # A loop four times as long pushes a sixteenth as hard, so it mostly shows the sensor's zero.
    long = tests.strips[direction, "D2"]
    doubts = abs(_arch(long, long.loading + long.relaxing)[0]), abs(closing[0] - opening[0]) / 2
    if not all(push > _CLEAR * doubt for doubt in doubts):
        return None
    return float(found), float(np.hypot(found * max(doubts) / push, scatter / 2))


def _arch(loop: io.StripTest, moves: tuple[io.Curve, ...]) -> tuple[float, float, float]:
    """The mean push, the rigidity that it implies and that one's standard error, or three NaN."""
    from scipy.special import ellipe, ellipk

    closed = 1 - np.concatenate([[], *(move.distances for move in moves)]) / loop.length
    if not closed.max(initial=0) > 0:
        return np.nan, np.nan, np.nan
    formed = closed >= _CLOSED * closed.max()
    pushes = -np.concatenate([move.forces for move in moves])[formed]
    parameters = np.linspace(0, 0.83, 200)  # up to where the ends meet
    k = np.interp(
        closed[formed], 2 - 2 * ellipe(parameters) / ellipk(parameters), ellipk(parameters)
    )
    each = pushes * loop.length**2 / (16 * k**2 * loop.width)
    return float(pushes.mean()), float(each.mean()), float(each.std() / len(each) ** 0.5)
