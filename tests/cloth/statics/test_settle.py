"""Newton's resting drape, against closed forms, long rollouts and finite differences."""

import time
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scenes import NO_GRAVITY, ball_mesh, bumpy_sheet, run, sheet, vertex_areas

from jaxsim import cloth, devices, geometry, io, optimize, testing

FABRIC, WORLD = cloth.Fabric(0.2, 60.0, 2e-4), cloth.World()
STIFF = cloth.Fabric(0.1, 3500.0, 5e-6, warp=3500.0, weft=1400.0, shear=20.0)
# Its rotation has no effect, so differences of it are only noise. Integers are not differentiated.
BALL = cloth.SphereCollider((0.15, -0.14, 0.1), 0.1, friction=0.0, rotation=(0, 0, 0))


newton = partial(cloth.settle, method="newton")


def settled(model, fabric=FABRIC, world=WORLD, state=None, **options):
    return newton(model, fabric, world, state or cloth.initial_state(model), **options)


def hung(**options):
    return cloth.build(bumpy_sheet(), pinned=[0, 3], thickness=0.004, **options)


@pytest.mark.slow
def test_it_ends_where_a_long_rollout_does_with_its_weight_on_the_pins():
    model = hung()
    rest, report = settled(model)
    motion = run(
        model, replace(FABRIC, damping=0.004), cloth.World(drag=10.0),
        frames=300, substeps=300, report_forces=True,
    )  # fmt: skip
    assert report.converged
    assert not rest.velocities.any()
    np.testing.assert_allclose(rest.positions, motion.positions[-1], atol=5e-5)
    np.testing.assert_allclose(report.pin_forces, motion.diagnostics.pin_forces[-1], atol=2e-4)
    weight = 0.2 * 9.81 * vertex_areas(model.rest_positions, model.faces).sum()
    np.testing.assert_allclose(report.pin_forces.sum(axis=0), (0, -weight, 0), atol=1e-6)


def test_it_leaves_a_balance_that_is_unstable():
    x, _, z = np.asarray(geometry.grid_mesh(4, 4, size=(0.3, 0.3)).vertices).T
    model = replace(hung(), rest_positions=np.c_[x, z, 0 * x])  # standing on its pins
    rest, report = settled(model)
    assert report.converged
    assert rest.positions[12:, 1].max() < -0.29


def test_failure_is_flagged_and_explained():
    model = hung()
    with pytest.warns(UserWarning, match="did not converge in 3 steps.*max_steps"):
        assert not settled(model, max_steps=3)[1].converged
    loose = replace(model, _tables=model._tables._replace(free=jnp.arange(24) < 16))
    with pytest.warns(UserWarning, match="Is it held"):
        assert not settled(loose)[1].converged
    lost = replace(cloth.initial_state(model), positions=np.full((16, 3), np.nan, np.float32))
    with pytest.warns(UserWarning, match="not finite"):
        assert not settled(model, state=lost)[1].finite


def test_what_it_cannot_do_is_refused():
    with pytest.raises(ValueError, match="needs still air"):
        settled(hung(), world=cloth.World(wind=(1.0, 0.0, 0.0)))
    with pytest.raises(ValueError, match="max_steps must be at least 1"):
        settled(hung(), max_steps=0)
    with pytest.raises(ValueError, match=r"too large to settle.*GiB"):
        settled(cloth.build(geometry.grid_mesh(170, 170)))


@pytest.mark.slow
@pytest.mark.parametrize(("grain", "modulus"), [((0, 1, 0), 3500.0), ((1, 0, 0), 1400.0)])
@pytest.mark.validate
def test_a_stiff_weave_on_a_fine_mesh_hangs_by_its_stated_stiffness(grain, modulus):
    mesh = geometry.grid_mesh(5, 61, size=(0.02, 0.3))
    mesh = mesh.with_vertices(np.asarray(mesh.vertices)[:, [0, 2, 1]] * [1, -1, 1])
    rest, report = settled(cloth.build(mesh, pinned=range(5), grain=grain), STIFF)
    sag = np.mean(np.float64(mesh.vertices[-5:, 1]) - np.float64(rest.positions[-5:, 1]))
    delivered = 0.1 * 9.81 * 0.3**2 / (2 * sag)
    print(f"{delivered / modulus - 1:+.2%} in {report.steps} steps")
    np.testing.assert_allclose(delivered, modulus, rtol=0.02)


