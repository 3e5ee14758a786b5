"""Wrong arguments for colliders, wind, grippers and self-collision are named."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import bumpy_sheet, run, sheet

from jaxsim import cloth, geometry

ZERO, SPRINGS = (0.0, 0.0, 0.0), cloth.Springs(0.2, 20.0)
BALL, GRASP = cloth.SphereCollider(ZERO, 0.1), cloth.Grasp(ZERO, ZERO, 0.1, True)
GRID = cloth.SdfCollider(np.ones((2, 2, 2)), ZERO, (1, 1, 1))


def with_collider(collider):
    return {"world": cloth.World(colliders=(collider,))}


def with_control(**fields):
    return {"controls": cloth.Control(**fields)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (with_collider(geometry.Sphere(np.eye(4))), "must be a collider, such as a PlaneCollider"),
        (with_collider(replace(BALL, radius=0)), r"colliders\[0\]\.radius must be positive"),
        (with_collider(replace(BALL, center=(0, 0))), r"center must have shape \(3,\)"),
        (with_collider(replace(BALL, thickness=-1)), "thickness must be non-negative"),
        (with_collider(replace(BALL, rotation=np.eye(4))), "the axis times the angle"),
        (with_collider(cloth.BoxCollider(ZERO, (1, -1, 1))), r"size\[1\] is -1"),
        (with_collider(cloth.CapsuleCollider(ZERO, 1, -1)), "length must be non-negative"),
        (with_collider(replace(GRID, values=np.ones((4, 4)))), r"shape \(nx, ny, nz\)"),
        (with_collider(replace(GRID, upper=(1, 0, 1))), "upper must be above"),
        (with_collider(cloth.MeshCollider("body.obj")), "mesh must be a Mesh, but it is a str"),
        ({"world": cloth.World(wind=3.0)}, r"world\.wind must have shape \(3,\)"),
        ({"world": cloth.World(wind=cloth.Wind(ZERO, drag=-1))}, "wind.drag must be non-negative"),
        ({"world": cloth.World(wind=lambda x, t: t)}, r"wind's result must have shape \(3,\)"),
        ({"world": cloth.World(softness=-1)}, "softness must be non-negative"),
        ({"world": cloth.World(self_friction=np.nan)}, "self_friction must be finite"),
        (with_control(colliders=(BALL, BALL)), "each of the world's 1 colliders, but it has 2"),
        (with_control(colliders=(GRID,)), "must be None or a SphereCollider"),
        (with_control(colliders=(replace(BALL, center=np.ones((5, 3))),)), r"shape \(2, 3\)"),
        (with_control(grasps=replace(GRASP, radius=0)), r"grasps\[0\]\.radius must be positive"),
        (with_control(grasps=replace(GRASP, closed=[True] * 3)), r"closed must have shape \(2,\)"),
        (with_control(grasps=[ZERO]), "must be a Grasp, but it is a tuple"),
        ({"controls": lambda carry, state, frame: None}, r"a Policy\(fn, carry\)"),
        ({"controls": cloth.Policy(3, None)}, "must be a function"),
        (
            {"controls": cloth.Policy(lambda *_: cloth.Control(), None)},
            r"a pair \(carry, Control\)",
        ),
    ],
)
def test_bad_contact_arguments_are_named(change, message):
    arguments = {"world": cloth.World(colliders=(BALL,)), "frames": 2, "substeps": 2} | change
    with pytest.raises((ValueError, TypeError), match=message):
        run(cloth.build(bumpy_sheet()), SPRINGS, **arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"self_collision": "yes"}, "True or False"),
        ({"self_collision": True, "thickness": 0}, "thickness must be positive"),
        ({"self_collision": True, "max_contacts": 0}, "max_contacts must be at least 1"),
        ({"self_collision": True, "max_contacts": 10**10}, "max_contacts must be at most"),
        ({"max_contacts": 100}, "Add self_collision=True"),
    ],
)
def test_bad_options_of_build_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cloth.build(bumpy_sheet(), **options)


def test_state_from_another_scene_is_refused_with_the_remedy():
    model, world = cloth.build(bumpy_sheet()), cloth.World(colliders=(BALL,))
    controls = cloth.Control(colliders=(BALL,), grasps=GRASP)
    outline = jax.eval_shape(
        lambda: run(model, SPRINGS, world, frames=1, substeps=1, controls=controls)
    )
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), outline.final_state)
    with pytest.raises(ValueError, match=r"replace\(state, colliders=None\)"):
        cloth.step(model, SPRINGS, cloth.World(colliders=(GRID,)), state, substeps=1)
    with pytest.raises(ValueError, match=r"has 2 grasps, but state\.grips has 1"):
        cloth.step(
            model, SPRINGS, world, state, substeps=1, control=cloth.Control(grasps=[GRASP] * 2)
        )


def test_closed_over_arrays_are_checked_under_jit():
    plane = cloth.PlaneCollider()
    tilting = cloth.Control(colliders=(replace(plane, normal=jnp.array([[0.0, 1, 0], [0, 0, 0]])),))
    model, world = cloth.build(bumpy_sheet()), cloth.World(colliders=(plane,))
    with pytest.raises(ValueError, match="must be a direction in each frame"):
        jax.jit(lambda: run(model, SPRINGS, world, frames=2, substeps=1, controls=tilting))()


def test_counting_crossings_needs_self_collision():
    with pytest.raises(ValueError, match="self_collision=True"):
        cloth.count_crossings(cloth.build(bumpy_sheet()), bumpy_sheet().vertices)


@pytest.mark.parametrize(
    ("mesh", "options", "message"),
    [
        (sheet(2, 1.0), {}, "must enclose a volume"),
        (sheet(2, 1.0), {"resolution": 10_000}, "at most 512"),
        ("body.obj", {}, "must be a Mesh"),
    ],
)
def test_bad_arguments_of_the_grid_builder_are_named(mesh, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cloth.sdf_from_mesh(mesh, **options)


@pytest.mark.slow
def test_every_feature_keeps_float32_under_x64_and_strict_promotion(float64):
    mesh = bumpy_sheet()
    model = cloth.build(mesh.with_vertices(np.float32(mesh.vertices)), self_collision=True)
    colliders = (
        cloth.PlaneCollider(),
        cloth.CapsuleCollider(ZERO, 1, 1),
        cloth.BoxCollider(ZERO, (1, 1, 1)),
        GRID,
        cloth.MeshCollider(sheet(10, 1.0)),  # large enough for a tree
    )
    world = cloth.World(colliders=colliders, wind=lambda x, t: jnp.sin(x * t), softness=0.01)
    controls = cloth.Control(colliders=colliders, grasps=GRASP)
    with jax.numpy_dtype_promotion("strict"):
        outline = jax.eval_shape(
            lambda: run(model, SPRINGS, world, frames=2, substeps=2, controls=controls)
        )
    assert {leaf.dtype.name for leaf in jax.tree.leaves(outline)} == {"float32", "int32", "bool"}
