"""Putting a garment on, and altering it to fit."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigged_arm import stepping_ball
from scenes import ball_mesh

from jaxsim import cloth, fitting, geometry, io
from jaxsim.cloth._contact.colliders.base import checked_collider
from jaxsim.cloth._sewing.basting import tacks
from jaxsim.cloth._sewing.untangling import untangled

BALL = ball_mesh(0.1, 2)
OPEN = geometry.triangle_mesh(BALL.vertices, BALL.faces[1:])
OUTLINE = np.array([(-0.3, -0.25), (0.3, -0.25), (0.12, 0.06), (-0.12, 0.06)])
PANELS = [cloth.Panel(OUTLINE, placement=geometry.translate((0, 0, z))) for z in (0.13, -0.13)]
SEAMS = [cloth.Seam((0, edge), (1, edge)) for edge in ([1, 2], [0, 3])]


@pytest.mark.parametrize("mesh", [BALL, OPEN], ids=["closed", "open"])
def test_a_whole_seam_passes_a_limb_on_the_side_where_most_of_it_is(mesh):
    """It runs down past the ball's middle, and its last stitches would be clear below."""
    middles = np.linspace((-0.3, 0.3, 0), (0.06, -0.14, 0), 40)
    solid = checked_collider("ball", cloth.MeshCollider(mesh), jnp.float32(0.002))
    found = tacks(
        (solid,),
        np.add(middles, [[[0, 0, 0.2]], [[0, 0, -0.2]]]),
        np.tile([1.0, 1, 0], (40, 1)),
        0.02,
    )
    assert np.isnan(found[:15]).all()
    meetings = np.where(np.isnan(found), middles, found)
    between = np.linspace(meetings[:-1], meetings[1:])
    assert np.linalg.norm(between, axis=2).min() > 0.095


def test_a_vertex_that_is_folded_through_its_sheet_is_smoothed_out_and_the_rest_stays():
    mesh = geometry.grid_mesh(9, 9, size=(0.8, 0.8))
    points, model = np.array(mesh.vertices), cloth.build(mesh, self_collision=True)
    points[40, 1], points[41] = 0.05, (0.62, -0.03, 0.43)
    points[39] = (0.66, -0.04, 0.27)
    assert cloth.count_crossings(model, points) > 0
    found = untangled(points, np.asarray(mesh.faces))
    assert cloth.count_crossings(model, found) == 0
    np.testing.assert_array_equal(found[:9], points[:9])


def test_panels_with_no_placement_are_refused():
    garment = cloth.sew([replace(x, placement=None) for x in PANELS], SEAMS, spacing=0.1)
    with pytest.raises(ValueError, match="Panels 0 and 1 have no placement"):
        cloth.dress(garment, cloth.FABRICS["cotton"], cloth.World())


@pytest.mark.validate
def test_a_seam_that_cannot_close_is_named():
    world = cloth.World(colliders=(cloth.BoxCollider((0, 0, 0), (3.0, 3.0, 0.2)),))
    with pytest.raises(ValueError, match=r"seam of panel 0 and 1 stays 2.* cm open"):
        cloth.dress(
            cloth.sew(PANELS, SEAMS, spacing=0.05), cloth.FABRICS["jersey"], world, progress=False
        )


@pytest.mark.validate
def test_a_skirt_is_refitted_to_a_hems_height_and_girth_with_even_seams():
    garment = cloth.sew(PANELS, SEAMS, spacing=0.04)
    world = cloth.World(colliders=(cloth.SphereCollider((0, 0, 0), 0.1),))
    hem = np.flatnonzero(garment.mesh.vertices[:, 1] < -0.249)

    def measure(mesh):
        return jnp.stack([mesh.vertices[hem, 1].mean(), fitting.girth(mesh, -0.15, flat=True)])

    found = fitting.refit(
        garment, cloth.FABRICS["cotton"], world, measure, (-0.29, 1.0), steps=6, progress=False
    )
    np.testing.assert_allclose(found.measurements, (-0.29, 1.0), atol=0.005)
    assert abs(found.history[0] - found.measurements).max() > 0.02
    np.testing.assert_allclose(*found.garment.seam_lengths().T, atol=1e-5)


@pytest.mark.validate
def test_the_drapes_derivative_reaches_a_rigs_joints_as_whole_drapes_do(tmp_path):
    (tmp_path / "a.glb").write_bytes(stepping_ball())
    rig, cotton = io.load_rig(tmp_path / "a.glb", scale=2 / 3), cloth.FABRICS["cotton"]
    garment = cloth.sew(PANELS, SEAMS, spacing=0.02)

    def world(lift, size):
        moves = rig.translations.at[:, 1, 1].add(lift)
        posed = replace(rig, translations=moves, scales=rig.scales.at[:, 1].mul(size)).pose(0.0)
        return cloth.World(colliders=(cloth.MeshCollider(posed),))

    low, drape, high = (
        cloth.dress(garment, cotton, world(0.0, x), progress=False) for x in (0.97, 1.0, 1.03)
    )

    def height(lift, size):
        return (
            cloth.settle(drape.model, cotton, world(lift, size), drape.state)[0]
            .positions[:, 1]
            .mean()
        )

    trend = (high.state.positions - low.state.positions)[:, 1].mean() / 0.06
    np.testing.assert_allclose(jax.grad(height, (0, 1))(0.0, 1.0), (1, trend), rtol=0.2)


@pytest.mark.validate
def test_a_poncho_with_no_seam_and_a_wrapped_tube_hang_on_a_ball():
    square = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    level = geometry.compose(
        geometry.translate((0, 0.11, 0)), geometry.rotate((1, 0, 0), np.pi / 2)
    )
    poncho = cloth.sew(
        [cloth.Panel(0.25 * square, holes=[0.04 * square], placement=level)], spacing=0.03
    )

    def wrapped(points):
        angles = points[:, 0] / 0.095
        return np.c_[0.095 * np.sin(angles), 0.09 + points[:, 1], 0.095 * np.cos(angles)]

    band = cloth.Panel(square * (0.25, 0.02), placement=wrapped)
    tube = cloth.sew([band], [cloth.Seam((0, [1, 2]), (0, [0, 3]))], spacing=0.02)
    world = cloth.World(colliders=(cloth.SphereCollider((0, 0, 0), 0.1),))
    for garment in poncho, tube:
        drape = cloth.dress(garment, cloth.FABRICS["silk"], world, progress=False)
        assert drape.diagnostics.converged
        assert drape.state.positions[:, 1].max() > 0.07
        assert np.linalg.norm(drape.state.positions, axis=1).min() > 0.1
