"""The MLP against NumPy, on inputs that leave tanh unsaturated."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxsim.nn import Layer, init_mlp, mlp
from jaxsim.testing import assert_gradients_match


@pytest.fixture(autouse=True)
def full_precision_products():
    with jax.default_matmul_precision("highest"):
        yield


def random_layer(random, inputs, outputs):
    bound = inputs**-0.5
    weight = random.uniform(-bound, bound, (outputs, inputs))
    return Layer(weight.astype("f"), random.uniform(-bound, bound, outputs).astype("f"))


def affine(layer, x):
    return np.asarray(x, float) @ np.asarray(layer.weight, float).T + np.asarray(layer.bias)


def test_one_wide_layer_matches_numpy():
    random = np.random.default_rng(123)
    layer, x = random_layer(random, 200, 10), random.random((20_000, 200), "f")
    expected = np.tanh(affine(layer, x))
    assert np.abs(expected).max() < 0.95
    assert expected.std() > 0.2
    found = mlp([layer], x, final_activation=jnp.tanh)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)


def test_gradients_of_one_layer_match_their_formulas():
    random = np.random.default_rng(123)
    layer, x = random_layer(random, 32, 16), random.random((64, 32), "f")
    y = np.tanh(affine(layer, x))
    assert np.abs(y).max() < 0.95
    adjoint = 2 * y * (1 - y**2)

    def loss(layer, x):
        return jnp.sum(mlp([layer], x, final_activation=jnp.tanh) ** 2)

    found = jax.jit(jax.value_and_grad(loss, (0, 1)))(layer, x)
    expected = np.sum(y**2), (Layer(adjoint.T @ x, adjoint.sum(0)), adjoint @ layer.weight)
    chex.assert_trees_all_close(found, expected, rtol=1e-5, atol=1e-5)


def test_a_deep_network_has_right_derivatives_to_second_order(float64):
    random = np.random.default_rng(0)
    layers = [Layer(random.normal(size=(n, 3)) / 2, random.normal(size=n) / 2) for n in (3, 2)]
    x = np.linspace(-1, 1, 3)
    assert_gradients_match(lambda *a: (mlp(*a), jax.jacfwd(mlp, 1)(*a)), layers, x)


@pytest.mark.parametrize("leading", [(), (3,), (2, 3), (0,)])
def test_features_are_last_under_any_leading_shape(leading):
    random = np.random.default_rng(0)
    first, last = random_layer(random, 3, 4), random_layer(random, 4, 2)
    x = random.normal(size=(*leading, 3))
    found = mlp((first, last), x)
    assert found.shape == (*leading, 2)
    np.testing.assert_allclose(found, affine(last, np.tanh(affine(first, x))), atol=1e-6)


def test_activation_follows_all_but_the_last_layer_and_final_activation_the_last():
    layers = [Layer([[2]], (1,))] * 3
    assert mlp(layers, [1], activation=None).item() == 15
    assert mlp(layers, [1], activation=jnp.square).item() == 723
    assert mlp(layers, [1], activation=jnp.square, final_activation=jnp.negative).item() == -723


def test_integers_are_multiplied_as_floats():
    layer = Layer(np.array([[200]], np.uint8), np.array([0], np.uint8))
    assert mlp([layer], np.array([200], np.uint8)).item() == 40_000


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32, jnp.float64])
def test_dtype_follows_the_arguments(dtype, float64):
    layers = [Layer(np.ones((2, 2), dtype), np.ones(2, dtype))] * 2
    with jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(mlp, layers, np.ones(2, dtype)).dtype == dtype


def test_initial_weights_fill_glorots_range_and_follow_the_key():
    sizes = (100, 100, 100)
    first, second = layers = init_mlp(jax.random.key(0), sizes)
    bound = np.sqrt(6 / 200)
    assert 0.99 * bound < np.abs(first.weight).max() <= bound
    assert np.std(first.weight) == pytest.approx(bound / np.sqrt(3), rel=0.02)
    assert abs(np.corrcoef(np.ravel(first.weight), np.ravel(second.weight))[0, 1]) < 0.05
    assert not np.any(first.bias)
    chex.assert_trees_all_equal(layers, init_mlp(jax.random.PRNGKey(0), np.array(sizes)))
    assert not np.array_equal(first.weight, init_mlp(jax.random.key(1), sizes)[0].weight)


def test_an_ensemble_is_a_vmap():
    keys, x = jax.random.split(jax.random.key(0), 3), np.array([0.3, -0.2])
    stacked = jax.jit(jax.vmap(lambda key: init_mlp(key, (2, 3))))(keys)
    expected = np.asarray(stacked[0].weight) @ x
    np.testing.assert_allclose(jax.vmap(mlp, (0, None))(stacked, x), expected, atol=1e-6)


def test_optax_trains_the_layers_as_they_are():
    x = np.linspace(-2, 2, 64)[:, None]
    optimizer = optax.adam(0.02)

    def step(carry, _):
        layers, state = carry
        loss, gradient = jax.value_and_grad(lambda p: jnp.mean((mlp(p, x) - np.sin(x)) ** 2))(
            layers
        )
        updates, state = optimizer.update(gradient, state)
        return (optax.apply_updates(layers, updates), state), loss

    @jax.jit
    def train(key):
        layers = init_mlp(key, (1, 16, 1))
        return jax.lax.scan(step, (layers, optimizer.init(layers)), length=500)[1]

    losses = np.asarray(train(jax.random.key(0)))
    assert losses[-1] < 1e-3 < 0.05 < losses[0]


LAYER, X = Layer(np.ones((2, 3)), np.ones(2)), np.ones(3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mlp([LAYER], np.ones((3, 5))), ValueError, r"x must .* \(\.\.\., 3\).* \(3, 5\)"),
        (lambda: mlp([LAYER], 1.0), ValueError, r"x must have shape"),
        (lambda: mlp([LAYER], "abc"), TypeError, "x must be numbers"),
        (lambda: mlp([LAYER, LAYER], X), ValueError, r"output of layers\[0\] .* layers\[1\]"),
        (lambda: mlp([], X), ValueError, "layers must hold at least one"),
        (lambda: mlp(LAYER, X), TypeError, r"pass \[layer\]"),
        (lambda: mlp([(X, X)], X), TypeError, r"layers\[0\] must be a Layer"),
        (lambda: mlp([Layer(X, X)], X), ValueError, r"layers\[0\].weight must have shape"),
        (lambda: mlp([Layer(LAYER.weight, X)], X), ValueError, r"bias must have shape \(2,\)"),
        (lambda: mlp([Layer(LAYER.weight, None)], X), TypeError, "bias must be numbers"),
        (lambda: mlp([LAYER], X, activation="relu"), TypeError, "activation must be a function"),
        (lambda: mlp([LAYER], X, final_activation=1), TypeError, "final_activation must be a"),
        (lambda: init_mlp(0, (2, 2)), TypeError, "key must be one jax.random.key"),
        (lambda: init_mlp(jax.random.key(0), 3), TypeError, "sizes must be a sequence"),
        (lambda: init_mlp(jax.random.key(0), [3]), ValueError, "sizes must hold at least"),
        (lambda: init_mlp(jax.random.key(0), [3, 0]), ValueError, r"sizes\[1\] must be at least 1"),
        (
            lambda: init_mlp(jax.random.key(0), [3, 2.0]),
            TypeError,
            r"sizes\[1\] must be an integer",
        ),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
