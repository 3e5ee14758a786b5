"""`debug.watch` reports values and cotangents, and changes neither."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from jaxsim import devices, lanes
from jaxsim.debug import watch


class Log(list):
    def watch(self, x):
        return watch(x, "y", sink=lambda *report: self.append(report))

    def energy(self, x):
        return self.watch(2 * x) ** 2

    def of(self, kind):
        jax.effects_barrier()
        assert {name for name, _, _ in self} == {"y"}
        return [tree for _, found, tree in self if found == kind]


@pytest.fixture
def log():
    return Log()


@pytest.mark.parametrize(
    "gradient", [jax.grad, lambda f: jax.jit(jax.grad(f)), lambda f: jax.grad(jax.jit(f))]
)
def test_value_and_cotangent_are_reported_once(log, gradient):
    assert gradient(log.energy)(3.0) == 24
    assert (log.of("value"), log.of("cotangent")) == ([6], [12])


@pytest.mark.parametrize("inside", [True, False])
def test_one_report_holds_the_whole_batch(log, inside):
    x = jnp.arange(6.0).reshape(2, 3)
    if inside:
        found = jax.jit(jax.vmap(jax.vmap(jax.grad(log.energy))))(x)
    else:
        found = jax.jit(jax.grad(lambda x: jax.vmap(jax.vmap(log.energy))(x).sum()))(x)
    assert_array_equal(found, 8 * x)
    assert_array_equal(log.of("value"), [2 * x])
    assert_array_equal(log.of("cotangent"), [4 * x])


def test_each_step_of_a_scan_is_reported_and_cotangents_come_in_reverse(log):
    def run(x):
        return jax.lax.scan(lambda y, _: (2 * log.watch(y), None), x, length=3)[0]

    assert jax.jit(jax.value_and_grad(run))(1.0) == (8, 8)
    assert (log.of("value"), log.of("cotangent")) == ([1, 2, 4], [2, 4, 8])


def test_forward_mode_reports_no_cotangent_and_second_derivatives_hold(log):
    assert jax.jvp(jax.jit(log.energy), (3.0,), (1.0,)) == (36, 24)
    assert (log.of("value"), log.of("cotangent")) == ([6], [])
    for second in (jax.hessian(log.energy), jax.grad(jax.grad(log.energy))):
        assert jax.jit(second)(3.0) == second(3.0) == 8


def test_a_pytree_keeps_its_other_leaves(log):
    def total(x):
        key = jax.random.key(7)
        tree = log.watch({"x": x, "unused": -x, "n": jnp.int32(2), "tag": "a", "key": key})
        assert tree["tag"] == "a"
        return tree["x"] * tree["n"]

    assert jax.jit(jax.grad(total))(1.5) == 2
    (value,), (cotangent,) = log.of("value"), log.of("cotangent")
    assert_array_equal(value.pop("key"), [0, 7])
    assert value == {"x": 1.5, "unused": -1.5, "n": 2, "tag": "a"}
    assert cotangent == {"x": 2, "unused": 0, "n": None, "tag": None, "key": None}


def test_watching_works_in_a_loop_of_lanes_on_several_devices(log):
    def grow(x):
        body = lambda y: 2 * log.watch(y)  # noqa: E731
        return lanes.while_loop(lambda y: y < 2, body, x, max_steps=3, batched=False).state

    x = jnp.ones(jax.device_count())
    chex.assert_trees_all_equal(jax.grad(lambda x: devices.parallel_map(grow, x).sum())(x), 2 * x)
    assert_array_equal(log.of("cotangent"), [[2]] * len(x))


def test_the_default_prints_each_leaf_and_counts_what_is_not_finite(capsys):
    jax.grad(lambda x: jnp.sqrt(watch({"x": x}, "{a}")["x"]).sum())(np.array([0.0, 4.0]))
    jax.effects_barrier()
    assert capsys.readouterr().out.splitlines() == [
        "{a}['x'] value: [0. 4.]",
        "{a}['x'] cotangent: [ inf 0.25] (1 of 2 not finite)",
    ]


def test_errors_name_the_argument():
    with pytest.raises(TypeError, match="name must be a string"):
        watch("y", jnp.ones(2))
    with pytest.raises(TypeError, match="sink must be a function"):
        watch(1.0, "y", sink=[])
