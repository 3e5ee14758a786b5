"""O'Neill's PCG32 (XSH RR 64/32), on pairs of 32-bit words, so that it needs no 64-bit mode."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float32, UInt32

from jaxsim import _checks

_MULTIPLIER = 0x5851F42D4C957F2D


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PCG32:
    """A generator, or one for each lane. Make it with `pcg32`.

    Attributes:
        state: The high and the low word of the 64-bit state.
        increment: Those of the odd number that selects the stream.
    """

    state: UInt32[Array, "*lanes 2"]
    increment: UInt32[Array, "*lanes 2"]


def pcg32(
    *,
    initstate: _checks.Numbers = 0x853C49E6748FEA9B,
    initseq: _checks.Numbers = 0xDA3E39CB94B95BDB,
    lanes: int | None = None,
) -> PCG32:
    """Seed a generator, as the reference implementation and Dr.Jit do, bit for bit.

    Args:
        initstate: Where to start: an integer from 0 to 2⁶⁴ − 1, or one for each lane.
        initseq: Which stream, likewise. Either may be traced.
        lanes: How many generators. Lane i is seeded with `initstate + i` and `initseq + i`.

    Example:
        >>> rng, value = next_uint32(pcg32(initstate=42, initseq=54))
        >>> hex(value)
        '0xa15c02b7'
    """
    seeds = {"initstate": _seed("initstate", initstate), "initseq": _seed("initseq", initseq)}
    if lanes is None:
        shape = max((seed.shape[:-1] for seed in seeds.values()), key=len)
        offsets = np.zeros(shape, np.uint64)
    else:
        offsets = np.arange(_checks.count("lanes", lanes), dtype=np.uint64)
    for name, seed in seeds.items():
        if seed.shape[:-1] not in ((), offsets.shape):
            raise ValueError(
                f"{name} must be one integer, or one for each lane (shape {offsets.shape}), "
                f"but its shape is {seed.shape[:-1]}."
            )
    return _start(*seeds.values(), _words(offsets))


def next_uint32(rng: PCG32) -> tuple[PCG32, UInt32[Array, "*lanes"]]:
    """The generator one step on, and 32 random bits for each lane."""
    if not isinstance(rng, PCG32):
        raise TypeError(f"rng must be a PCG32, but it is {rng!r}. Make one with pcg32().")
    return _next(rng)


def next_float32(rng: PCG32) -> tuple[PCG32, Float32[Array, "*lanes"]]:
    """The generator one step on, and a multiple of 2⁻²³ in [0, 1) for each lane."""
    rng, bits = next_uint32(rng)
    return rng, (bits >> 9).astype(jnp.float32) * 2.0**-23


def from_key(key: Array) -> PCG32:
    state, increment = jax.random.bits(key, (2, 2), jnp.uint32)
    return PCG32(state, increment | _words(1))


def block(rng: PCG32, index: Array, shape: tuple[int, int]) -> UInt32[Array, "rows columns"]:
    """Block number `index` of one generator's output, when that fills blocks row by row."""
    rows, columns = shape
    doublings = _jumps([rows * columns << bit for bit in range(32)])

    def skip(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state, remaining = carry
        bit = 31 - lax.clz(remaining)
        return _jump(state, rng.increment, jnp.asarray(doublings)[bit]), remaining ^ (1 << bit)

    start, _ = lax.while_loop(lambda carry: carry[1] != 0, skip, (rng.state, index))
    starts = _jump(start, rng.increment, _strides(columns, rows))
    return _output(_jump(starts[:, None], rng.increment, _strides(1, columns)))


def _seed(name: str, value: Any) -> Any:
    if _checks.is_traced(value):
        value = jnp.asarray(value)
        if not jnp.issubdtype(value.dtype, jnp.integer):
            raise TypeError(f"{name} must be an integer, but its dtype is {value.dtype}.")
        high = value >> 32 if value.dtype.itemsize == 8 else jnp.zeros_like(value)
        return jnp.stack([high.astype(jnp.uint32), value.astype(jnp.uint32)], axis=-1)
    numbers = np.asarray(value, object)  # NumPy would round a list of large integers to floats
    for number in numbers.flat:
        if _checks.count(name, number, least=0) >= 2**64:
            raise ValueError(f"{name} must be below 2**64, but it is {number}.")
    return _words(numbers)


@jax.jit
def _start(initstate: Array, initseq: Array, offsets: Array) -> PCG32:
    sequence = _add(initseq, offsets)
    increment = _add(_add(sequence, sequence), _words(1))
    return _next(PCG32(_add(_add(initstate, offsets), increment), increment))[0]


@jax.jit
def _next(rng: PCG32) -> tuple[PCG32, Array]:
    state = _add(_multiply(rng.state, _words(_MULTIPLIER)), rng.increment)
    return PCG32(state, rng.increment), _output(rng.state)


def _output(state: Array) -> Array:
    high, low = state[..., 0], state[..., 1]
    rotation = high >> 27
    high, low = high ^ (high >> 18), low ^ (low >> 18 | high << 14)
    shifted = low >> 27 | high << 5
    return shifted >> rotation | shifted << (-rotation & 31)


def _jump(state: Array, increment: Array, jump: Any) -> Array:
    return _add(_multiply(state, jump[..., 0, :]), _multiply(increment, jump[..., 1, :]))


def _jumps(steps: list[int]) -> np.ndarray:
    """For each n, the factors of state and increment after n steps: aⁿ and (aⁿ − 1) / (a − 1)."""
    powers = [pow(_MULTIPLIER, n, (_MULTIPLIER - 1) << 64) for n in steps]
    return _words([[power % 2**64, (power - 1) // (_MULTIPLIER - 1)] for power in powers])


def _strides(stride: int, count: int) -> np.ndarray:
    """`_jumps` for the first `count` multiples of `stride`, without a big integer for each."""
    powers = np.cumprod(np.array([1] + [_MULTIPLIER] * (stride * count - 1), np.uint64))
    return _words(np.stack([powers, np.cumsum(powers) - powers], axis=-1)[::stride])


def _words(numbers: Any) -> np.ndarray:
    numbers = np.asarray(numbers, np.uint64)
    return np.stack([numbers >> 32, numbers & 0xFFFFFFFF], axis=-1).astype(np.uint32)


def _add(a: Any, b: Any) -> Array:
    a, b = jnp.broadcast_arrays(a, b)
    low = a[..., 1] + b[..., 1]
    return jnp.stack([a[..., 0] + b[..., 0] + (low < a[..., 1]).astype(low.dtype), low], axis=-1)


def _multiply(a: Any, b: Any) -> Array:
    a, b = jnp.broadcast_arrays(a, b)
    x, y = a[..., 1], b[..., 1]
    # The high word of x · y, from 16-bit halves. No partial sum can overflow.
    middle = (x >> 16) * (y & 0xFFFF) + ((x & 0xFFFF) * (y & 0xFFFF) >> 16)
    other = (x & 0xFFFF) * (y >> 16) + (middle & 0xFFFF)
    carried = (x >> 16) * (y >> 16) + (middle >> 16) + (other >> 16)
    return jnp.stack([carried + a[..., 0] * y + x * b[..., 0], x * y], axis=-1)
