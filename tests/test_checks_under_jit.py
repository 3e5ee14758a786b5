"""A cut loop, soft cloth and a full contact buffer reach the user, however they are transformed."""

import warnings
from contextlib import contextmanager
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType, PartitionSpec

from jaxsim import cloth, geometry, io, lanes, montecarlo


@contextmanager
def heard():
    messages = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        yield messages
        jax.effects_barrier()
    assert {each.filename for each in caught} <= {__file__}
    messages += [str(each.message) for each in caught]


def series(x, **options):
    """1 / (1 − x), if 64 terms are enough."""
    return lanes.while_loop(
        lambda s, x: s[1] > 1e-7, lambda s, x: (s[0] + s[1], s[1] * x), (0.0, 1.0), x,
        max_steps=64, batched=False, **options,
    ).state[0]  # fmt: skip


def sharded(fn):
    mesh, spec = jax.make_mesh((2,), ("i",), axis_types=(AxisType.Auto,)), PartitionSpec("i")
    return jax.shard_map(jax.vmap(fn), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)


TRANSFORMED = {
    "plain": lambda fn: lambda x: fn(x[1]),
    "grad": lambda fn: lambda x: jax.grad(fn)(x[1]),
    "vmap": jax.vmap,
    "jit of vmap of vmap": lambda fn: jax.jit(lambda x: jax.vmap(jax.vmap(fn))(jnp.stack([x, x]))),
    "jit of vmap of grad": lambda fn: jax.jit(jax.vmap(jax.grad(fn))),
    "jit of grad of scan": lambda fn: jax.jit(jax.grad(lambda x: jax.lax.map(fn, x).sum())),
    "shard_map": lambda fn: jax.jit(sharded(fn)),
}


@pytest.mark.parametrize("name", TRANSFORMED)
def test_a_loop_that_is_cut_short_warns_once_and_no_other_does(name):
    run = TRANSFORMED[name](series)
    for x, count in (0.99, 1), (0.5, 0), (0.99, 1):
        with heard() as messages:
            jax.block_until_ready(run(jnp.array([0.5, x])))
        assert len(messages) == count
        assert all("cut short at max_steps=64" in message for message in messages)


def test_a_loop_within_an_integrand_warns_and_keeps_its_gradient():
    def total(a):
        return montecarlo.integrate(lambda x: series(a * x), 0, 1, key=jax.random.key(0)).value

    slope = jax.jit(jax.value_and_grad(total))
    with heard() as messages:
        assert slope(0.5)[1] == pytest.approx(4 - 4 * np.log(2), rel=1e-4)
    assert not messages
    with heard() as messages:
        jax.block_until_ready(slope(0.99))
    assert messages


def test_a_lane_that_does_not_take_the_branch_is_not_warned_of():
    with heard() as messages:
        x = jnp.array([0.5, 0.99])
        jax.block_until_ready(lanes.cond(x < 0.9, series, jnp.sin, x))
    assert not messages


SHEET = geometry.grid_mesh(6, 6, size=(0.5, 0.5))
HUNG = cloth.build(SHEET.transformed(geometry.rotate((1, 0, 0), np.pi / 2)), pinned=np.arange(6))


def hang(stretch, **options):
    fabric = replace(cloth.FABRICS["denim"], stretch=stretch, shear=None)
    start = cloth.initial_state(HUNG)
    return cloth.rollout(HUNG, fabric, cloth.World(), start, frames=5, substeps=10, **options)


@pytest.mark.parametrize("transform", [lambda fn: fn, jax.jit], ids=["plain", "jit"])
def test_cloth_that_is_far_softer_than_its_material_warns(transform):
    run = transform(hang)
    with heard() as messages:
        report = jax.block_until_ready(run(3000.0)).diagnostics
    assert messages == report.problems()
    assert "softer than its material" in messages[0]
    with heard() as messages:
        report = jax.block_until_ready(run(10.0)).diagnostics
    assert messages == report.problems() == []
    assert len(report.problems(tolerance=0.0)) == 1


@pytest.mark.validate
@pytest.mark.parametrize("solver", ["xpbd", "auto"])
def test_a_shirt_that_lands_at_the_default_substeps_gets_no_warning(samples, solver):
    shirt = io.load_mesh(samples / "cloth" / "tshirt1000-tri.obj")
    vertices = np.asarray(shirt.vertices)
    vertices = 0.7 * (vertices - vertices.min(axis=0)) / np.ptp(vertices, axis=0).max()
    model = cloth.build(shirt.with_vertices(vertices), self_collision=True)
    table = cloth.World(colliders=(cloth.PlaneCollider(point=(0, -0.2, 0)),))
    with heard() as messages:
        motion = cloth.rollout(
            model, cloth.FABRICS["cotton"], table, cloth.initial_state(model),
            frames=50, solver=solver,
        )  # fmt: skip
    print(f"largest residual: {motion.diagnostics.residual.max():.2f}")
    assert messages == motion.diagnostics.problems() == []


@pytest.mark.slow
def test_a_full_contact_buffer_warns_under_jit():
    vertices, faces = np.asarray(SHEET.vertices), np.asarray(SHEET.faces)
    upper = vertices + np.array([0.01, 0.02, 0.01])
    mesh = geometry.triangle_mesh(np.vstack([vertices, upper]), np.vstack([faces, faces + 36]))
    model = cloth.build(mesh, pinned=np.arange(36), self_collision=True, max_contacts=8)
    step = jax.jit(lambda state: cloth.step(model, cloth.FABRICS["jersey"], cloth.World(), state))
    with heard() as messages:
        report = jax.block_until_ready(step(cloth.initial_state(model)))[1]
    assert messages == report.problems()
    assert f"needed room for {int(report.contacts_needed):,} contacts" in messages[0]


@pytest.mark.parametrize("fn", [series, hang])
def test_the_check_is_one_call_to_the_host_and_can_be_turned_off(fn):
    def callbacks(**options):
        text = jax.jit(jax.vmap(lambda x: fn(x, **options))).lower(jnp.ones(3)).as_text()
        return sum("custom_call" in line and "callback" in line for line in text.splitlines())

    assert (callbacks(), callbacks(check=False)) == (1, 0)


def test_an_exported_program_goes_without_the_check():
    assert jax.export.export(jax.jit(series))(0.5).call(0.5) == pytest.approx(2)


def test_problems_are_not_for_tracers():
    with pytest.raises(TypeError, match="has_aux"):
        jax.eval_shape(lambda x: cloth.Diagnostics(True, x).problems(), 0.0)
