"""The cases of Dr.Jit's test_if_stmt_ad.py, with its inputs and expected numbers.

Dr.Jit's evaluated and symbolic modes correspond to eager and jitted calls here.
"""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from absl.testing import parameterized
from numpy.testing import assert_array_equal

from jaxsim import lanes

both_modes = chex.variants(with_jit=True, without_jit=True)
# Which of the two branches does any work.
WORKING = [(True, False), (False, True), (True, True)]
# With the source's length, and whether the source is computed before the call or in it.
GATHERS = [(*w, n, early) for w, n, early in itertools.product(WORKING, (5, 6), (False, True))]
LANE = np.arange(5, dtype=np.uint32)
SLOPES = [10, 10, 10, 10, 10, 100, 100, 1000, 1000, 1000]


def arms(first, second, work, idle=lambda *_: 0.0):
    """The branches `work(2, ...)` and `work(3, ...)`, each idle unless it is switched on."""
    return (
        (lambda *args: work(2, *args)) if first else idle,
        (lambda *args: work(3, *args)) if second else idle,
    )


def expected(first, second, length=5):
    return [4 * first] * 2 + [6 * second] * 3 + [0] * (length - 5)


def doubled(length, early):
    """The source 2x, and a function that takes a gradient from there back to x."""
    x = jnp.arange(float(length))
    if early:
        source, pull = jax.vjp(lambda x: 2 * x, x)
        return source, lambda source: source, lambda gradient: pull(gradient)[0]
    return x, lambda x: 2 * x, lambda gradient: gradient


def three_slopes(x):
    def upper(x):
        return lanes.cond(x < 7, lambda: 100 * x, lambda: 1000 * x)

    return lanes.cond(x < 5, lambda x: 10 * x, upper, x)


def closes_over(y):
    x = jnp.arange(10.0)
    return lanes.cond(x < 5, lambda x: x * y, lambda x: x - y, x)


