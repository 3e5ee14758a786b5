"""The explicit solver, against closed forms and XPBD."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import bumpy_sheet, curtain, joined, run, sheet

from jaxsim import cloth, geometry

STIFF = cloth.Fabric(0.2, 1000.0, 1e-5, poisson=0.0)
FABRIC = cloth.Fabric(0.2, 20.0, 1e-4, poisson=0.25, damping=1e-3)
WEAVE = replace(FABRIC, weft=10.0, shear=3.0, stiffening=30.0, damping=np.linspace(0, 1e-3, 18))
SPRINGS = cloth.Springs(0.2, 10.0, bending=1e-4, damping=1e-3)
MATERIALS = {"fabric": FABRIC, "weave": WEAVE, "springs": SPRINGS}
SLOW, LONG = pytest.mark.slow, pytest.mark.validate
EACH_MATERIAL = pytest.mark.parametrize(
    "name", [pytest.param(x, marks=SLOW if x == "weave" else LONG) for x in MATERIALS]
)


def explicit(*args, **options):
    return run(*args, solver="explicit", **options)


def test_a_curtain_has_its_true_stretch_and_weight_and_reports_too_few_substeps():
    model = curtain()
    substeps = cloth.suggest_substeps(model, STIFF, solver="explicit")
    assert substeps < 0.7 * cloth.suggest_substeps(model, STIFF)

    def hang(frame_dt):
        options = {"substeps": substeps, "frame_dt": frame_dt, "report_forces": True}
        motion = explicit(model, STIFF, cloth.World(drag=100.0), frames=30, **options)
        stretch = (model.rest_positions - motion.positions[-1])[-12:, 1].mean()
        return stretch / (0.2 * 9.81 / 2000), jax.tree.map(lambda x: x[-1], motion.diagnostics)

    stretch, report = hang(1 / 60)
    np.testing.assert_allclose(stretch, 1, rtol=0.02)
    np.testing.assert_allclose(report.pin_forces.sum(axis=0)[1], -0.2 * 9.81, rtol=1e-3)
    assert report.residual < 0.02
    with pytest.warns(UserWarning, match="softer than its material"):
        stretch, report = hang(3 / 60)
    assert stretch > 1.5
    np.testing.assert_allclose(report.residual, 1 - 1 / stretch, atol=0.03)


@SLOW
def test_an_undamped_swing_gains_no_energy_and_keeps_most():
    model = cloth.build(bumpy_sheet(8, 8), pinned=[0, 7])
    fabric, world = replace(STIFF, poisson=0.3, bending=1e-3), cloth.World()
    substeps = cloth.suggest_substeps(model, fabric, solver="explicit")
    motion = explicit(model, fabric, world, frames=300, substeps=substeps)
    states = cloth.State(motion.positions, motion.velocities, motion.times)
    energies = jax.vmap(lambda state: cloth.energies(model, fabric, world, state))(states)
    gained = (energies.total - energies.total[0]) / energies.kinetic.max()
    assert gained.max() < 0.02
    assert gained[:20].min() > -0.1


@EACH_MATERIAL
def test_both_solvers_converge_to_one_motion_with_wind_ground_and_a_gripper(name):
    model = cloth.build(bumpy_sheet(), pinned=[0])
    ground = cloth.PlaneCollider(point=(0.0, -0.05, 0.0))
    world = cloth.World(colliders=(ground,), drag=2.0, wind=(1.0, 0.0, 0.5))
    path = np.asarray(model.rest_positions[3]) + np.outer(np.arange(10) / 300, [0, 1, 0])
    control = cloth.Control(grasps=[cloth.Grasp(path, (0, 0, 0), 0.02, True)])
    options = {"frames": 10, "substeps": 601, "controls": control, "report_forces": True}
    ours, theirs = (f(model, MATERIALS[name], world, **options) for f in (explicit, run))
    assert theirs.positions[-1, :, 1].min() < -0.049
    np.testing.assert_allclose(ours.positions, theirs.positions, atol=2e-4)
    for field in ("pin_forces", "grasp_forces"):
        found, expected = (getattr(x.diagnostics, field) for x in (ours, theirs))
        np.testing.assert_allclose(found, expected, atol=0.03 * np.abs(expected).max())


@EACH_MATERIAL
def test_a_violent_shake_with_far_too_few_substeps_stays_bounded(name):
    model = cloth.build(bumpy_sheet(), pinned=[0, 3])
    shaken = (
        np.random.default_rng(0).normal(0, 0.1, (120, 2, 3)) * (np.arange(120) < 30)[:, None, None]
    )
    control = cloth.Control(pin_positions=np.asarray(model.rest_positions)[[0, 3]] + shaken)

    def shake(factor):
        material = MATERIALS[name]
        material = replace(material, density=0.2 / factor[0], damping=material.damping * factor[1])
        return explicit(model, material, cloth.World(), frames=120, substeps=10, controls=control)

    motion = jax.vmap(shake)(jnp.array([[1, 0], [1, 1], [1e2, 0], [1e4, 0], [1e4, 1.0]]))
    assert np.abs(motion.positions).max() < 5
    assert np.abs(motion.velocities[:, -1]).max() < np.abs(motion.velocities[:, :30]).max()


@LONG
def test_steps_make_a_rollout_and_layers_stay_apart():
    lower, turn = sheet(6, 0.3), geometry.rotate((0, 1, 0), 0.4)
    upper = sheet(6, 0.2, at=(0, 0.03, 0), rotation=turn)
    model = cloth.build(joined(lower, upper), self_collision=True)
    world, state = cloth.World(colliders=(cloth.PlaneCollider(),)), cloth.initial_state(model)
    options = {"solver": "explicit"}
    options["substeps"] = cloth.suggest_substeps(model, STIFF, **options)
    motion = run(model, STIFF, world, frames=20, **options)
    for _ in range(3):
        state, _ = cloth.step(model, STIFF, world, state, **options)
    chex.assert_trees_all_close(state.positions, motion.positions[2], atol=1e-6)
    np.testing.assert_allclose(motion.positions[-1, 36:, 1], model.thickness, rtol=0.1)


@SLOW
def test_the_suggestion_grows_with_bending_and_hardly_with_damping():
    plain, damped, rigid = (
        cloth.suggest_substeps(curtain(), replace(STIFF, **change), solver="explicit")
        for change in ({}, {"damping": 0.1}, {"bending": 0.1})
    )
    assert plain < damped <= 1.5 * plain
    assert rigid > 2 * plain


@pytest.mark.parametrize("solver", ["Explicit", None, np.zeros(2)])
def test_an_unknown_solver_is_refused(solver):
    model = curtain()
    with pytest.raises(ValueError, match='solver must be "xpbd", "explicit", "global" or'):
        run(model, STIFF, cloth.World(), frames=1, substeps=1, solver=solver)
    with pytest.raises(ValueError, match='solver must be "xpbd", "explicit", "global" or'):
        cloth.suggest_substeps(model, STIFF, solver=solver)
