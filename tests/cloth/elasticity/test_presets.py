"""The presets behave as fabric, at a user's sizes and with every default."""

from dataclasses import replace

import fabric_scenes
import jax
import numpy as np
import pytest
from scenes import bumpy_sheet, run

from jaxsim import cloth, geometry

COTTON = cloth.FABRICS["cotton"]
SLOW, LONG = pytest.mark.slow, pytest.mark.validate


@LONG
@pytest.mark.parametrize("solver", ["auto", "xpbd"])
@pytest.mark.parametrize("preset", ["cotton", "jersey"])
def test_a_dropped_shirt_lies_flat_and_keeps_its_area(samples, preset, solver):
    model = fabric_scenes.shirt_over_table()
    lying = fabric_scenes.dropped(model, cloth.FABRICS[preset], solver).positions
    assert lying[:, 1].mean() < 0.01
    areas = [fabric_scenes.area(model, x) for x in (lying, model.rest_positions)]
    np.testing.assert_allclose(*areas, rtol=0.03)
    assert cloth.count_crossings(model, lying) == 0


def drape_coefficient(edge, fabric):
    model = fabric_scenes.specimen(edge)
    return fabric_scenes.drape_coefficient(model, fabric_scenes.draped(model, fabric, "auto"))


@LONG
def test_cusicks_drape_does_not_depend_on_the_mesh():
    assert np.ptp([drape_coefficient(edge, COTTON) for edge in (0.015, 0.0075, 0.005)]) < 0.06


@LONG
def test_cusicks_drape_rises_with_bending():
    found = [drape_coefficient(0.015, replace(COTTON, bending=x)) for x in (3e-6, 1e-5, 3e-5)]
    assert np.diff(found).min() > 0.08


@LONG
@pytest.mark.parametrize(("shear", "damping"), [(40.0, 5e-3), (300.0, 2e-2)])
def test_a_finely_meshed_drape_comes_to_rest(shear, damping):
    """Its hinges, which take long steps, can resonate with the springs of the dashpots."""
    model, world = fabric_scenes.specimen(0.0075), cloth.World(drag=8.0)
    fabric = replace(COTTON, shear=shear, damping=damping)
    motion = run(model, fabric, world, frames=90, solver="auto")
    assert np.abs(np.diff(motion.velocities[-20:], 2, axis=0)).max() < 0.01


def test_their_damping_adds_at_most_half_to_the_explicit_substeps():
    model = cloth.build(geometry.grid_mesh(24, 24, size=(0.5, 0.5)))
    for fabric in cloth.FABRICS.values():
        damped, plain = (
            cloth.suggest_substeps(model, x, solver="explicit")
            for x in (fabric, replace(fabric, damping=0.0))
        )
        assert damped <= 1.5 * plain


@pytest.mark.parametrize("solver", ["xpbd", pytest.param("auto", marks=LONG)])
def test_substeps_default_to_the_suggestion_even_under_jit(solver):
    model, options = cloth.build(bumpy_sheet(), pinned=[0, 3]), {"solver": solver}
    substeps, start = cloth.suggest_substeps(model, COTTON, **options), cloth.initial_state(model)
    expected = cloth.step(model, COTTON, cloth.World(), start, substeps=substeps, **options)[0]
    found = jax.jit(lambda state: cloth.step(model, COTTON, cloth.World(), state, **options))(start)
    np.testing.assert_allclose(found[0].positions, expected.positions, atol=1e-7)


def test_substeps_must_be_given_for_a_traced_or_an_absurd_material():
    model = cloth.build(bumpy_sheet())
    with pytest.raises(TypeError, match=r"material is traced.*suggest_substeps"):
        jax.jit(lambda fabric: run(model, fabric, cloth.World(), frames=1))(COTTON)
    with pytest.raises(ValueError, match=r"substeps a frame.*metres"):
        run(model, replace(COTTON, stretch=1e13), cloth.World(), frames=1)
