"""Gathers, scatters and extrema, against loops in NumPy."""

import re
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxsim import lanes
from jaxsim.testing import assert_gradients_match

WRITES = {
    "scatter": (lanes.scatter, lambda old, new: new),
    "add": (lanes.scatter_add, np.add),
    "accurate": (partial(lanes.scatter_add, accurate=True), np.add),
    "min": (lanes.scatter_min, np.minimum),
    "max": (lanes.scatter_max, np.maximum),
}
every_write = pytest.mark.parametrize(("write", "combine"), WRITES.values(), ids=WRITES)
INDEX = np.array([[2, -1, 0, 4], [2, -4, 2**31 - 1, 2], [0, 3, -(2**31), 2]], np.int32)
MASK = np.array([[1, 1, 1, 1], [1, 1, 1, 1], [1, 0, 1, 0]], bool)
USED = MASK & (INDEX >= 0) & (INDEX < 4)
TARGET = np.random.default_rng(0).normal(size=(4, 2)).astype(np.float32)
VALUE = np.random.default_rng(1).normal(size=(3, 4, 2)).astype(np.float32)


def by_loop(combine, target, index, value, used):
    result = np.array(target)
    for i, v in zip(index[used], value[used], strict=True):
        result[i] = combine(result[i], v)
    return result


@every_write
def test_a_write_matches_a_loop_and_ignores_unused_lanes(write, combine):
    value = np.where(USED[..., None], VALUE, np.nan)

    def run(target, value):
        return write(target, INDEX, value, mask=MASK)

    expected = by_loop(combine, TARGET, INDEX, value, USED)
    assert_allclose(run(TARGET, value), expected, rtol=1e-6)
    tangent = jax.jit(lambda *args: jax.jvp(run, args, args)[1])(TARGET, value)
    assert_allclose(tangent, expected, rtol=1e-6)  # each write is homogeneous of degree 1
    gradient = jax.jit(jax.grad(lambda value: (run(TARGET, value) ** 2).sum()))(value)
    assert_array_equal(gradient[~USED], 0)


@every_write
def test_a_write_has_first_and_second_derivatives(write, combine, float64):
    def energy(target, value):
        return jnp.sin(write(target, INDEX, value**3, mask=MASK)).sum()

    args = TARGET.astype(float), VALUE.astype(float)
    assert_gradients_match(jax.value_and_grad(energy, (0, 1)), *args)


@every_write
def test_a_write_under_vmap_keeps_to_its_own_row(write, combine):
    def run(index, value, mask):
        return write(TARGET, index, value, mask=mask)

    def mapped(value):
        return jax.vmap(run, (0, 1, 0))(INDEX, value.swapaxes(0, 1), MASK)

    expected = [by_loop(combine, TARGET, *row) for row in zip(INDEX, VALUE, USED, strict=True)]
    assert_allclose(jax.jit(mapped)(VALUE), expected, rtol=1e-6)
    chex.assert_trees_all_equal(
        jax.jit(jax.jacfwd(mapped))(VALUE), jax.jit(jax.jacrev(mapped))(VALUE)
    )


@every_write
def test_a_write_takes_integers_zero_lanes_and_an_empty_target(write, combine):
    index, value = np.array([1, 1, 0]), np.array([7, -2, 3])
    expected = by_loop(combine, [1, 1], index, value, index >= 0)
    assert_array_equal(write([1, 1], index, value), expected)
    assert_array_equal(write([1.0, 2.0], [], []), [1, 2])
    assert_array_equal(jax.grad(lambda x: write(x, [], []).sum())(jnp.ones(2)), [1, 1])
    assert_array_equal(jax.grad(lambda v: write(jnp.zeros(0), [0], v).sum())(jnp.ones(1)), [0])


def test_gather_fills_and_passes_no_derivative_where_it_does_not_read():
    def run(source, fill):
        return lanes.gather(source, INDEX, mask=MASK, fill=fill)

    expected = np.where(USED[..., None], TARGET[np.clip(INDEX, 0, 3)], 7)
    assert_array_equal(run(TARGET, 7), expected)
    assert_gradients_match(run, TARGET, 7.0)
    cotangent = np.where(USED[..., None], np.ones_like(VALUE), np.nan)
    gradient = jax.vjp(run, TARGET, 7.0)[1](cotangent)[0]
    assert_array_equal(gradient[:, 0], [2, 0, 3, 0])


def test_gather_reads_pytrees_of_any_dtype():
    keys = jax.random.split(jax.random.key(0))
    source = {"x": TARGET[:2], "on": np.array([True, True]), "key": keys}
    found = lanes.gather(source, [1, 2])
    assert_array_equal(found["x"], [TARGET[1], [0, 0]])
    assert_array_equal(found["on"], [True, False])
    assert found["key"][0] == keys[1]
    assert lanes.gather((TARGET[:, 0], INDEX[0]), 9, fill=(np.inf, -1)) == (np.inf, -1)


