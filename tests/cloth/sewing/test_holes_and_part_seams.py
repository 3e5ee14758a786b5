"""Panels with holes, seams on part of an edge, and altered patterns."""

import jax
import numpy as np
import pytest

from jaxsim import cloth, fitting, geometry, testing, viz

SQUARE = np.array([(0, 0), (0.4, 0), (0.4, 0.4), (0, 0.4)])
HOLE = 0.1 + SQUARE / 4
BEHIND = geometry.translate((0, 0, -0.1))


def area(garment):
    corners = np.asarray(garment.pattern, float)[np.asarray(garment.unsewn.faces)]
    return abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 2


@pytest.mark.parametrize("spacing", [0.013, 0.05, 0.5])
@pytest.mark.parametrize("way", [1, -1])
def test_holes_are_left_empty_at_any_spacing_and_winding(spacing, way):
    holes = [HOLE[::way], [(0.25, 0.25), (0.39, 0.25), (0.25, 0.35)]]
    garment = cloth.sew([cloth.Panel(SQUARE, holes=holes)], spacing=spacing)
    assert area(garment) == pytest.approx(0.16 - 0.01 - 0.007, rel=1e-5)


def test_a_patch_is_sewn_into_a_hole_and_follows_its_points():
    panels = [cloth.Panel(SQUARE, holes=[HOLE]), cloth.Panel(HOLE, placement=BEHIND)]
    garment = cloth.sew(
        panels, [cloth.Seam((0, [4, 5, 6, 7, 4]), (1, [0, 1, 2, 3, 0]))], spacing=0.04
    )
    np.testing.assert_array_equal(garment.vertex_of[0][4:], garment.vertex_of[1])
    points = [np.r_[SQUARE, HOLE * 1.2], HOLE]
    altered = garment.with_points(points)
    assert area(altered) == pytest.approx(0.16 - 0.0044, rel=1e-5)
    np.testing.assert_array_equal(altered.mesh.faces, garment.mesh.faces)
    np.testing.assert_allclose(altered.panels[0].holes[0], HOLE * 1.2)
    np.testing.assert_allclose(altered.seam_lengths(), [[0.48, 0.4]], rtol=1e-5)
    testing.assert_gradients_match(garment.seam_lengths, [np.float32(x) for x in points])


def test_two_seams_share_an_edge_and_leave_a_slit_between_them():
    panels = [cloth.Panel(SQUARE), cloth.Panel(SQUARE, placement=BEHIND)]
    seams = [cloth.Seam((0, x), (1, x)) for x in ([3, 3.25], [0, 3.75])]
    garment = cloth.sew(panels, seams, spacing=0.05)
    x, y = np.asarray(garment.pattern)[garment.stitches[:, 0]].T
    np.testing.assert_allclose(
        np.c_[x, np.sort(y)], np.c_[[0] * 6, [0, 0.05, 0.1, 0.3, 0.35, 0.4]], atol=1e-7
    )
    np.testing.assert_allclose(garment.seam_lengths(), [[0.1, 0.1]] * 2, rtol=1e-5)
    np.testing.assert_allclose(
        garment.pattern_for([2 * SQUARE] * 2), 2 * garment.pattern, atol=1e-6
    )


@pytest.mark.parametrize(
    ("holes", "seams", "message"),
    [
        ([HOLE + 0.25], [], r"panels\[0\] \(yoke\) cannot be triangulated.*Each hole"),
        ([HOLE + 1], [], "Each hole must lie inside"),
        ([HOLE[:2]], [], r"holes\[0\] must be 3 or more"),
        ([HOLE], [([3, 4], [0, 1])], "stay on panel 0's outline, or on one of its holes"),
        ([], [([0, 1], [2, 3]), ([0.5, 1], [1, 1.5])], "both sew panel 0's edge from point 0.5"),
    ],
)
def test_bad_holes_and_overlapping_seams_are_named(holes, seams, message):
    seams = [cloth.Seam((0, one), (0, other)) for one, other in seams]
    with pytest.raises(ValueError, match=message):
        cloth.sew([cloth.Panel(SQUARE, holes=holes, name="yoke")], seams, spacing=0.05)


def test_girth_is_a_cross_sections_length_in_space_or_in_the_pattern():
    outline = np.array([(-0.3, 0), (0.3, 0), (0.1, 0.5), (-0.1, 0.5)])
    mesh = cloth.sew([cloth.Panel(outline, placement=np.diag([2, 1, 1, 1]))], spacing=0.07).mesh
    np.testing.assert_allclose(fitting.girth(mesh, 0.25), 0.8, rtol=1e-5)
    for derivative in jax.jacfwd, jax.jacrev:
        slope = derivative(lambda y: fitting.girth(mesh, y, flat=True))(0.25)
        np.testing.assert_allclose(slope, -0.8, rtol=1e-3)


def test_a_map_shows_each_panel_apart_with_its_values():
    garment = cloth.sew([cloth.Panel(SQUARE, name="$a$"), cloth.Panel(SQUARE)], spacing=0.1)
    one, other = (garment.layout[garment.unsewn.faces[garment.panel_of == i]] for i in (0, 1))
    assert (other.min(axis=(0, 1)) > one.max(axis=(0, 1))).any()
    axes = viz.plot_pattern(garment, {"panel": garment.panel_of}).figure.axes[0]
    np.testing.assert_array_equal(axes.collections[0].get_array(), garment.panel_of)
    with pytest.raises(ValueError, match="a value for each"):
        viz.plot_pattern(garment, {"short": [1, 2]})
