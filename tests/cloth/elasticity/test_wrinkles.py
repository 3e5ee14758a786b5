"""Wrinkles below the mesh's scale, against tension field theory and Euler's load."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import NO_GRAVITY, bumpy_sheet, run
from scipy.optimize import minimize

from jaxsim import cloth, geometry
from jaxsim.testing import assert_gradients_match

SIDE, SIZE = 5, 0.2
COTTON = cloth.FABRICS["cotton"]
SOLVERS = ("xpbd", "explicit", "global")
SLOW, LONG = pytest.mark.slow, pytest.mark.validate


def square(**options):
    return cloth.build(geometry.grid_mesh(SIDE, SIDE, size=(SIZE, SIZE)), **options)


@jax.jit
def energy_density(model, fabric, green):
    """Of the square at a uniform Green strain `(uu, vv, 2 uv)`, in J/m²."""
    metric = jnp.eye(2) + jnp.array([[2 * green[0], green[2]], [green[2], 2 * green[1]]])
    state = cloth.initial_state(model)
    moved = state.positions.at[:, ::2].set(state.positions[:, ::2] @ jnp.linalg.cholesky(metric))
    found = cloth.energies(model, fabric, NO_GRAVITY, replace(state, positions=moved))
    return found.stretch / SIZE**2


@pytest.mark.parametrize(("weft", "shear"), [(None, None), (300.0, 20.0)])
def test_limp_cloth_stores_the_least_that_any_wrinkling_leaves(float64, weft, shear):
    fabric = cloth.Fabric(1e-9, 800.0, 0.0, poisson=0.3, weft=weft, shear=shear)
    warp, weft, shear = 800.0, weft or 800.0, shear or 800 / 2.6

    def wrinkled(factor, green):
        """Wrinkles take up any strain `L Lᵀ` that is positive semidefinite."""
        a, b, c = factor
        u, v, s = green + np.array([a * a, b * b + c * c, 2 * a * b])
        coupled = warp * u * u + 0.6 * np.sqrt(warp * weft) * u * v + weft * v * v
        return coupled / (2 * 0.91) + shear * s * s / 2

    model, kinds = square(), set()
    for green in np.random.default_rng(0).normal(0, 0.01, (40, 3)):
        tried = (minimize(wrinkled, x, (green,), tol=1e-12) for x in ([0.1] * 3, [0.1, -0.1, 0.1]))
        expected, flat = min(x.fun for x in tried), wrinkled(np.zeros(3), green)
        found = energy_density(model, fabric, green)
        np.testing.assert_allclose(found, expected, atol=3e-3 * flat)
        paper = energy_density(model, replace(fabric, wrinkles=False), green)
        np.testing.assert_allclose(paper, flat, rtol=1e-5)
        kinds.add("slack" if expected < 1e-6 * flat else "taut" if expected > 0.999 * flat else "")
    assert len(kinds) == 3


@pytest.mark.parametrize(("bending", "loads"), [(1e-5, 1), (3e-5, 1), (1e-2, 6)])
def test_a_squeezed_patch_bears_eulers_load_or_six_if_the_mesh_draws_its_folds(
    float64, bending, loads
):
    fabric = replace(COTTON, stretch=1e8 * bending, shear=None, bending=bending)
    euler = np.pi**2 * bending / (SIZE / (SIDE - 1)) ** 2
    stress = jax.grad(energy_density, 2)(square(), fabric, jnp.array([-3e-3, 0.0, 0.0]))
    np.testing.assert_allclose(-stress[0], loads * euler, rtol=0.2)


@pytest.mark.parametrize("fabric", [COTTON, replace(COTTON, shear=None)], ids=["weave", "plain"])
@pytest.mark.parametrize("green", [(-0.02, 0.01, 0.03), (-0.1, -0.05, 0.02), (0.01, 0.01, 0.0)])
def test_the_energy_has_the_derivatives_of_its_differences(float64, fabric, green):
    model = square()
    assert_gradients_match(lambda *x: energy_density(model, *x), fabric, np.array(green))


@pytest.mark.parametrize(
    "solver",
    [pytest.param(x, marks=SLOW if x == "xpbd" else LONG) for x in (*SOLVERS, "settle")],
)
def test_every_solver_gives_way_to_a_squeeze_as_the_energy_says(solver):
    x, z = np.asarray(square().rest_positions)[:, ::2].T / SIZE
    model = square(pinned=np.flatnonzero(np.minimum(x * (1 - x), z * (1 - z)) < 1e-3))
    start, world = cloth.initial_state(model), cloth.World(drag=15.0)
    state = replace(start, positions=start.positions * np.float32([[0.9, 1, 1]]))
    if solver == "settle":
        rest, report = cloth.settle(model, COTTON, world, state)
        forces = report.pin_forces
    else:
        substeps = cloth.suggest_substeps(model, COTTON, tolerance=0.002, solver=solver)
        options = {"frames": 240, "substeps": substeps, "solver": solver, "report_forces": True}
        motion = run(model, COTTON, world, state, **options)
        rest, forces = motion.final_state, motion.diagnostics.pin_forces[-1]

    def energy(positions, fabric):
        return cloth.energies(model, fabric, world, replace(rest, positions=positions)).total

    expected = -jax.grad(energy)(rest.positions, COTTON)
    found = jnp.zeros_like(expected).at[model.pinned].set(forces)
    np.testing.assert_allclose(found, expected, atol=0.03 * np.abs(expected).max())
    locked = jax.grad(energy)(rest.positions, replace(COTTON, wrinkles=False))
    assert np.abs(found).max() < 0.1 * np.abs(locked).max()


def test_a_mesh_without_uvs_is_cut_square_to_its_border_however_it_is_turned():
    grid = geometry.grid_mesh(6, 4, size=(0.3, 0.2))
    moved = np.asarray(grid.vertices) + np.random.default_rng(0).normal(0, 2e-3, (24, 3))

    def stored(mesh, turn):
        model = cloth.build(mesh.transformed(turn))
        state = replace(cloth.initial_state(model), positions=moved)
        return cloth.energies(model, COTTON, NO_GRAVITY, state).stretch

    bare, turn = geometry.triangle_mesh(grid.vertices, grid.faces), geometry.rotate((1, 2, 3), 0.7)
    np.testing.assert_allclose(stored(bare, turn), stored(grid, np.eye(4)), rtol=1e-3)


def test_wrinkles_is_no_leaf_and_must_be_a_bool():
    paper = jax.tree.map(lambda x: 2 * x, replace(COTTON, wrinkles=False))
    assert (paper.wrinkles, paper.stretch) == (False, 1600)
    with pytest.raises(TypeError, match=r"material\.wrinkles must be True or False"):
        cloth.suggest_substeps(cloth.build(bumpy_sheet()), replace(COTTON, wrinkles=0.5))