def test_gather_takes_zero_lanes_and_an_empty_source():
    assert lanes.gather(TARGET, []).shape == (0, 2)
    assert_array_equal(lanes.gather(jnp.zeros(0), [0, 1], fill=3), [3, 3])


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (np.array([2**32 + 1, -(2**32) + 1, 1]), [0, 0, 2]),
        (np.array([2**63 + 1, 1], np.uint64), [0, 2]),
        (np.array([2**32 - 1, 1], np.uint32), [0, 2]),
        (np.array([255, 0], np.uint8), [256, 1]),
        (np.array([-1, 127], np.int8), [0, 128]),
        (2**70, 0),
    ],
)
def test_no_index_wraps_into_range(index, expected):
    assert_array_equal(lanes.gather(jnp.arange(1, 301), index), expected)


def test_accurate_sum_counts_past_float32s_last_whole_number():
    def count(value, **options):
        return lanes.scatter_add(jnp.zeros(1), jnp.zeros(2**25, int), value, **options)[0]

    assert jax.jit(count)(1.0) == 2**24
    found = jax.jit(lambda: jax.jvp(partial(count, accurate=True), (1.0,), (0.1,)))()
    assert found == (2**25, np.float32(0.1) * 2**25)
    assert found[0].dtype == jnp.float32


def test_accurate_sum_survives_cancellation_and_half_precision():
    assert lanes.scatter_add([0.0], [0] * 3, [1e8, 1.0, -1e8], accurate=True) == 1
    half = jnp.zeros(1, jnp.bfloat16)
    with jax.disable_jit():
        assert lanes.scatter_add(half, np.zeros(4096, int), 1.0, accurate=True) == 4096


@pytest.mark.parametrize(("write", "sign"), [(lanes.scatter_max, 1.0), (lanes.scatter_min, -1.0)])
def test_tied_writes_share_the_derivative(write, sign):
    args = sign * jnp.array([2.0, -np.inf]), sign * jnp.array([2.0, 1.0, 2.0, 5.0, 5.0])
    for jacobian in (jax.jacfwd, jax.jacrev):
        found = jacobian(lambda target, value: write(target, [0, 0, 0, 1, 1], value), (0, 1))(*args)
        assert_allclose(found[0], [[1 / 3, 0], [0, 0]])
        assert_allclose(found[1], [[1 / 3, 0, 1 / 3, 0, 0], [0, 0, 0, 0.5, 0.5]])


@pytest.mark.parametrize(
    ("reduce", "plain"), [(lanes.reduce_max, np.max), (lanes.reduce_min, np.min)]
)
@pytest.mark.parametrize("axis", [None, -1, (0, 2)])
def test_reductions_match_numpy_to_second_order(reduce, plain, axis, float64):
    assert_array_equal(reduce(VALUE, axis=axis), plain(VALUE, axis))
    assert_array_equal(reduce(INDEX[None], axis=axis), plain(INDEX[None], axis))
    energy = jax.value_and_grad(lambda x: jnp.sin(reduce(x**3, axis=axis)).sum())
    assert_gradients_match(jax.vmap(energy), VALUE.astype(float)[None])


def test_a_loser_passes_on_no_nan_and_a_nan_wins():
    x = jnp.array([0.0, 4.0])
    assert jax.jvp(lambda x: lanes.reduce_max(jnp.sqrt(x)), (x,), (jnp.ones(2),)) == (2, 0.25)
    value, gradient = jax.value_and_grad(lanes.reduce_min)(jnp.array([1.0, np.nan]))
    assert np.isnan(value)
    assert_array_equal(gradient, [0, 1])


def test_reductions_of_nothing_give_the_identity():
    value, gradient = jax.value_and_grad(lanes.reduce_max)(jnp.zeros(0))
    assert (value, gradient.shape) == (-np.inf, (0,))
    assert lanes.reduce_min(jnp.zeros(0, jnp.uint32)) == np.uint32(2**32 - 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: lanes.gather(TARGET, [0.0]), TypeError, "index must be integers"),
        (lambda: lanes.gather(TARGET, MASK), TypeError, "Pass booleans as mask="),
        (lambda: lanes.gather({"a": 1.0}, 0), ValueError, "source['a'] needs an axis"),
        (lambda: lanes.gather(TARGET, [0], mask=[1]), TypeError, "mask must be boolean"),
        (lambda: lanes.gather(TARGET, [0, 1], mask=MASK), ValueError, "mask has shape (3, 4)"),
        (lambda: lanes.gather(INDEX, 0, fill=np.nan), TypeError, "fill has dtype float32"),
        (
            lambda: lanes.scatter({"a": TARGET}, [0], {"a": TARGET}),
            ValueError,
            "value['a'] has shape (4, 2), but must broadcast to (1, 2)",
        ),
        (
            lambda: lanes.scatter({"a": TARGET}, [0], {"b": 1}),
            TypeError,
            "value must have the structure of target",
        ),
        (
            lambda: lanes.scatter_add([0, 0], 0, 0.5),
            TypeError,
            "target, of dtype int32, cannot hold",
        ),
        (lambda: lanes.reduce_max(TARGET, ties="first"), ValueError, "ties must be"),
    ],
)
def test_errors_name_the_argument(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()
