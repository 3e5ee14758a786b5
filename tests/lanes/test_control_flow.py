"""Branches and loops: inactive lanes, early exit, memory, dtypes and errors."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

from jaxsim import lanes
from jaxsim.testing import assert_gradients_match


def working_bytes(fn, *args):
    return jax.jit(fn).lower(*args).compile().memory_analysis().temp_size_in_bytes


def root_or_zero(a, x):
    """√(ax) where that is real, with `x` closed over as well as `a`."""
    return lanes.cond(a * x > 0, lambda: jnp.sqrt(a * x), lambda: 0.0)


def root_in_a_loop(a, x):
    def body(state):
        return state[0] + 1, jnp.sqrt(a * x)

    def test(state):
        return (state[0] < 2) & (a * x > 0)

    return lanes.while_loop(test, body, (0, 0.0), max_steps=3, batched=False).state[1]


def by_lanes(root):
    return lambda a, x: lanes.cond(x == x, lambda x: root(a, x), lambda x: 0.0, x)


def by_vmap(root):
    return jax.vmap(jax.jit(root), (None, 0))


@pytest.mark.parametrize("root", [root_or_zero, root_in_a_loop])
@pytest.mark.parametrize("mapping", [by_lanes, by_vmap])
def test_inactive_lanes_add_nothing_to_any_derivative(root, mapping):
    # No lane is active for a = 0 or for NaN, so those rows need a donor from another row.
    a, x = jnp.array([0.0, 1.0, np.nan, -4.0]), jnp.array([-1.0, 0.0, 4.0, np.nan, 1.0])

    def total(a):
        return mapping(root)(a, x).sum()

    slope, curvature = [0, 1.5, 0, -0.25], [0, -0.75, 0, -1 / 32]
    assert_allclose(jax.jit(jax.vmap(jax.grad(total)))(a), slope)
    hessian = jax.jit(jax.hessian(lambda a: jax.vmap(total)(a).sum()))(a)
    assert_allclose(hessian, np.diag(curvature), rtol=1e-6)


def test_an_infinite_slope_stays_in_its_own_lane():
    def total(x):
        return lanes.cond(x >= 0, jnp.sqrt, jnp.negative, x).sum()

    assert_array_equal(jax.grad(total)(jnp.array([0.0, -1.0, 4.0])), [np.inf, -1, 0.25])


def test_nan_tangents_of_inactive_lanes_do_not_reach_a_shared_parameter():
    def slope(a):
        def scaled(x):
            return lanes.cond(x > 0, lambda y: a * y, lambda y: 0.0, jnp.sqrt(x)).sum()

        return jax.jvp(scaled, (jnp.array([-1.0, 4.0]),), (jnp.ones(2),))[1]

    assert jax.jit(jax.grad(slope))(3.0) == 0.25


@pytest.mark.parametrize("donor", [0, 255, 256, 511, 512, 599])
def test_the_only_active_lane_is_found_anywhere(donor):
    x = jnp.full(600, -1.0).at[donor].set(4.0)
    assert ROOTS_GRADIENT(1.0, x) == 1


ROOTS_GRADIENT = jax.jit(jax.grad(lambda a, x: by_vmap(root_or_zero)(a, x).sum()))


def test_a_lane_that_would_loop_for_ever_in_the_other_branch_does_not():
    def doublings(x):
        return lax.while_loop(lambda s: s[1] < 8, lambda s: (s[0] + 1, 2 * s[1]), (0, x))[0]

    def count(x):
        return lanes.cond(x > 0, doublings, lambda x: -1, x)

    x = jnp.array([[0.0, 1.0, -3.0], [0.0, 0.0, -1.0]])
    assert_array_equal(jax.vmap(count)(x), [[-1, 3, -1], [-1, -1, -1]])


@pytest.mark.parametrize("pred", [True, [True, True]])
def test_a_branch_that_no_lane_takes_does_not_run(pred):
    ran = set()

    def branch(name):
        return lambda x: (jax.debug.callback(lambda: ran.add(name)), x)[1]

    run = jax.jit(lambda pred, x: lanes.cond(pred, branch("true"), branch("false"), x).sum())
    jax.value_and_grad(run, 1)(jnp.array(pred), jnp.ones(2))
    jax.effects_barrier()
    assert ran == {"true"}


def test_a_shared_predicate_leaves_plain_conditionals_and_no_masks():
    def run(pred, x):
        return jax.vmap(lambda x: lanes.cond(pred, jnp.sin, jnp.cos, x))(x).sum()

    for fn in (run, jax.grad(run, 1)):
        text = jax.jit(fn).lower(True, jnp.ones(8)).as_text()
        assert "stablehlo.case" in text
        assert not re.search("select|gather|dynamic_slice", text)


@pytest.mark.parametrize("x", [np.float32(4), np.float32([-1, 4])])
def test_a_custom_rule_may_branch_on_its_tangent(x):
    @jax.custom_jvp
    def root(x):
        return jnp.sqrt(jnp.maximum(x, 0))

    @root.defjvp
    def rule(primals, tangents):
        def slope(x, dx):
            return dx * (0.5 * lax.rsqrt(x))

        return root(*primals), lanes.cond(x > 0, slope, lambda x, dx: 0.0, *primals, *tangents)

    for mode in (jax.jacfwd, jax.jacrev):
        assert_allclose(jax.jit(mode(lambda x: root(x).sum()))(x), 0.25 * (x > 0), rtol=1e-6)


def test_a_table_is_not_copied_into_each_lane():
    def total(table, x, i):
        def outer(x, i):
            return lanes.cond(x > 1, lambda: lanes.gather(table, i) * x, lambda: x)

        return lanes.cond(x > 0, outer, lambda x, i: x, x, i).sum()

    args = jnp.ones(1000), jnp.ones(100_000), jnp.zeros(100_000, int)
    assert working_bytes(jax.grad(total, (0, 1)), *args) < 20e6


def test_switch_runs_no_branch_for_an_index_out_of_range():
    branches = [lambda x: (x**2, (0, x)), lambda x: (-x, (jnp.array([1, 2]), x))]

    def run(x):
        return lanes.switch(np.array([0, 1, -1, 2, 2**32]), branches, x, into=jnp.zeros(3))

    x = jnp.arange(2.0, 7.0)
    result, total = run(x)
    assert_array_equal(result, [4, -3, 0, 0, 0])
    assert_array_equal(total, [2, 3, 3])
    assert_gradients_match(run, x)
    assert lanes.switch(5, [lambda: 1.0]) == 0


def test_pytrees_keys_and_shared_numbers_pass_through():
    keys = jax.random.split(jax.random.key(0), 3)

    def draw(lane, scale):
        return {"key": jax.random.fold_in(lane["key"], 1), "x": scale * jnp.ones(2), "no": None}

    def keep(lane, scale):
        return {"key": lane["key"], "x": jnp.zeros(2), "no": None}

    found = lanes.cond([True, False, True], draw, keep, {"key": keys}, 2.0)
    assert_array_equal(found["x"], [[2, 2], [0, 0], [2, 2]])
    assert found["key"][1] == keys[1]
    assert found["key"][2] == jax.random.fold_in(keys[2], 1)


def test_a_loop_carries_keys_through_derivatives():
    def walk(a):
        def body(state):
            key, draw = jax.random.split(state[0])
            return key, state[1] + a * (jax.random.uniform(draw) + jax.random.uniform(shared))

        shared = jax.random.key(1)
        init = jax.random.split(jax.random.key(0), 4), 0.0
        return lanes.while_loop(lambda state: state[1] < 2, body, init, max_steps=30).state[1]

    value, slope = jax.jit(lambda a: (walk(a), jax.jacrev(walk)(a)))(0.5)
    assert_allclose(slope, value / 0.5, rtol=1e-6)


def test_plain_numbers_take_the_precision_of_the_arrays(float64):
    x = jnp.ones(2, jnp.float32)
    assert lanes.cond(x > 0, lambda x: 0.0, jnp.sin, x).dtype == jnp.float32
    loop = lanes.while_loop(
        lambda s, x: s[0] < 2, lambda s, x: (s[0] + 1, s[1] + x), (0, 0), x, max_steps=5
    )
    assert loop.state[1].dtype == jnp.float32
    assert_array_equal(loop.state[1], [2, 2])


def powers(x, n, max_steps, body=jnp.multiply):
    return lanes.while_loop(
        lambda s, x, n: s[0] < n,
        lambda s, x, n: (s[0] + 1, body(s[1], x)),
        (0, 1.0),
        x,
        n,
        max_steps=max_steps,
    )


@pytest.mark.parametrize("max_steps", [0, 1, 32, 33, 100])
@pytest.mark.filterwarnings("ignore:while_loop was cut short")
def test_the_limit_is_reported_for_each_lane_in_every_mode(max_steps):
    n, x = np.array([0, 1, 31, 32, 33, 64, 65, 100, 2**30]), jnp.full(9, 1.01)
    steps = np.minimum(n, max_steps)

    def total(x):
        loop = powers(x, n, max_steps)
        return loop.state[1].sum(), loop

    plain, (gradient, differentiated) = jax.jit(
        lambda x: (total(x)[1], jax.grad(total, has_aux=True)(x))
    )(x)
    jax.effects_barrier()
    for loop in (plain, differentiated):
        assert_array_equal(loop.steps, steps)
        assert_array_equal(loop.finished, n <= max_steps)
        assert_allclose(loop.state[1], 1.01**steps, rtol=1e-5)
        assert loop.total is None
    assert_allclose(gradient, steps * 1.01 ** (steps - 1.0), rtol=1e-5)


def test_second_derivatives_cross_the_blocks_of_a_long_loop():
    n = np.array([3, 70])
    hessian = jax.jit(jax.hessian(lambda x: powers(x, n, 80).state[1].sum()))(jnp.ones(2))
    assert_array_equal(hessian, np.diag(n * (n - 1)))


@pytest.mark.parametrize("mode", ["value", "forward"])
def test_a_loop_stops_with_its_last_lane_under_vmap(mode):
    calls = []

    def body(y, x):
        jax.debug.callback(lambda: calls.append(1))
        return y * x

    def run(x):
        return jax.vmap(lambda n: powers(x, n, 10_000, body).state[1])(jnp.array([[1, 3], [5, 0]]))

    x = jnp.full(2, 2.0)
    found = run(x) if mode == "value" else jax.jvp(run, (x,), (x,))[0]
    jax.effects_barrier()
    assert_array_equal(found, [[2, 8], [32, 1]])
    assert len(calls) == 5


def test_memory_grows_with_the_root_of_the_limit_and_holds_one_copy_of_a_table():
    def memory(max_steps):
        def total(table, x, n):
            def body(y, x):
                return jnp.sin(y * x) * table[y.astype(int)]

            return powers(x, n, max_steps, body).state[1].sum()

        args = jnp.ones(100_000), jnp.ones(1000), jnp.ones(1000, int)
        return working_bytes(jax.grad(total, (0, 1)), *args)

    state, table = 9 * 1000, 4 * 100_000
    for max_steps in (1024, 102_400):
        assert memory(max_steps) < 5 * max_steps**0.5 * state + 8 * table


def test_a_constant_with_an_infinite_slope_does_not_spoil_a_loops_tangent():
    def run(a, b):
        def body(state):
            return state[0] + a + jnp.sqrt(b), state[1] + b

        y, still = lanes.while_loop(lambda s: s[0] < 3, body, (jnp.zeros(1), b), max_steps=9).state
        return y + jnp.sqrt(still)

    assert jax.jvp(lambda a: run(a, jnp.zeros(())), (1.0,), (1.0,))[1] == 3


def test_a_loop_writes_several_rows_of_a_pytree_in_each_step():
    def run(x):
        def body(i, x):
            return i + 1, (jnp.stack([i, i + 1]), {"sum": x * jnp.array([1, 2]), "count": 1})

        into = {"sum": jnp.ones((3, 2)), "count": jnp.zeros(3, int)}
        return lanes.while_loop(
            lambda i, x: i < 3, body, jnp.array([1, 2, 3]), x, max_steps=4, into=into
        ).total

    x = jnp.array([10.0, 100.0, np.nan])
    assert_array_equal(run(x)["count"], [0, 1, 3])
    assert_array_equal(run(x)["sum"], [[1, 1], [11, 21], [121, 241]])
    assert_array_equal(jax.grad(lambda x: run(x)["sum"].sum())(x), [9, 3, 0])


def test_zero_lanes():
    def run(a, x):
        y, total = lanes.cond(
            x > 0, lambda x: (a * x, (0, x)), lambda x: (x, (1, a)), x, into=jnp.ones(2)
        )
        loop = lanes.while_loop(
            lambda y: y < 1, lambda y: (y + a, (0, y)), y, max_steps=40, into=total
        )
        return loop.state.sum() + loop.total.sum(), loop

    (value, loop), gradient = jax.jit(jax.value_and_grad(run, (0, 1), has_aux=True))(
        1.0, jnp.zeros(0)
    )
    assert (value, gradient[0]) == (2, 0)
    chex.assert_shape([gradient[1], loop.state, loop.steps, loop.finished], (0,))
    assert jax.vmap(run, (None, 0))(1.0, jnp.zeros((0, 3)))[1].state.shape == (0, 3)


def test_an_eager_call_sees_a_changed_closure_and_does_not_compile_again(caplog):
    settings = {}

    def scale(x):
        return settings["factor"] * jax.nn.relu(x)

    def run(factor):
        settings["factor"] = factor
        return lanes.cond(X > 0, scale, lambda x: x, X)[0]

    assert (run(2.0), run(3.0), run(jnp.float32(4))) == (2, 3, 4)
    five = jnp.float32(5)
    with jax.log_compiles():
        assert run(five) == 5
    assert "Compiling" not in caplog.text


@pytest.mark.slow
def test_no_tracer_leaks():
    with jax.checking_leaks():
        slope = jax.grad(lambda a: by_lanes(root_in_a_loop)(a, jnp.array([4.0, -1.0])).sum())(1.0)
    assert slope == 1


X = np.ones(3, np.float32)


def branch_returning(first, second, **options):
    return lambda: lanes.cond(X > 0, lambda x: first, lambda x: second, X, **options)


def loop_with(cond_fn=lambda s: True, body_fn=lambda s: s, init=X, operands=(), **options):
    return lambda: lanes.while_loop(cond_fn, body_fn, init, *operands, **{"max_steps": 3} | options)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            branch_returning({"a": 1}, {"a": 1, "b": 2}),
            TypeError,
            "only false_fn has the leaf result['b']",
        ),
        (
            branch_returning((1,), [1]),
            TypeError,
            "true_fn and false_fn must have the same structure",
        ),
        (
            branch_returning({"a": X}, {"a": 1.0}),
            TypeError,
            "result['a'] has shape (3,) in true_fn, but () in false_fn",
        ),
        (
            branch_returning((1, 1.0), (1, 1)),
            TypeError,
            "result[1] has dtype float32 in true_fn, but int32 in false_fn",
        ),
        (
            branch_returning(X, X.astype("f2")),
            TypeError,
            "result has dtype float32 in true_fn, but float16",
        ),
        (
            branch_returning(1.0, 1.0, into=X),
            TypeError,
            "true_fn must return (result, (index, value))",
        ),
        (
            branch_returning((0, (0, 1)), (0, (0.5, 1)), into=X),
            TypeError,
            "false_fn's index must be integers",
        ),
        (
            branch_returning((0, (0, X)), (0, (0, 1)), into=X),
            ValueError,
            "true_fn's value has shape (3,)",
        ),
        (lambda: lanes.cond(X, abs, abs, X), TypeError, "pred must be boolean"),
        (lambda: lanes.cond([[True]], abs, abs, X), ValueError, "its shape is (1, 1)"),
        (lambda: lanes.cond(X > 0, X, abs, X), TypeError, "true_fn must be a function"),
        (
            lambda: lanes.cond(X > 0, abs, abs, X, {"t": X[:2]}),
            ValueError,
            "operands[1]['t'] has 2 lanes, but pred has 3",
        ),
        (
            lambda: lanes.cond(X > 0, abs, abs, {"n": "x"}),
            TypeError,
            "operands[0]['n'] must be numbers",
        ),
        (
            lambda: lanes.switch(X, [abs], X),
            TypeError,
            "index must be integers, but its dtype is float32",
        ),
        (lambda: lanes.switch(0, [], X), ValueError, "at least one function"),
        (lambda: lanes.switch(0, [abs, abs, jnp.sum], X), TypeError, "() in branches[2]"),
        (
            loop_with(body_fn=lambda s: {"x": s["x"] > 0}, init={"x": X}),
            TypeError,
            "state['x'] has dtype float32 in init, but bool",
        ),
        (
            loop_with(body_fn=lambda s: (s, s)),
            TypeError,
            "only body_fn's result has the leaf state[0]",
        ),
        (loop_with(cond_fn=lambda s: s), TypeError, "cond_fn must return one boolean"),
        (
            loop_with(cond_fn=lambda s: s > 0, batched=False),
            TypeError,
            "cond_fn must return one boolean",
        ),
        (loop_with(operands=(X[:1],)), ValueError, "operands[0] has 1 lanes, but init has 3"),
        (loop_with(init=0.0), ValueError, "Pass batched=False"),
        (loop_with(max_steps=-1), ValueError, "max_steps must be at least 0"),
        (loop_with(max_steps=2**31), ValueError, "max_steps must be at most"),
        (loop_with(into=0.0), ValueError, "into needs an axis"),
    ],
)
def test_errors_name_the_leaf(call, error, message):
    with pytest.raises(error, match=re.escape(message)):
        call()
