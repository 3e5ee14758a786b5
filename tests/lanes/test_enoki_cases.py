"""Enoki's autodiff cases, with its inputs and expected numbers, eager and jitted."""

from dataclasses import dataclass

import chex
import jax
import jax.numpy as jnp
import numpy as np
from absl.testing import parameterized
from numpy.testing import assert_allclose, assert_array_equal

from jaxsim import lanes

both_modes = chex.variants(with_jit=True, without_jit=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Struct:
    a: jax.Array
    b: jax.Array


class EnokiCases(parameterized.TestCase):
    def forward(self, fn, x):
        """The value, and its tangent for a tangent of ones. Reverse mode must give the same."""
        x = jnp.asarray(x)

        def run(x):
            pulled = jax.tree.map(
                lambda j: j.sum(range(j.ndim - x.ndim, j.ndim)), jax.jacrev(fn)(x)
            )
            return jax.jvp(fn, (x,), (jnp.ones_like(x),)), pulled

        (value, tangent), pulled = self.variant(run)(x)
        chex.assert_trees_all_close(tangent, pulled, rtol=1e-6)
        return value, tangent

    @both_modes
    def test_tangents_of_a_sum_add_to_earlier_ones(self):
        def c(a, b):
            return lanes.cond(a < b, lambda a, b: 2 * a + b, lambda a, b: a, a, b)

        push = self.variant(lambda da, db: jax.jvp(c, (jnp.ones(1), jnp.full(1, 2.0)), (da, db))[1])
        one, zero = jnp.ones(1), jnp.zeros(1)
        assert push(one, zero) == 2
        assert 101 + push(zero, one) == 102
        assert push(one, zero) + push(one, zero) == 4

    @both_modes
    def test_tangents_of_a_struct_are_a_struct(self):
        def update(x):
            foo = Struct(jnp.zeros((4, 3)), jnp.zeros(4))
            grow = [lambda foo: Struct(foo.a + x, foo.b + x * x)]
            return lanes.switch(jnp.zeros(4, int), grow, foo)

        def filled(a, b):
            return Struct(jnp.full((4, 3), a), jnp.full(4, b))

        chex.assert_trees_all_equal(self.forward(update, 4.0)[1], filled(1.0, 8.0))
        detached = self.forward(lambda x: jax.lax.stop_gradient(update(x)), 4.0)[1]
        chex.assert_trees_all_equal(detached, filled(0.0, 0.0))

        fives = self.variant(lambda foo: lanes.scatter(foo, jnp.arange(4), 5.0))(detached)
        chex.assert_trees_all_equal(fives, filled(5.0, 5.0))
        tens = self.variant(lambda foo: lanes.scatter_add(foo, jnp.arange(4), 5.0))(fives)
        chex.assert_trees_all_equal(tens, filled(10.0, 10.0))

    @both_modes
    def test_nested_sums(self):
        def total(x):
            return lanes.scatter_add(jnp.zeros(1), jnp.zeros(10, int), x)[0]

        x = jnp.linspace(0, 1, 10)
        assert_allclose(self.forward(lambda x: total(total(x) * x), x)[1], 100, rtol=1e-6)
        square = self.forward(lambda x: jnp.sum(total(x * x) * total(x * x)), x)[1]
        assert_allclose(square, 1900 / 27, rtol=1e-6)

    @both_modes
    @parameterized.parameters(("each", 2), ("share", 1))
    def test_maximum_with_a_tie(self, ties, slope):
        x = [1.0, 2.0, 8.0, 5.0, 8.0]
        assert self.forward(lambda x: lanes.reduce_max(x, ties=ties), x) == (8, slope)

    @both_modes
    def test_two_scatters_fill_one_buffer(self):
        def fill(x):
            buffer = lanes.scatter(jnp.zeros(10), jnp.arange(5), x * jnp.linspace(1, 9, 5))
            return lanes.scatter(buffer, jnp.arange(5) + 5, x * jnp.linspace(11, 19, 5))

        value, tangent = self.forward(fill, 4.0)
        assert_allclose(value, [4, 12, 20, 28, 36, 44, 52, 60, 68, 76], rtol=1e-6)
        assert_allclose(tangent, [1, 3, 5, 7, 9, 11, 13, 15, 17, 19], rtol=1e-6)

    @both_modes
    def test_an_overwritten_entry_loses_its_tangent(self):
        def fill(x):
            return lanes.scatter(jnp.zeros(10), 2 * jnp.arange(4), x * x * jnp.linspace(1, 4, 4))

        value, tangent = self.forward(fill, 4.0)
        assert_allclose(value, [16, 0, 32, 0, 48, 0, 64, 0, 0, 0], rtol=1e-6)
        assert_allclose(tangent, [8, 0, 16, 0, 24, 0, 32, 0, 0, 0], rtol=1e-6)
        value, tangent = self.forward(lambda x: lanes.scatter(fill(x), 0, 3.0), 4.0)
        assert_allclose(value, [3, 0, 32, 0, 48, 0, 64, 0, 0, 0], rtol=1e-6)
        assert_allclose(tangent, [0, 0, 16, 0, 24, 0, 32, 0, 0, 0], rtol=1e-6)

    @both_modes
    @parameterized.parameters((20, 1.0), (0, np.nan))
    def test_nan_arrives_only_from_the_branch_taken(self, limit, slope):
        def choose(x):
            return lanes.cond(x < limit, lambda x: x, lambda x: x * (jnp.zeros(()) / 0), x)

        x = jnp.arange(10.0)
        assert_array_equal(self.variant(jax.grad(lambda x: choose(x).sum()))(x), [slope] * 10)
        tangent = self.variant(lambda x: jax.jvp(choose, (x,), (jnp.ones(10),))[1])(x)
        assert_array_equal(tangent, [slope] * 10)

    @both_modes
    def test_tangent_of_a_loop_counts_its_steps(self):
        def climb(stride):
            start = jnp.zeros(3)
            return lanes.while_loop(lambda x, _: x < 10, jnp.add, start, stride, max_steps=50).state

        assert_array_equal(self.forward(climb, [1.0, 2.0, 3.0])[1], [10, 5, 4])

    @both_modes
    def test_a_finished_lane_scatters_nothing(self):
        def spread(x):
            return lanes.while_loop(
                lambda i, x: i < 5,
                lambda i, x: (i + 1, (i, x)),
                jnp.array([0, 5], jnp.uint32),
                x,
                max_steps=50,
                into=jnp.zeros(10),
            ).total

        for found in self.forward(spread, [1.0, 2.0]):
            assert_array_equal(found, [1] * 5 + [0] * 5)
