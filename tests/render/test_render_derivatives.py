"""Derivatives against central differences of the plain image, and reverse against forward mode."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference_scenes import error, slope
from studios import GALLERY, LOOSE_YARD, ROUNDS, SIZE, TERMS, YARD

pytestmark = [pytest.mark.slow, pytest.mark.optimized]

INTERIOR, PRIMARY, SECONDARY = range(len(TERMS))


def assert_matches_differences(studio, rates, needs, *, step=0.1, passes=16, **changes):
    """The terms add up to the differences, and would not without any one of `needs`.

    The difference across a step is the mean derivative over it, so each pass takes the derivative
    at a point of its own. Then a long step, whose difference has little noise, adds no bias.
    """
    knobs, rates = studio.knobs(**changes), studio.rates(**rates)

    def moved(share):
        return jax.tree.map(lambda x, rate: x + np.float32(share * step) * rate, knobs, rates)

    keys = jax.random.split(jax.random.key(0), passes)
    shares = (2 * np.arange(passes) + 1) / passes - 1
    terms = [
        studio.terms(moved(share), rates, key) for share, key in zip(shares, keys, strict=True)
    ]
    rises = [studio.picture(moved(1), key) - studio.picture(moved(-1), key) for key in keys]
    terms, truth = np.mean(terms, axis=0), np.mean(rises, axis=0) / (2 * step)
    found = terms.sum(axis=0)
    assert error(found, truth) < 0.05
    assert slope(found, truth) == pytest.approx(1, abs=0.02)
    for term in needs:
        assert error(found - terms[term], truth) > 0.15, TERMS[term]


@pytest.mark.parametrize(
    "rates",
    [
        {"eye": (1, 0.3, -0.5)},
        {"target": (0.6, 0.3, 0)},
        {"up": (1, 0, 0)},
        {"fov": 0.5},
        {"shift": (3, -2)},
    ],
    ids=lambda rates: next(iter(rates)),
)
def test_a_moving_camera(rates):
    assert_matches_differences(YARD, rates, [PRIMARY, SECONDARY])


@pytest.mark.parametrize("rates", [{"lamp": (1, 0.3, 0.5)}, {"box": (0.6, 0.3, -0.4)}, {"turn": 2}])
def test_a_point_lights_shadow(rates):
    assert_matches_differences(YARD, rates, [SECONDARY], panel=0)


@pytest.mark.parametrize("light", [{"panel": 0}, {"glow": 0}])
def test_an_open_two_sided_sheet_that_shadows_itself(light):
    alone = {"box": (0, -1, 5), "road": 1e-3, "eye": (-1.5, 1.2, 0.6), "target": (0.3, 0.3, -0.1)}
    assert_matches_differences(YARD, {"curl": 2}, [PRIMARY, SECONDARY], fov=0.6, **alone, **light)


@pytest.mark.validate
def test_an_edge_that_crosses_the_border_and_passes_behind_the_camera():
    low = {"eye": (0.1, 0.5, 3), "target": (0, 0, 1), "lamp": (0, 2, 2), "road": 0.4}
    assert_matches_differences(YARD, {"road": 0.5}, [PRIMARY], fov=1.2, **low)


@pytest.mark.parametrize("size", [1e-3, 1, 1e3])
@pytest.mark.validate
def test_the_same_scene_at_any_size(size):
    rates = {"box": (0.6, 0.3, -0.4), "curl": 1, "eye": (0.2, 0, 0)}
    assert_matches_differences(YARD, rates, [PRIMARY, SECONDARY], size=size)
    key = jax.random.key(0)
    pictures = [YARD.picture(YARD.knobs(size=factor), key) for factor in (size, 1)]
    assert error(*pictures) < 1e-3


@pytest.mark.parametrize("light", [{"panel": 0}, {"glow": 0}])
def test_a_box_that_slides_on_the_floor(light):
    resting = {"box": (-0.6, 0.25, 0.6), "turn": 0, "target": (-0.6, 0.1, 0.6), "fov": 0.5}
    assert_matches_differences(YARD, {"box": (0.5, 0, 0.3)}, [PRIMARY], **resting, **light)


@pytest.mark.validate
@pytest.mark.parametrize("rates", [{"box": (0.6, 0.3, -0.4)}, {"turn": 2}])
def test_faces_that_meet_without_sharing_vertices(rates):
    assert_matches_differences(LOOSE_YARD, rates, [PRIMARY, SECONDARY], panel=0)


def test_colours_and_lights_that_are_off():
    rates = {"tint": (1, -1, 0.5), "glow": 5, "panel": 10}
    assert_matches_differences(YARD, rates, [INTERIOR], panel=0, step=0.01)


@pytest.mark.parametrize(
    ("rates", "needs"),
    [
        ({"ball": (0.6, 0.3, -0.4)}, [PRIMARY, SECONDARY]),
        ({"stretch": (0.5, -0.3, 0.4)}, [PRIMARY, SECONDARY]),
        ({"disk": (0.6, 0.3, -0.4)}, [PRIMARY, SECONDARY]),
        ({"tilt": 2}, [PRIMARY]),
        ({"sun": (3, 1, 2)}, [INTERIOR, SECONDARY]),
        ({"radius": 1}, [INTERIOR]),
    ],
    ids=["ball", "stretch", "disk", "tilt", "sun", "radius"],
)
@pytest.mark.validate
def test_the_outlines_and_shadows_of_spheres_and_disks(rates, needs):
    assert_matches_differences(ROUNDS, rates, needs)


@pytest.mark.validate
def test_shadows_from_an_even_sky():
    rates = {"ball": (0, 1, 0), "disk": (0, 1, 0)}
    assert_matches_differences(ROUNDS, rates, [PRIMARY], glow=0, sky=1, passes=48)


@pytest.mark.validate
@pytest.mark.parametrize(
    ("rates", "needs"),
    [
        ({"offset": (0.6, 0.3, -0.4)}, [INTERIOR, PRIMARY]),
        ({"spin": 1.5}, [PRIMARY]),
        ({"bulge": 1}, [PRIMARY]),
    ],
    ids=["offset", "spin", "bulge"],
)
def test_a_smooth_mesh_with_uv_seams(rates, needs):
    assert_matches_differences(GALLERY, rates, needs, passes=48)


@pytest.mark.validate
@pytest.mark.parametrize("knob", ["texels", "coat", "ior", "brush", "heading", "sky"])
def test_materials_textures_and_the_environment(knob):
    rate = np.random.default_rng(1).uniform(0.3, 1, np.shape(GALLERY.defaults[knob]))
    assert_matches_differences(
        GALLERY, {knob: rate}, [INTERIOR], passes=96 if knob == "coat" else 16
    )


@pytest.mark.parametrize(
    "studio",
    [YARD, *(pytest.param(s, marks=pytest.mark.validate) for s in (ROUNDS, GALLERY))],
    ids=["yard", "rounds", "gallery"],
)
def test_reverse_mode_agrees_with_forward_mode_for_every_knob(studio):
    random, key, knobs = np.random.default_rng(2), jax.random.key(3), studio.knobs()
    weights = np.float32(random.normal(size=(SIZE, SIZE, 3)))
    loss = jax.jit(jax.grad(lambda at: jnp.vdot(weights, studio.image(at, key, samples=256))))
    for name, gradient in loss(knobs).items():
        rate = random.normal(size=gradient.shape)
        terms = np.float64(studio.terms(knobs, studio.rates(**{name: rate}), key))
        forward = weights * terms.sum(axis=0)
        # A change of size moves nothing in the picture, so its terms cancel.
        noise = 1e-4 * abs(forward).sum() + 1e-3 * (name == "size")
        assert np.vdot(gradient, rate) == pytest.approx(forward.sum(), abs=noise), name