def drape_of(model, fabric, world):
    """A function of all that a drape depends on, and its arguments."""
    start = settled(model, fabric, world)[0]

    def drape(fabric, world, shape, control):
        cut = replace(model, **{"rest_positions" if model.pattern is None else "pattern": shape})
        rest, report = newton(cut, fabric, world, start, control=control)
        return rest.positions, report.pin_forces

    control = cloth.Control(
        pin_positions=start.positions[model.pinned], forces=jnp.full_like(start.positions, 1e-5)
    )
    shape = model.rest_positions if model.pattern is None else model.pattern
    return drape, fabric, world, shape, control


def errors_of_slopes(drape, *args, step):
    """For each leaf, how far each mode is from a central difference in float64."""
    leaves, structure = jax.tree.flatten(args)
    leaves, random = [np.asarray(x, np.float32) for x in leaves], np.random.default_rng(0)

    def positions(*leaves):
        return drape(*jax.tree.unflatten(structure, leaves))[0]

    value, pull_back = jax.vjp(jax.jit(positions), *leaves)
    errors = []
    for i, leaf in enumerate(leaves):
        if not leaf.any():
            continue
        steps = [0 * x for x in leaves]
        steps[i] = np.float32(abs(leaf).max() * random.uniform(0.5, 1, leaf.shape))
        forward = np.asarray(jax.jvp(jax.jit(positions), leaves, steps)[1], np.float64)
        with jax.enable_x64():
            ends = [
                positions(
                    *(np.float64(x) + h * np.float64(d) for x, d in zip(leaves, steps, strict=True))
                )
                for h in (step, -step)
            ]
        expected = (np.asarray(ends[0]) - np.asarray(ends[1])) / (2 * step)
        if size := np.linalg.norm(expected):
            reverse = np.vdot(pull_back(jnp.asarray(expected, value.dtype))[i], steps[i])
            errors.append((np.linalg.norm(forward - expected) / size, abs(reverse / size**2 - 1)))
    return np.array(errors)


@pytest.mark.slow
def test_float32_derivatives_match_differences_in_both_modes():
    model = hung()

    def drape(fabric, gravity):
        return settled(model, fabric, cloth.World(gravity=gravity))[0].positions, None

    testing.assert_gradients_match(drape, FABRIC, np.array([1.0, -9.0, 2.0], np.float32))


@pytest.mark.validate
@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize(
    "scene",
    [
        lambda: (hung(), cloth.Springs(0.2, 30.0, bending=1e-4), WORLD),
        lambda: (hung(pattern="uv"), replace(FABRIC, weft=20.0, stiffening=50.0), WORLD),
        lambda: (hung(), FABRIC, cloth.World(colliders=(BALL,))),
        lambda: (hung(), FABRIC, cloth.World(colliders=(BALL,), softness=0.003)),
        lambda: (hung(), FABRIC, cloth.World(colliders=(cloth.PlaneCollider(point=(0, -0.2, 0)),))),
    ],
    ids=["springs", "pattern", "ball", "soft ball", "floor"],
)
def test_derivatives_reach_everything_that_shapes_the_drape(scene):
    testing.assert_gradients_match(*drape_of(*scene()), rtol=1e-3)


