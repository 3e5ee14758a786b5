"""Derivatives where surfaces pass through each other, against differences of the plain image."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference_scenes import error, slope
from studios import DOUGHNUT, SIZE, Studio, cube, level, overhead

from jaxsim import geometry, render
from jaxsim.geometry import compose, rotate, scale, translate

pytestmark = [pytest.mark.slow, pytest.mark.optimized]

BLACK, UP = render.Diffuse(0.0), (0, 1, 0)


def glowing(shape, colour, **options):
    return render.Object(shape, BLACK, emission=colour, **options)


def _ford(*, eye, ball, egg, disk, tilt, box, turn, ring, floor):
    """Every kind of shape, sunk in a floor and in each other."""
    egg_at = compose(translate(egg), rotate((1, 1, 1), 0.4), scale((0.45, 0.2, 0.3)))
    disk_at = compose(translate(disk), rotate((1, 0.3, 0), tilt), scale(0.45))
    box_at = compose(translate(box), rotate((1, 2, 0.5), turn), scale(0.25))
    ring_at = compose(translate(ring), rotate((1, 0, 0), 0.6), scale(0.4))
    objects = [
        glowing(geometry.Sphere(compose(translate(ball), scale(0.4))), (1, 0, 0)),
        glowing(geometry.Sphere(egg_at), (0, 1, 0)),
        glowing(geometry.Disk(disk_at), (0, 0, 1)),
        glowing(cube().transformed(box_at), (1, 1, 0)),
        glowing(DOUGHNUT.transformed(ring_at), (1, 0, 1)),
        glowing(geometry.Rectangle(level(floor, 9.0)), 0.2, edges=False),
    ]
    return render.Scene(objects), render.Camera(eye, (0, 0.1, 0), UP, 0.75, SIZE, SIZE)


FORD = Studio(
    _ford,
    {
        "eye": (0.2, 1.8, 2.8),
        "ball": (-0.5, 0.05, -0.2),
        "egg": (-0.3, 0.3, 0.05),
        "disk": (0.05, 0.1, -0.4),
        "tilt": -0.5,
        "box": (0.5, 0.05, -0.3),
        "turn": 0.5,
        "ring": (0.4, 0.03, 0.6),
        "floor": (0, 0, 0),
    },
    max_depth=1,
)


def _ceiling(*, box, floor, glow, lamp):
    """A ceiling that is lit only from behind the camera, by a box that is sunk in a floor."""
    at = compose(translate(box), rotate((1, 2, 0.5), 0.5), scale(0.3))
    objects = [
        render.Object(cube().transformed(at), render.Diffuse((0, 0.9, 0)), emission=glow),
        render.Object(geometry.Rectangle(level(floor, 0.9)), render.Diffuse((0, 0, 0.9))),
        render.Object(geometry.Rectangle(overhead((0, 2, 0), 1.5)), render.Diffuse(0.8)),
    ]
    # The lamp lies in the ceiling's plane, and so does not shine on it.
    scene = render.Scene(objects, lights=[render.PointLight((0, 2, 2.0), lamp)])
    return scene, render.Camera((0, 1, 0.1), (0, 2, 0), (0, 0, 1), 1.6, 4, 4)


_DARK = {"box": (0, 0, 0), "floor": (0, 0, 0), "glow": (0, 0, 0), "lamp": 0}
LIT_BY_THE_BOX = Studio(_ceiling, _DARK | {"glow": (3, 0, 0)}, max_depth=2)
LIT_BY_A_BOUNCE = Studio(_ceiling, _DARK | {"lamp": 30}, max_depth=3)


@cache
def forward(build, max_depth, samples):
    def derivative(knobs, rates, key):
        studio = Studio(build, {}, max_depth)
        return jax.jvp(lambda at: studio.image(at, key, samples=samples), (knobs,), (rates,))[1]

    return jax.jit(derivative)


def assert_matches_differences(studio, rates, *, samples=256, step=0.05, passes=16):
    """Each pass takes the derivative at another point of the step, whose mean is the difference."""
    knobs, rates = studio.knobs(), studio.rates(**rates)

    def moved(share):
        return jax.tree.map(lambda x, rate: x + np.float32(share * step) * rate, knobs, rates)

    derivative = forward(studio.build, studio.max_depth, samples)
    keys = jax.random.split(jax.random.key(0), passes)
    shares = (2 * np.arange(passes) + 1) / passes - 1
    found = np.mean([derivative(moved(x), rates, k) for x, k in zip(shares, keys, strict=True)], 0)
    rises = [studio.picture(moved(1), key) - studio.picture(moved(-1), key) for key in keys]
    truth = np.mean(rises, axis=0) / (2 * step)
    assert error(found, truth) < 0.05
    assert slope(found, truth) == pytest.approx(1, abs=0.02)


@pytest.mark.validate
def test_every_kind_of_shape_through_every_other_and_a_moving_camera():
    for rates in (
        {"floor": UP},
        {"ball": (0.3, 1, 0.2)},
        {"egg": (1, 0.3, 0.5)},
        {"disk": (1, 0.5, 0.5), "tilt": 2},
        {"box": (0.3, 1, 0), "turn": 1},
        {"ring": UP},
        {"eye": (2, 1, 0)},
    ):
        assert_matches_differences(FORD, rates, passes=8)


@pytest.mark.parametrize(
    ("studio", "passes"),
    [(LIT_BY_THE_BOX, 32), pytest.param(LIT_BY_A_BOUNCE, 256, marks=pytest.mark.validate)],
    ids=["emitted", "reflected"],
)
def test_a_crossing_changes_the_light_that_other_surfaces_get(studio, passes):
    for rates in {"floor": UP}, {"box": UP}:
        assert_matches_differences(studio, rates, samples=16384, step=0.1, passes=passes)


def from_above(shapes, samples=64):
    """The area that the first shape shows to a distant camera, over the rest."""
    camera = render.Camera((0, 100, 0), (0, 0, 0), (0, 0, 1), 2 * np.arctan(0.015), 32, 32)
    objects = [glowing(shape, float(k == 0)) for k, shape in enumerate(shapes)]
    options = {"key": jax.random.key(0), "samples": samples, "max_depth": 1}
    return 9 * render.image(render.Scene(objects), camera, **options).mean()


@pytest.mark.parametrize("mode", [jax.jacfwd, jax.jacrev])
def test_a_pyramid_rises_through_a_floor_also_where_their_edges_lie_in_each_other(mode):
    # Rings of radius 0.5 and 1 lie 0.5 and 1 below the tip, and the floor has an edge along x.
    ring = np.array([[1, -1, 0], [0, -1, 1], [-1, -1, 0], [0, -1, -1.0]])
    k, n = np.arange(4), (np.arange(4) + 1) % 4
    faces = np.hstack([[0 * k, 1 + k, 1 + n], [1 + k, 5 + k, 5 + n], [1 + k, 5 + n, 1 + n]]).T
    pyramid = geometry.triangle_mesh(np.vstack([[0, 0, 0], ring / 2, ring]), faces)
    floor = geometry.grid_mesh(3, 3, size=(4, 4)).transformed(translate((-2, 0, -2)))
    rate = jax.jit(mode(lambda y: from_above([pyramid.transformed(translate((0, y, 0))), floor])))
    for height in 0.3, 0.5, 0.7:
        assert rate(height) == pytest.approx(4 * height, rel=0.01)  # its square is 2 y² large


@pytest.mark.validate
def test_more_crossings_than_the_table_holds_are_drawn_without_bias():
    sheet = geometry.grid_mesh(81, 41, size=(2, 2))
    pleats = sheet.with_vertices(sheet.vertices.at[:, 1].set(np.arange(81 * 41) % 81 % 2 / 20))
    floor = geometry.Rectangle(level((0, 0, 0), 2.0))

    def area(y):
        return from_above([pleats.transformed(translate(jnp.array([-1, y, -1]))), floor])

    assert jax.jit(jax.grad(area))(-0.02) == pytest.approx(4 * 20, rel=0.02)
