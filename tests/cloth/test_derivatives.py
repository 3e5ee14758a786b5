"""Derivatives against finite differences, and the solver under JAX's other transformations."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import bumpy_sheet, run

from jaxsim import cloth
from jaxsim.cloth import _rollout
from jaxsim.testing import assert_gradients_match

FABRIC = cloth.Fabric(0.2, 20.0, 1e-3, poisson=0.25, damping=4e-3)
SPRINGS = cloth.Springs(0.2, 10.0, bending=1e-3, damping=4e-3)
# The busy scene starts with a vertex under its plane, so that the way out is differentiated too.
pytestmark = pytest.mark.filterwarnings("ignore:The cloth starts inside")


def busy_scene(material, **options):
    """A function and its arguments, where some vertices stick, some slide and some fly."""
    model = cloth.build(bumpy_sheet(), pinned=[0, 3])
    rest, random = np.asarray(model.rest_positions), np.random.default_rng(4)
    plane = cloth.PlaneCollider(
        point=np.array([0.1, -0.012, 0.1]), normal=np.array([0.02, 1.0, -0.03]), friction=0.4
    )
    world = cloth.World(gravity=np.array([1.0, -9.0, 0.5]), colliders=(plane,), drag=0.7)
    state = cloth.State(
        rest + random.normal(0, 1e-3, rest.shape), random.normal(0, 0.05, rest.shape), 0.0
    )
    controls = cloth.Control(
        pin_positions=rest[[0, 3]] + random.normal(0, 2e-3, (4, 2, 3)),
        forces=random.normal(0, 2e-3, (4, 16, 3)),
    )

    def simulate(material, rest, world, state, controls, frame_dt):
        result = run(
            replace(model, rest_positions=rest), material, world, state,
            frames=4, controls=controls, frame_dt=frame_dt, **options,
        )  # fmt: skip
        return result.positions, result.velocities

    return simulate, (material, rest, world, state, controls, 1 / 60)


@pytest.mark.parametrize(
    ("material", "substeps", "iterations"),
    [
        (FABRIC, 16, 1),
        pytest.param(SPRINGS, 6, 2, marks=pytest.mark.slow),
        pytest.param(cloth.Springs(0.2, 10.0), 6, 1, marks=pytest.mark.slow),
    ],
    ids=["fabric", "springs", "at zero bending and damping"],
)
def test_every_derivative_matches_finite_differences(float64, material, substeps, iterations):
    simulate, arguments = busy_scene(material, substeps=substeps, iterations=iterations)
    assert_gradients_match(simulate, *arguments, rtol=1e-4)


def test_friction_matters_in_the_scene_whose_derivatives_are_checked():
    simulate, (material, rest, world, *others) = busy_scene(FABRIC, substeps=16)
    slippery = replace(world, colliders=(replace(world.colliders[0], friction=0.3),))
    one, other = (simulate(material, rest, w, *others)[0] for w in (world, slippery))
    assert np.abs(one - other).max() > 1e-4


def sag(logarithms, model, *, frames=6, substeps=60):
    stretch, bending = jnp.exp(logarithms)
    fabric = cloth.Fabric(0.2, 50 * stretch, 1e-4 * bending)
    result = run(model, fabric, cloth.World(), frames=frames, substeps=substeps)
    return jnp.sum((result.positions - model.rest_positions[None]) ** 2)


@pytest.mark.slow
def test_float32_gradient_with_frame_checkpoints_matches_float64_differences(monkeypatch):
    monkeypatch.setattr(_rollout, "_CHECKPOINT_BYTES", 0)
    gradient = jax.jit(jax.grad(sag))(jnp.zeros(2), cloth.build(bumpy_sheet(6, 6), pinned=[0, 5]))
    with jax.enable_x64():
        model = cloth.build(bumpy_sheet(6, 6), pinned=[0, 5])
        expected = [(sag(step, model) - sag(-step, model)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(gradient, expected, rtol=1e-3)


@pytest.mark.validate
@pytest.mark.parametrize("second", [jax.jacfwd, jax.jacrev], ids=["hessian", "reverse twice"])
def test_second_derivatives_match_differences_of_the_gradient(float64, second):
    model = cloth.build(bumpy_sheet(), pinned=[0, 3])
    gradient = jax.jit(jax.grad(lambda p: sag(p, model, frames=3, substeps=8)))
    expected = [(gradient(step) - gradient(-step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    np.testing.assert_allclose(second(gradient)(jnp.zeros(2)), expected, rtol=1e-4)


@pytest.mark.slow
def test_gradient_memory_grows_far_slower_than_the_substeps():
    model = cloth.build(bumpy_sheet(64, 64), pinned=[0, 63])

    def loss(springs, model):
        world = cloth.World(colliders=(cloth.PlaneCollider(),))
        return run(model, springs, world, frames=60, substeps=20, iterations=2).positions.sum()

    compiled = jax.jit(jax.grad(loss)).lower(SPRINGS, model).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 150e6


def test_vmap_over_every_argument_matches_a_loop():
    simulate, arguments = busy_scene(FABRIC, substeps=16)
    others = jax.tree.map(lambda x: 1.05 * x, arguments)
    batch = jax.tree.map(lambda *xs: jnp.stack(xs), arguments, others)
    looped = jnp.stack([simulate(*one)[0] for one in (arguments, others)])
    np.testing.assert_allclose(jax.vmap(simulate)(*batch)[0], looped, atol=1e-6)


@pytest.mark.slow
def test_vmap_over_models_with_different_pins_and_gradients_inside():
    models = [cloth.build(bumpy_sheet(), pinned=pins) for pins in ([0, 3], [0, 12])]

    def height(stiffness, model):
        springs = cloth.Springs(0.2, stiffness)
        return run(model, springs, cloth.World(), frames=4, substeps=5).positions[-1, :, 1].sum()

    stacked = jax.tree.map(lambda *xs: jnp.stack(xs), *models)
    slopes = jax.jit(jax.vmap(jax.grad(height), (None, 0)))(5.0, stacked)
    expected = [(height(5.1, model) - height(4.9, model)) / 0.2 for model in models]
    np.testing.assert_allclose(slopes, expected, rtol=5e-3)


def test_steps_in_a_scan_match_a_rollout():
    model = cloth.build(bumpy_sheet(), pinned=[0, 3])
    _, (_, _, world, state, controls, _) = busy_scene(FABRIC, substeps=16)
    whole = run(model, FABRIC, world, state, frames=4, substeps=16, controls=controls)

    def frame(state, control):
        return cloth.step(model, FABRIC, world, state, substeps=16, control=control)

    end, diagnostics = jax.lax.scan(frame, jax.tree.map(jnp.float32, state), controls)
    chex.assert_trees_all_close(end, whole.final_state, atol=1e-5)
    chex.assert_trees_all_close(diagnostics, whole.diagnostics, atol=1e-4)


def test_gradient_lowers_for_a_gpu_without_branches_scatters_or_callbacks():
    model = cloth.build(bumpy_sheet(), pinned=[0, 3])
    exported = jax.export.export(jax.jit(jax.grad(sag)), platforms=["cuda"])(jnp.zeros(2), model)
    program = exported.mlir_module()
    assert "stablehlo.gather" in program
    for operation in ("stablehlo.case", "stablehlo.scatter", "stablehlo.dot", "custom_call"):
        assert operation not in program