@pytest.mark.validate
@pytest.mark.parametrize(
    "colliders", [(), (replace(BALL, center=(0.04, -0.05, 0.03), radius=0.03),)]
)
def test_a_stiff_weave_has_right_derivatives_in_float32(colliders):
    model = cloth.build(geometry.grid_mesh(21, 21, size=(0.1, 0.1)), pinned=[0, 20])
    world = cloth.World(colliders=colliders)
    start = settled(model, STIFF, world)[0]

    def drape(fabric, rest, centres):
        moved = tuple(replace(x, center=c) for x, c in zip(colliders, centres, strict=True))
        begin = jax.tree.map(lambda x: jnp.asarray(x, rest.dtype), start)
        cut = replace(model, rest_positions=rest)
        return newton(cut, fabric, cloth.World(colliders=moved), begin)[0].positions, None

    centres = [np.array(x.center) for x in colliders]
    errors = errors_of_slopes(drape, STIFF, model.rest_positions, centres, step=1e-7)
    print(f"worst errors, forward and reverse: {errors.max(axis=0)}")
    assert len(errors) >= 6
    assert errors.max() < 0.01


@pytest.mark.validate
def test_second_derivatives_and_batches_work_in_float32():
    model = cloth.build(geometry.grid_mesh(2, 5, size=(0.05, 0.2)), pinned=[0, 1])
    along = cloth.World(gravity=(0.0, 0.0, 9.81))

    def sag(stretch):
        fabric = cloth.Fabric(0.2, stretch, 0.0, poisson=0.0)
        return settled(model, fabric, along)[0].positions[-2:, 2].mean() - 0.2

    stretches, load = jnp.array([300.0, 500.0, 800.0]), 0.2 * 9.81 * 0.2**2 / 2
    np.testing.assert_allclose(jax.vmap(sag)(stretches), load / stretches, rtol=0.01)
    slopes = devices.parallel_map(jax.grad(sag), stretches)
    np.testing.assert_allclose(slopes, -load / stretches**2, rtol=0.01)
    np.testing.assert_allclose(jax.hessian(sag)(300.0), 2 * load / 300**3, rtol=0.01)


@pytest.mark.validate
def test_the_derivative_does_not_depend_on_the_way_there():
    model = hung()

    @jax.jit
    def slope(start):
        def height(fabric):
            rest, report = settled(model, fabric, state=start)
            return rest.positions[:, 1].mean(), report.steps

        return jax.grad(height, has_aux=True)(FABRIC)

    (far, many), (near, few) = slope(cloth.initial_state(model)), slope(settled(model)[0])
    assert few < many / 2
    np.testing.assert_allclose(jax.tree.leaves(far), jax.tree.leaves(near), rtol=1e-4)


@pytest.mark.validate
def test_minimize_stops_and_says_why_when_a_drape_does_not_converge():
    def height(fabric):
        rest, report = settled(hung_model, fabric, max_steps=2)
        return rest.positions[:, 1].mean(), report

    hung_model = hung()
    with pytest.warns(RuntimeWarning) as caught:
        result = optimize.minimize(
            height, FABRIC, optax.sgd(0.1), steps=2, has_aux=True, progress=False
        )
    assert result.reason == "non-finite gradient"
    assert "settle did not converge" in str(caught[-1].message)


def sphere_distances(points):
    return np.linalg.norm(points, axis=1) - 0.1


def box_distances(points):
    return np.linalg.norm(np.maximum(abs(points) - (0.1, 0.001, 0.1), 0), axis=1)


SOLIDS = {
    "sphere": lambda: (cloth.SphereCollider((0, 0, 0), 0.1), sphere_distances, 1e-6),
    "thin box": lambda: (cloth.BoxCollider((0, 0, 0), (0.2, 0.002, 0.2)), box_distances, 1e-6),
    "mesh": lambda: (cloth.MeshCollider(ball_mesh(0.1, 3)), sphere_distances, 5e-4),
    "grid": lambda: (cloth.sdf_from_mesh(ball_mesh(0.1, 3), resolution=32), sphere_distances, 8e-4),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(x, marks=pytest.mark.slow if x == "sphere" else pytest.mark.validate)
        for x in SOLIDS
    ],
)
def test_cloth_lies_on_a_collider_at_its_thickness(name):
    collider, distances, tolerance = SOLIDS[name]()
    # Held by two corners alone, it could slide off a ball sideways.
    model = cloth.build(sheet(12, 0.3, at=(0, 0.12, 0)), pinned=np.arange(12), thickness=0.004)
    rest, report = settled(model, world=cloth.World(colliders=(collider,)))
    assert report.converged
    gaps = distances(np.asarray(rest.positions, np.float64))
    np.testing.assert_allclose(gaps.min(), 0.004, atol=tolerance)
    assert -report.pin_forces[:, 1].sum() < 0.7 * 0.2 * 9.81 * 0.3**2


