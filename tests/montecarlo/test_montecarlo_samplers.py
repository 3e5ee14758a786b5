"""PCG32 and Sobol's sequence, against their references."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import qmc

from jaxsim.montecarlo import _pcg32, _sobol, integrate, next_float32, next_uint32, pcg32

REFERENCE = np.load(Path(__file__).parent.parent / "reference" / "montecarlo" / "pcg32.npz")


def draw(step, rng, count=16):
    values = []
    for _ in range(count):
        rng, value = step(rng)
        values.append(value)
    return np.stack(values, axis=-1)


def big_integer_pcg32(initstate, initseq, count):
    increment = 2 * initseq + 1
    state, outputs = initstate + increment, []
    for _ in range(count):
        state = (state * 6364136223846793005 + increment) % 2**64
        word, rotation = ((state ^ state >> 18) >> 27) % 2**32, state >> 59
        outputs.append((word >> rotation | word << (32 - rotation)) % 2**32)
    return np.array(outputs, np.uint32)


@pytest.mark.parametrize("x64", [False, True])
def test_pcg32_is_bit_exact(x64):
    with jax.enable_x64(x64):
        for row in range(4):
            rng = pcg32(initstate=REFERENCE["initstate"][row], initseq=REFERENCE["initseq"][row])
            for name, step in ("uint32", next_uint32), ("float32", next_float32):
                np.testing.assert_array_equal(draw(step, rng), REFERENCE[name][row], strict=True)


def test_lanes_are_seeded_as_in_drjit_or_one_by_one():
    np.testing.assert_array_equal(
        draw(next_uint32, pcg32(lanes=4)), REFERENCE["default_4lanes_uint32"]
    )
    rng = pcg32(initstate=REFERENCE["initstate"].tolist(), initseq=REFERENCE["initseq"])
    np.testing.assert_array_equal(draw(next_uint32, rng), REFERENCE["uint32"])


def test_a_lanes_seed_carries_into_the_high_word_and_wraps():
    found = draw(next_uint32, pcg32(initstate=2**64 - 2, initseq=2**32 - 2, lanes=4))
    expected = [big_integer_pcg32(2**64 - 2 + i, 2**32 - 2 + i, 16) for i in range(4)]
    np.testing.assert_array_equal(found, expected)


def test_a_seed_may_be_traced():
    rng = jax.jit(jax.vmap(lambda seed: pcg32(initstate=seed, initseq=54)))(np.arange(40, 44))
    np.testing.assert_array_equal(draw(next_uint32, rng)[2], REFERENCE["uint32"][1])


def test_a_block_skips_ahead_in_the_stream():
    block = jax.jit(lambda rng, index: _pcg32.block(rng, index, (7, 3)))
    expected = big_integer_pcg32(42, 54, 21 * 300).reshape(300, 7, 3)
    for index in 0, 1, 6, 299:
        found = block(pcg32(initstate=42, initseq=54), np.uint32(index))
        np.testing.assert_array_equal(found, expected[index])


def test_integrate_reads_a_pcg32_in_stream_order_and_no_further():
    def fn(x):
        return x[0] * jnp.exp(x[1])

    u = (big_integer_pcg32(42, 54, 2 * 1001) >> 9).reshape(-1, 2) * 2.0**-23
    values = -6 * (1 + 2 * u[:, 0]) * np.exp(2 - 3 * u[:, 1])
    rng = pcg32(initstate=42, initseq=54)
    found = integrate(fn, (1, 2), (3, -1), sampler=rng, samples=1001, chunk=300)
    assert found.value == pytest.approx(values.mean(), rel=3e-7)
    assert found.stderr == pytest.approx(values.std(ddof=1) / 1001**0.5, rel=0.1)


def test_direction_numbers_give_scipys_sobol_points():
    directions = _sobol.reverse_bits(_sobol._directions())
    engine = qmc.Sobol(64, scramble=False, bits=32)
    for bit in range(18):
        # SciPy goes in Gray-code order, so its point 2ᵏ⁺¹ − 1 is direction number k.
        engine.reset().fast_forward(2 ** (bit + 1) - 1)
        np.testing.assert_array_equal(directions[:, bit] / 2**32, engine.random(1)[0])


def test_scrambling_keeps_the_strata_and_chunks_do_not_change_the_points():
    words = np.random.default_rng(0).integers(2**32, size=(5, 64, 2), dtype=np.uint32)

    def block(*args):
        return jax.jit(_sobol.block, static_argnums=(2, 3))(*args).reshape(64, 2, -1)

    parts = [block(words, np.uint32(i), 64, 256) for i in range(4)]
    np.testing.assert_array_equal(np.concatenate(parts, 2), block(words, np.uint32(0), 256, 256))

    words[4] = 0  # no blur
    points = np.asarray(block(words, np.uint32(0), 256, 256))
    assert (np.sort(points >> 24) == np.arange(256)).all()
    assert (np.sort((points[0] >> 28) * 16 + (points[1] >> 28)) == np.arange(256)).all()
    assert not np.array_equal(points[:, 0], points[:, 1])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lanes": 0}, ValueError, "lanes must be at least 1"),
        ({"initstate": -1}, ValueError, "initstate must be at least 0"),
        ({"initseq": 2**64}, ValueError, r"initseq must be below 2\*\*64"),
        ({"initseq": 1.5}, TypeError, "initseq must be an integer"),
        ({"initstate": [1, 2], "lanes": 3}, ValueError, "initstate must be one integer, or one"),
    ],
)
def test_bad_seeds_are_named(options, error, message):
    with pytest.raises(error, match=message):
        pcg32(**options)


def test_a_key_is_not_a_generator():
    with pytest.raises(TypeError, match="rng must be a PCG32"):
        next_float32(jax.random.key(0))
