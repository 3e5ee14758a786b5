"""Flawed meshes work, and wrong arguments are named."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import bumpy_sheet, reference, run

from jaxsim import cloth, geometry

FABRIC, WORLD = cloth.Fabric(0.2, 50.0, 1e-4), cloth.World()


def flawed_mesh():
    sheet = geometry.grid_mesh(4, 4, size=(0.3, 0.3))
    faces = np.array(sheet.faces)
    faces[8] = faces[8, ::-1]
    vertices = [*np.asarray(sheet.vertices), (0.05, 0.1, 0.05), (9, 9, 9), (0, 0, 0)]
    fin, repeated = [(0, 5, 16)], [faces[17], faces[16, ::-1]]
    degenerate = [(1, 1, 2), (0, 1, 2), (0, 18, 4)]
    return geometry.triangle_mesh(vertices, np.concatenate([faces, fin, repeated, degenerate]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "material", [FABRIC, cloth.Springs(0.2, 20.0, bending=1e-4)], ids=["fabric", "springs"]
)
def test_flawed_mesh_gives_one_warning_finite_motion_and_finite_gradients(material):
    with pytest.warns(UserWarning, match="The mesh has") as caught:
        model = cloth.build(flawed_mesh(), pinned=[0, 3])
    (warning,) = caught
    for count in ("3 degenerate", "2 repeated", "2 unused", "1 non-manifold", "3 edges with mixed"):
        assert count in str(warning.message)

    def loss(material, rest, state):
        result = run(
            replace(model, rest_positions=rest), material, WORLD, state, frames=10, substeps=10
        )
        return jnp.sum(result.positions**2), result

    gradient = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))
    state = cloth.initial_state(model)
    collapsed = replace(state, positions=jnp.zeros_like(state.positions))
    for start in (collapsed, state):
        slopes, result = gradient(material, model.rest_positions, start)
        assert result.diagnostics.finite.all()
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(slopes))
    np.testing.assert_array_equal(result.positions[-1, 17], [9, 9, 9])
    assert result.positions[-1, 15, 1] < -0.05


@pytest.mark.slow
def test_winding_does_not_change_the_motion():
    mesh = bumpy_sheet()
    faces = np.array(mesh.faces)
    faces[::3] = faces[::3, ::-1]
    with pytest.warns(UserWarning, match="mixed winding"):
        mixed = cloth.build(geometry.triangle_mesh(mesh.vertices, faces), pinned=[0, 3])
    one, other = (
        run(model, FABRIC, WORLD, frames=10, substeps=50).positions
        for model in (cloth.build(mesh, pinned=[0, 3]), mixed)
    )
    np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.mark.parametrize("name", ["free_fall", "hanging"])
def test_colours_hold_each_spring_once_and_share_no_vertex(name):
    data = reference(name)
    model = cloth.build(geometry.triangle_mesh(data["vertices"], data["triangles"]))
    order, active = map(np.asarray, (model._tables.springs.order, model._tables.springs.active))
    assert (np.sort(order) == np.arange(order.shape[1])).all()
    pairs = order.reshape(len(order), 2, -1).swapaxes(1, 2)[active]
    assert sorted(map(sorted, pairs.tolist())) == sorted(map(sorted, data["springs"].tolist()))


@pytest.mark.validate
def test_mesh_past_65536_vertices_moves_as_its_symmetry_demands():
    model = cloth.build(geometry.grid_mesh(260, 260), pinned=range(260))
    drop = run(model, cloth.Springs(1.0, 1.0), WORLD, frames=1, substeps=8).positions[0, :, 1]
    np.testing.assert_array_equal(drop[:260], 0)
    np.testing.assert_allclose(drop[260 * 20 :], -9.81 * 36 / 480**2, rtol=1e-4)


def test_fan_too_busy_to_colour_is_refused():
    angles = np.linspace(0, 6, 8000)
    rim = np.stack([np.cos(angles), 0 * angles, np.sin(angles)], axis=1)
    faces = [(0, i, i + 1) for i in range(1, 8000)]
    with pytest.raises(ValueError, match="vertex 0 is in 7999 constraints"):
        cloth.build(geometry.triangle_mesh([(0, 0, 0), *rim], faces))


@pytest.mark.parametrize(
    ("pinned", "message"),
    [
        ([16], r"pinned holds vertex 16, but the mesh has 16 vertices \(0 to 15\)"),
        ([-1], "pinned holds vertex -1"),
        ([2, 2], "vertex 2 more than once"),
        ([0.5], "integer indices"),
        (np.ones(16, bool), "flatnonzero"),
        ([[0, 1]], "flat list"),
    ],
)
def test_bad_pins_are_named(pinned, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cloth.build(bumpy_sheet(), pinned=pinned)


def test_mesh_without_area_is_refused():
    with pytest.raises(ValueError, match="None of the mesh's 1 faces has an area"):
        cloth.build(geometry.triangle_mesh([[0, 0, 0], [1, 0, 0], [2, 0, 0]], [[0, 1, 2]]))


def test_host_functions_refuse_tracers_and_name_the_remedy():
    mesh = bumpy_sheet()
    with pytest.raises(TypeError, match=r"dataclasses\.replace"):
        jax.jit(lambda x: cloth.build(mesh.with_vertices(x)))(mesh.vertices)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(cloth.suggest_substeps)(cloth.build(mesh), FABRIC)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"substeps": 0}, "substeps must be at least 1"),
        ({"substeps": 2.5}, "substeps must be an integer"),
        ({"frames": -1}, "frames must be at least 1"),
        ({"iterations": 0}, "iterations must be at least 1"),
        ({"frame_dt": 0.0}, "frame_dt must be positive"),
        ({"material": replace(FABRIC, density=0.0)}, r"material\.density must be positive"),
        ({"material": replace(FABRIC, stretch=np.nan)}, r"material\.stretch must be finite"),
        ({"material": replace(FABRIC, stretch=1e39)}, r"material\.stretch must be finite"),
        ({"material": replace(FABRIC, bending=-1.0)}, r"material\.bending must be non-negative"),
        ({"material": replace(FABRIC, poisson=1.0)}, "between -1 and 1"),
        ({"material": replace(FABRIC, stretch=np.ones(2))}, "must be a single number"),
        ({"material": "cotton"}, "must be a Fabric or Springs"),
        ({"world": cloth.World(gravity=-9.81)}, r"world\.gravity must have shape \(3,\)"),
        ({"world": cloth.World(drag=-1)}, r"world\.drag must be non-negative"),
        ({"world": cloth.World(colliders=cloth.PlaneCollider())}, r"\(collider,\)"),
        (
            {"world": cloth.World(colliders=(cloth.PlaneCollider(normal=(0, 0, 0)),))},
            r"colliders\[0\]\.normal must be a direction",
        ),
        ({"state": cloth.State(np.zeros((4, 3)), np.zeros((4, 3)), 0)}, r"shape \(16, 3\)"),
        ({"controls": cloth.Control(forces=np.zeros((16, 3)))}, r"shape \(2, 16, 3\)"),
        ({"controls": cloth.Control(pin_positions=np.zeros((2, 3, 3)))}, r"shape \(2, 1, 3\)"),
        ({"model": bumpy_sheet()}, "Make one with build"),
    ],
)
def test_bad_arguments_are_named(change, message):
    model = cloth.build(bumpy_sheet(), pinned=[0])
    arguments = {"model": model, "material": FABRIC, "world": WORLD, "frames": 2, "substeps": 2}
    with pytest.raises((ValueError, TypeError), match=message):
        cloth.rollout(**arguments | {"state": cloth.initial_state(model)} | change)


def test_fault_that_only_shows_at_run_time_is_flagged_from_its_frame_on():
    model = cloth.build(bumpy_sheet())
    forces = jnp.zeros((3, 16, 3)).at[1, 5].set(jnp.nan)

    @jax.jit
    def finite(forces):
        controls = cloth.Control(forces=forces)
        springs = cloth.Springs(1.0, 1.0)
        return run(
            model, springs, WORLD, frames=3, substeps=2, controls=controls
        ).diagnostics.finite

    assert finite(forces).tolist() == [True, False, False]


def test_non_finite_state_is_flagged_outside_jit_too():
    model = cloth.build(bumpy_sheet())
    state = replace(cloth.initial_state(model), velocities=np.full((16, 3), np.inf))
    _, diagnostics = cloth.step(model, cloth.Springs(1.0, 1.0), WORLD, state, substeps=1)
    assert not diagnostics.finite


def test_float32_stays_float32_under_x64_and_strict_promotion(float64):
    mesh = bumpy_sheet()
    model = cloth.build(mesh.with_vertices(np.float32(mesh.vertices)))
    world = cloth.World(colliders=(cloth.PlaneCollider(),))

    def simulate():
        return run(model, replace(FABRIC, damping=0.1), world, frames=1, substeps=2)

    with jax.numpy_dtype_promotion("strict"):
        dtypes = {leaf.dtype.name for leaf in jax.tree.leaves(jax.eval_shape(simulate))}
    assert dtypes == {"float32", "int32", "bool"}