@pytest.mark.validate
def test_a_loose_sheet_rests_in_a_meshs_groove_and_is_warned_of_starting_inside_a_floor():
    points = [(x, abs(x) / 2, z) for z in (-1, 1) for x in (-1, 0, 1)]
    groove = geometry.triangle_mesh(points, [[0, 3, 1], [1, 3, 4], [1, 4, 2], [2, 4, 5]])
    model = cloth.build(sheet(5, 0.2, at=(0.01, 0.1, 0)), thickness=0.004)
    world = cloth.World(colliders=(cloth.MeshCollider(groove),))
    rest, report = settled(model, replace(FABRIC, bending=1e-6), world)
    assert report.converged
    x, y, _ = np.asarray(rest.positions).T
    np.testing.assert_allclose(y, abs(x) / 2 + 0.004 * 1.25**0.5, atol=1e-5)
    with pytest.warns(UserWarning, match="starts inside a collider, at 25"):
        rest, _ = settled(
            model, world=cloth.World(colliders=(cloth.PlaneCollider(point=(0, 1, 0)),))
        )
    np.testing.assert_allclose(rest.positions[:, 1], 1, atol=1e-6)


@pytest.mark.slow
def test_a_gripper_stretches_a_strip_and_feels_its_stiffness():
    model = cloth.build(geometry.grid_mesh(9, 2, size=(0.2, 0.02)), pinned=[0, 9])
    fabric, state = cloth.Fabric(0.2, 100.0, 0.0, poisson=0.0), None
    for x in 0.2, 0.3:
        control = cloth.Control(grasps=cloth.Grasp((x, 0, 0.01), (0, 0, 0), 0.015, True))
        state, report = settled(model, fabric, NO_GRAVITY, state, control=control)
    force = 0.02 * 100 * 1.5 * (1.5**2 - 1) / 2
    np.testing.assert_allclose(report.grasp_forces, [(-force, 0, 0)], atol=1e-5)
    np.testing.assert_allclose(report.pin_forces.sum(axis=0), (force, 0, 0), atol=1e-5)
    np.testing.assert_allclose(cloth.strain(model, state).warp, 0.5, atol=1e-5)


@pytest.mark.validate
def test_cloth_that_ends_through_itself_has_not_converged():
    level, upright = (
        sheet(3, 0.2),
        sheet(3, 0.2, at=(0.03, 0.02, 0.04), rotation=geometry.rotate((1, 0, 0), 1.0)),
    )
    both = geometry.triangle_mesh(
        np.r_[level.vertices, upright.vertices], np.r_[level.faces, upright.faces + 9]
    )
    with pytest.warns(UserWarning, match="crossings"):
        assert not settled(cloth.build(both, self_collision=True), world=NO_GRAVITY)[1].converged


@pytest.mark.validate
def test_a_real_garment_settles_with_its_weight_on_the_pins(samples):
    mesh = io.load_mesh(next(samples.rglob("*shirt*.obj")))
    points = np.asarray(mesh.vertices) * 0.7 / np.ptp(mesh.vertices, axis=0).max()
    pins = np.flatnonzero(points[:, 1] >= np.quantile(points[:, 1], 0.975))
    model, began = cloth.build(mesh.with_vertices(points), pinned=pins), time.perf_counter()
    report = settled(model, cloth.FABRICS["cotton"])[1]
    print(f"{report.steps} steps, in {time.perf_counter() - began:.0f} s with compilation")
    assert report.converged
    weight = 0.18 * 9.81 * vertex_areas(points, model.faces).sum()
    np.testing.assert_allclose(report.pin_forces[:, 1].sum(), -weight, rtol=1e-5)
