"""`minimize` and `chamfer`."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special
from scipy.spatial import KDTree

from jaxsim import cloth, optimize
from jaxsim.testing import assert_gradients_match


def minimize(*args, **options):
    return optimize.minimize(*args, **{"progress": False} | options)


def test_steps_are_those_of_plain_gradient_descent():
    result = minimize(lambda x: (x**2, 10 * x), 8.0, optax.sgd(0.25), steps=3, has_aux=True)
    assert result.losses.tolist() == [64, 16, 4]
    assert (result.params, result.aux, result.reason) == (1, 10, "completed")


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adam(optax.cosine_decay_schedule(0.3, 150)),
        optax.lbfgs(),
        optax.polyak_sgd(eps=1e-12),
        optax.multi_transform({0: optax.sgd(0.1), 1: optax.sgd(0.02)}, {"a": 0, "b": 1, "n": 0}),
    ],
    ids=["adam", "line search", "needs the value", "labelled"],
)
def test_any_optimiser_finds_the_minimum_and_integers_pass_through(optimizer):
    def loss(p):
        return jnp.sum((p["a"][p["n"]] - jnp.array([1.0, 2.0])) ** 2) + 5 * (p["b"] + 1) ** 2

    start = {"a": np.zeros(2), "b": 3.0, "n": np.array([1, 0])}
    found = minimize(loss, start, optimizer, steps=150).params
    chex.assert_trees_all_close(
        found, {"a": jnp.array([2.0, 1]), "b": -1.0, "n": start["n"]}, atol=1e-2
    )
    assert found["n"] is start["n"]


def test_a_gradient_that_has_exploded_is_named_once():
    def loss(x):
        ripple = 1e-3 * jnp.sin(1e9 * x)
        return (x - 1) ** 2 + ripple

    with pytest.warns(RuntimeWarning, match='has exploded at step 0.*derivative="smooth"') as said:
        minimize(loss, 0.0, optax.adam(0.1), steps=5)
    assert len(said) == 1


@pytest.mark.parametrize("optimizer", [optax.adam(1e3), optax.sgd(300.0), optax.adam(1e-9)])
def test_a_true_gradient_is_not_called_exploded_for_a_bad_step_size(optimizer):
    assert minimize(lambda x: (x - 1) ** 2, 0.9, optimizer, steps=3).reason == "completed"


def test_positive_leaves_span_scales_and_frozen_ones_ignore_weight_decay():
    def loss(fabric):
        return (
            jnp.log(fabric.stretch / 5e3) ** 2
            + jnp.log(fabric.bending / 1e-7) ** 2
            + fabric.density
        )

    start = cloth.Fabric(0.2, 10.0, 1e-3)
    optimizer = optax.chain(optax.add_decayed_weights(1e-5), optax.sgd(0.3))
    trainable = cloth.Fabric(density=False, stretch=True, bending=True)
    found = minimize(loss, start, optimizer, steps=30, trainable=trainable, positive=True).params
    np.testing.assert_allclose([found.stretch, found.bending], [5e3, 1e-7], rtol=1e-3)
    assert replace(found, stretch=10.0, bending=1e-3) == start


def test_a_prefix_covers_a_whole_subtree():
    start = {"up": (1.0, 1.0), "any": [1.0]}
    result = minimize(
        lambda p: sum(jax.tree.leaves(p)), start, optax.sgd(1.0),
        steps=5, positive={"up": True, "any": False},
    )  # fmt: skip
    assert 0 < result.params["up"][0] == result.params["up"][1] < 1
    assert result.params["any"] == [-4]


def test_each_step_gets_a_fresh_key_and_a_run_repeats():
    def draws():
        def loss(x, key):
            return jax.random.uniform(key) + 0 * x

        return minimize(loss, 1.0, optax.sgd(0.1), steps=5, key=jax.random.key(7)).losses

    assert len(set(draws())) == 5
    np.testing.assert_array_equal(draws(), draws())


@pytest.mark.parametrize(
    ("loss", "rate", "reason", "kept"),
    [
        (lambda x: jnp.where(x > 0.5, x, jnp.nan), 1.0, "non-finite loss", 1.0),
        (lambda x: x + jnp.sqrt(jnp.minimum(x, 1)) * (x < 0.5), 1.0, "non-finite gradient", 1.0),
        (lambda x: 1e30 * x, 1e30, "non-finite update", 3.0),
        (lambda x: x * jnp.nan, 1.0, "non-finite loss", 3.0),
    ],
)
@pytest.mark.parametrize("steps", [3, 10], ids=["at the last step", "midway"])
def test_a_fault_stops_it_with_the_last_good_parameters(loss, rate, reason, kept, steps):
    with pytest.warns(RuntimeWarning, match=reason):
        result = minimize(loss, 3.0, optax.sgd(rate), steps=steps)
    assert (result.reason, result.params) == (reason, kept)
    assert np.isfinite(result.losses).all()


def test_interrupt_keeps_the_progress():
    def press_ctrl_c(x, loss, aux):
        if x < 1.5:
            raise KeyboardInterrupt

    with pytest.warns(RuntimeWarning, match="interrupted"):
        result = minimize(lambda x: x, 3.0, optax.sgd(1.0), steps=9, callback=press_ctrl_c)
    assert (result.reason, result.params, result.losses.tolist()) == ("interrupted", 1, [3, 2, 1])


def test_tolerance_stops_it_once_the_steps_are_small():
    result = minimize(lambda x: x**2, 8.0, optax.sgd(0.25), steps=99, tolerance=0.3)
    assert (result.reason, result.params) == ("converged", 0.5)


def test_solver_diagnostics_in_aux_are_reported():
    def loss(x):
        return x, {"frames": cloth.Diagnostics(finite=x > 1.5, residual=jnp.array([0.01, 0.4]))}

    with pytest.warns(RuntimeWarning) as caught:
        result = minimize(loss, 3.0, optax.sgd(1.0), steps=9, has_aux=True)
    assert (result.reason, result.params) == ("non-finite state", 2)
    assert "residual is 40%" in str(caught[-1].message)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"overflow": True, "contacts_needed": 1200}, "room for 1,200 contacts"),
        ({"inside": np.array([0, 7, 2])}, "7 vertices were inside a collider"),
    ],
)
def test_trouble_with_contact_in_aux_is_reported(flags, message):
    def loss(x):
        return x, cloth.Diagnostics(finite=True, residual=0.0, **flags)

    with pytest.warns(RuntimeWarning, match=message):
        minimize(loss, 3.0, optax.sgd(1.0), steps=1, has_aux=True)


def test_progress_bar_shows_the_loss_only_on_request(capsys):
    minimize(lambda x: x**2, 8.0, optax.sgd(0.25), steps=3)
    assert capsys.readouterr().err == ""
    minimize(lambda x: x**2, 8.0, optax.sgd(0.25), steps=3, progress=True)
    assert "3/3" in (shown := capsys.readouterr().err)
    assert "loss=1" in shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"params": {"a": -1.0}, "positive": True}, r"params\['a'\] is marked positive"),
        ({"params": {"a": np.nan}}, r"params\['a'\] must be finite"),
        ({"params": {"a": 1}}, "no trainable"),
        ({"trainable": False}, "no trainable"),
        ({"trainable": {"b": True}}, "trainable must be one bool"),
        ({"positive": {"a": np.ones(2, bool)}}, "positive must hold one bool"),
        ({"steps": -1}, "steps must be at least 0"),
        ({"optimizer": optax.adam}, r"optax\.adam\(0\.1\)"),
        ({"has_aux": True}, "has_aux is True"),
        ({"loss": lambda p: p["a"] * jnp.ones(2)}, r"shape is \(2,\)"),
    ],
)
def test_bad_arguments_are_named(change, message):
    good = {"loss": lambda p: p["a"], "params": {"a": 1.0}, "optimizer": optax.sgd(1), "steps": 1}
    with pytest.raises((ValueError, TypeError), match=message):
        minimize(**good | change)


class TestChamfer(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_matches_brute_force_far_from_the_origin_and_across_batches(self):
        random = np.random.default_rng(0)
        a, b = (np.float32(random.uniform(100, 101, (n, 3))) for n in (1500, 900))
        squared = np.sum((np.float64(a)[:, None] - b[None]) ** 2, axis=-1)
        expected = squared.min(axis=0).mean() + squared.min(axis=1).mean()
        np.testing.assert_allclose(self.variant(optimize.chamfer)(a, b), expected, rtol=1e-5)


def test_chamfer_derivatives_match_differences_and_vanish_on_equal_clouds(float64):
    a, b = np.random.default_rng(1).normal(size=(2, 20, 3))
    assert_gradients_match(optimize.chamfer, a, b[:13])
    np.testing.assert_array_equal(jax.grad(optimize.chamfer)(a, a), 0)


@pytest.mark.parametrize("shape", [(0, 3), (3,), (4, 2)])
def test_chamfer_refuses_wrong_shapes(shape):
    with pytest.raises(ValueError, match="target"):
        optimize.chamfer(np.ones((4, 3)), np.ones(shape))


def gappy_clouds(sizes, dimensions=3):
    """Two clouds with NaN in about a third of their points, and the masks of the others."""
    random = np.random.default_rng(2)
    masks = [random.random(size) < 0.7 for size in sizes]
    clouds = [np.where(m[:, None], random.normal(size=(len(m), dimensions)), np.nan) for m in masks]
    return clouds, dict(zip(("points_mask", "target_mask"), masks, strict=True))


def huber_side(points, target, delta):
    """One side's loss and its gradients for both clouds, through SciPy's tree."""
    rows, others = (np.flatnonzero(np.isfinite(x[:, 0])) for x in (points, target))
    distance, index = KDTree(target[others]).query(points[rows])
    slope = 2 * np.minimum(1, delta / distance)[:, None] * (points[rows] - target[others[index]])
    gradients = np.zeros_like(points), np.zeros_like(target)
    np.add.at(gradients[0], rows, slope / len(rows))
    np.add.at(gradients[1], others[index], -slope / len(rows))
    return 2 * special.huber(delta, distance).mean(), *gradients


@pytest.mark.parametrize(
    ("sizes", "dimensions", "one_sided"),
    [
        ((60, 40), 3, False),
        pytest.param((3000, 2000), 2, True, marks=pytest.mark.slow),
        pytest.param((3000, 2000), 5, True, marks=pytest.mark.slow),
        pytest.param((50_000, 100), 3, True, marks=pytest.mark.validate),
        pytest.param((100_000, 10_000), 3, False, marks=pytest.mark.slow),
    ],
)
def test_masked_huber_chamfer_and_its_gradient_match_scipy(float64, sizes, dimensions, one_sided):
    (a, b), masks = gappy_clouds(sizes, dimensions)
    delta = np.median(KDTree(b[masks["target_mask"]]).query(a[masks["points_mask"]])[0])
    expected = huber_side(a, b, delta)
    if not one_sided:
        back = huber_side(b, a, delta)
        expected = expected[0] + back[0], expected[1] + back[2], expected[2] + back[1]

    def loss(a, b, masks):
        return optimize.chamfer(a, b, one_sided=one_sided, huber=delta, **masks)

    compiled = jax.jit(jax.value_and_grad(loss, argnums=(0, 1))).lower(a, b, masks).compile()
    chex.assert_trees_all_close(tuple(jax.tree.leaves(compiled(a, b, masks))), expected, atol=1e-12)
    assert compiled.memory_analysis().temp_size_in_bytes < 50e6

    for name, mask in masks.items():
        nothing = compiled(a, b, masks | {name: np.zeros_like(mask)})
        assert not any(np.any(x) for x in jax.tree.leaves(nothing))
    assert np.isnan(compiled(a, b, masks | {"target_mask": np.ones(len(b), bool)})[0])


def test_masked_huber_chamfer_matches_differences_in_both_modes(float64):
    clouds, masks = gappy_clouds((20, 13))

    def loss(a, b, huber):
        a, b = (x + gaps * 0 for x, gaps in zip((a, b), clouds, strict=True))
        return optimize.chamfer(a, b, huber=huber, **masks)

    assert_gradients_match(loss, *map(np.nan_to_num, clouds), 0.8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"points must be finite, but points\[1, 0\] is nan"),
        ({"points_mask": [False, True]}, r"points\[1, 0\] is nan"),
        ({"points_mask": [1, 0]}, "points_mask must hold a bool for each of the 2 points"),
        ({"points_mask": [True, False], "target_mask": [True]}, "target_mask must hold"),
        ({"points_mask": [True, False], "huber": 0.0}, "huber must be positive"),
        ({"points_mask": [True, False], "one_sided": "target"}, "one_sided must be True or False"),
    ],
)
def test_chamfer_names_bad_options(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        optimize.chamfer([[0.0], [np.nan]], np.ones((4, 1)), **options)
