"""Self-collision with no branch in a substep, for an accelerator, where each asks the host.

The pairs are searched for once, before a block of substeps. The block then runs on the first chunk
of them, with no search and no fail-safe, and notes whether it needed more. Only then is it redone.
"""

from collections.abc import Callable
from typing import TypeVar

from jax import Array, lax

from jaxsim._activity import any_active
from jaxsim._platform import sized
from jaxsim.cloth._contact.pairs import Pairs, SelfContact, refresh_ahead

_Result = TypeVar("_Result")


def speculate(
    block: Callable[[Pairs | None], tuple[Pairs | None, _Result]],
    layers: SelfContact | None,
    pairs: Pairs | None,
    positions: Array,
    strides: Array,
    substeps: int,
) -> tuple[Pairs | None, _Result]:
    """`block(pairs)`, for `substeps` that start from `positions` by `strides`."""
    if layers is None or pairs is None or sized(cpu=True, accelerator=False):
        return block(pairs)
    pairs = refresh_ahead(pairs, layers, positions, strides, substeps)
    first = pairs.rows[:1]
    after, result = block(pairs._replace(rows=first, missed=pairs.length > first.shape[-1]))
    assert after is not None
    assert after.missed is not None
    kept = pairs._replace(age=after.age), result
    return lax.cond(any_active(after.missed), lambda: block(pairs), lambda: kept)
