"""Images and derivatives against tests/reference/render. Only the number of passes varies."""

import jax
import numpy as np
import pytest
from reference_scenes import error, load, padded, slope

from jaxsim import render

pytestmark = pytest.mark.optimized

#: The most error in the image, in the derivative and in its slope.
LIMITS = {
    "silhouette": (0.02, 0.02, 0.03),
    "rotate": (0.02, 0.04, 0.03),
    "vertex": (0.02, 0.04, 0.03),
    "shadow": (0.02, 0.05, 0.03),
    "receiver": (0.02, 0.05, 0.03),
    "roughness": (0.02, 0.05, 0.03),
    "envmap": (0.02, 0.05, 0.03),
    "cornell": (0.02, 0.05, 0.03),
    "indirect_shadow": (0.06, 0.2, 0.1),
}
ALIKE = ("rotate", "vertex", "shadow", "receiver")


def rendered(case, passes, **options):
    return render.derivative_image(
        case.scene,
        case.camera,
        key=jax.random.key(0),
        passes=passes,
        samples=64,
        max_depth=case.max_depth,
        progress=False,
        **options,
    )


def assert_within_limits(name, case, passes, block):
    def coarse(picture):
        return np.asarray(picture).reshape(48 // block, block, -1, block, 3).mean(axis=(1, 3))

    image, derivative = map(coarse, rendered(case, passes))
    true_image, truth = coarse(case.arrays["image"]), coarse(case.arrays["derivative"])
    found = error(image, true_image), error(derivative, truth), slope(derivative, truth)
    print("{}: image {:.2%}, derivative {:.2%}, slope {:.3f}".format(name, *found))
    np.testing.assert_array_less([*found[:2], abs(found[2] - 1)], LIMITS[name])


def test_scenes_of_one_object_match_their_references_in_a_few_passes():
    for name in ALIKE:
        assert_within_limits(name, padded(load(name)), passes=4, block=1)


@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.slow] * ("shadow" in x)) for x in LIMITS if x not in ALIKE],
)
def test_blocks_of_pixels_match_the_reference_in_a_few_passes(name):
    passes, block = (8, 8) if name == "indirect_shadow" else (1, 3)
    assert_within_limits(name, load(name), passes, block)


@pytest.mark.validate
@pytest.mark.parametrize("name", LIMITS)
def test_every_pixel_matches_the_reference(name):
    assert_within_limits(name, load(name), 192 if name == "indirect_shadow" else 16, block=1)


@pytest.mark.parametrize(
    ("name", "passes", "gain"), [("shadow", 2, 1.0), ("indirect_shadow", 8, 2.5)]
)
@pytest.mark.validate
def test_a_guide_lowers_the_error_and_adds_no_bias(name, passes, gain):
    case = load(name)
    truth = case.arrays["derivative"]
    plain, guided = (rendered(case, passes, guide=guide)[1] for guide in (None, {}))
    print(error(plain, truth), error(guided, truth), slope(guided, truth))
    assert error(plain, truth) > gain * error(guided, truth)
    assert slope(guided, truth) == pytest.approx(1, abs=0.03)