class DrJitCases(parameterized.TestCase):
    @both_modes
    @parameterized.parameters(WORKING)
    def test_reverse_mode_inside_a_branch_reaches_earlier_work(self, first, second):
        def gradient(x):
            y, pull = jax.vjp(lambda x: 2 * x, x)
            branches = arms(first, second, lambda k, y: jax.grad(lambda y: k * y)(y))
            return pull(lanes.cond(LANE < 2, *branches, y))[0]

        assert_array_equal(self.variant(gradient)(jnp.arange(5.0)), expected(first, second))

    @both_modes
    @parameterized.parameters(WORKING)
    def test_forward_mode_inside_a_branch_continues_earlier_work(self, first, second):
        def tangent(x):
            y, dy = jax.jvp(lambda x: 2 * x, (x,), (jnp.ones(5),))
            branches = arms(
                first, second, lambda k, y, dy: jax.jvp(lambda y: k * y, (y,), (dy,))[1]
            )
            return lanes.cond(LANE < 2, *branches, y, dy)

        assert_array_equal(self.variant(tangent)(jnp.arange(5.0)), expected(first, second))

    @both_modes
    @parameterized.parameters(WORKING)
    def test_reverse_mode_through_a_branch(self, first, second):
        def total(x):
            return lanes.cond(LANE < 2, *arms(first, second, lambda k, y: k * y), 2 * x).sum()

        assert_array_equal(self.variant(jax.grad(total))(jnp.arange(5.0)), expected(first, second))

    @both_modes
    @parameterized.parameters(GATHERS)
    def test_reverse_mode_of_a_gather_inside_a_branch(self, first, second, length, early):
        start, to_source, finish = doubled(length, early)

        def gradient(start):
            source, pull = jax.vjp(to_source, start)
            branches = arms(
                first,
                second,
                lambda k, i: jax.grad(lambda source: k * lanes.gather(source, i))(source),
                lambda i: jnp.zeros(length),
            )
            return pull(lanes.cond(LANE < 2, *branches, LANE).sum(axis=0))[0]

        assert_array_equal(finish(self.variant(gradient)(start)), expected(first, second, length))

    @both_modes
    @parameterized.parameters(GATHERS)
    def test_reverse_mode_through_a_gather_in_a_branch(self, first, second, length, early):
        start, to_source, finish = doubled(length, early)

        def total(start):
            source = to_source(start)
            branches = arms(first, second, lambda k, i: k * lanes.gather(source, i))
            return lanes.cond(LANE < 2, *branches, LANE).sum()

        gradient = finish(self.variant(jax.grad(total))(start))
        assert_array_equal(gradient, expected(first, second, length))

    @both_modes
    def test_reverse_mode_through_nested_branches(self):
        gradient = self.variant(jax.grad(lambda x: three_slopes(x).sum()))(jnp.arange(10.0))
        assert_array_equal(gradient, SLOPES)

    @both_modes
    def test_forward_mode_through_nested_branches(self):
        push = self.variant(lambda x: jax.jvp(lambda x: (x, three_slopes(x)), (x,), (0 * x + 1,)))
        (x, y), (dx, dy) = push(jnp.arange(10.0))
        assert_array_equal(x, np.arange(10))
        assert_array_equal(y, [0, 10, 20, 30, 40, 500, 600, 7000, 8000, 9000])
        assert_array_equal(dx, np.ones(10))
        assert_array_equal(dy, SLOPES)

    @both_modes
    def test_reverse_mode_reaches_a_closed_over_value(self):
        earlier = 1  # Dr.Jit adds to a gradient that is already stored
        assert earlier + self.variant(jax.grad(lambda y: closes_over(y).sum()))(1.0) == 6

    @both_modes
    def test_forward_mode_starts_from_a_closed_over_value(self):
        tangent = self.variant(lambda y: jax.jvp(closes_over, (y,), (1.0,))[1])(1.0)
        assert_array_equal(tangent, [0, 1, 2, 3, 4, -1, -1, -1, -1, -1])

    @both_modes
    @parameterized.parameters(False, True)
    def test_reverse_mode_through_a_gather_two_branches_deep(self, table_is_operand):
        def total(table):
            def outer(i):
                if table_is_operand:
                    return lanes.cond(i < 8, lanes.gather, lambda *_: 0.0, table, i)
                return lanes.cond(i < 8, lambda: lanes.gather(table, i), lambda: 0.0)

            i = jnp.arange(10, dtype=jnp.uint32)
            return lanes.cond(i > 3, outer, lambda i: 0.0, i).sum()

        gradient = self.variant(jax.grad(total))(jnp.zeros(11))
        assert_array_equal(gradient, [0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0])

    @both_modes
    @parameterized.parameters(WORKING)
    def test_reverse_mode_through_scatter_adds_in_branches(self, first, second):
        def bins(x):
            branches = arms(
                first,
                second,
                lambda k, i, x: (None, (i + 1 if k == 2 else i, k * x)),
                lambda i, x: (None, (-1, 0.0)),
            )
            return lanes.cond(LANE < 3, *branches, LANE, x, into=jnp.zeros(6))[1]

        def run(x):
            y, pull = jax.vjp(bins, x)
            return y, pull(jnp.arange(1.0, 7.0))[0]

        y, gradient = self.variant(run)(jnp.arange(5.0))
        assert_array_equal(y, [0, 0, 2 * first, 9 * second + 4 * first, 12 * second, 0])
        assert_array_equal(gradient, [4 * first, 6 * first, 8 * first, 12 * second, 15 * second])

    @both_modes
    def test_gradient_taken_in_a_branch_goes_back_through_an_earlier_gather(self):
        def gradient(first):
            second, pull = jax.vjp(lambda first: lanes.gather(first, jnp.arange(4)), first)

            def backward(i):
                return None, (i, jax.grad(lambda d: 2 * d)(lanes.gather(second, i)))

            pred, skip = jnp.array([0, 0, 1, 1]) < 1, lambda i: (None, (-1, 0.0))
            return pull(lanes.cond(pred, backward, skip, jnp.arange(4), into=jnp.zeros(4))[1])[0]

        assert_array_equal(self.variant(gradient)(jnp.zeros(4)), [2, 2, 0, 0])
