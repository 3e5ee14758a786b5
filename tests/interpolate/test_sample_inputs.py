"""Dtypes, plain Python arguments, limits and errors."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samplers import value_and_gradients

from jaxsim.interpolate import grid_sample

IMAGE, GRID = np.zeros((1, 2, 3, 4), "f"), np.zeros((1, 5, 6, 2), "f")
VOLUME, POINTS = np.zeros((1, 2, 3, 4, 5), "f"), np.zeros((1, 1, 1, 6, 3), "f")


def test_lists_of_integers_and_strided_arrays_are_sampled_as_floats():
    assert grid_sample([[[[1, 2], [3, 4]]]], [[[(0, 0)]]]).item() == 2.5
    strided = np.arange(16, dtype=np.uint8).reshape(1, 1, 4, 4)[..., ::-2, ::2]
    assert grid_sample(strided, np.zeros((1, 1, 1, 2), int), align_corners=None).item() == 9


@pytest.mark.parametrize(
    ("input", "grid", "output"),
    [
        ("float32", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("float16", "float16", "float16"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("bfloat16", "float32", "float32"),
        ("uint8", "float32", "float32"),
        ("bool", "float16", "float16"),
        ("float32", "int64", "float32"),
        ("int32", "int32", "float64"),
    ],
)
def test_dtype_follows_the_floating_point_arguments(input, grid, output, float64):
    with jax.numpy_dtype_promotion("strict"):
        assert jax.eval_shape(grid_sample, IMAGE.astype(input), GRID.astype(grid)).dtype == output


@pytest.mark.parametrize(
    "dtype", [jnp.bfloat16, pytest.param(jnp.float16, marks=pytest.mark.validate)]
)
def test_half_precision_finds_the_texel_and_sums_its_gradient_in_float32(dtype):
    # Neither type can hold the position, 2500.5, nor count to 2048 in halves.
    input = np.zeros((1, 1, 1, 5002), dtype)
    input[..., 2500] = 1
    grid = np.zeros((1, 1, 4096, 2), dtype)
    cotangent = np.ones((1, 1, 1, 4096), dtype)
    output, for_input, for_grid = value_and_gradients(
        input, grid, cotangent, "bilinear", "border", True
    )
    assert output.dtype == for_input.dtype == for_grid.dtype == dtype
    assert np.all(np.asarray(output) == 0.5)
    assert np.asarray(for_input)[0, 0, 0, 2499:2503].tolist() == [0, 2048, 2048, 0]


def test_texels_past_float32s_integers_are_addressed_exactly():
    input = np.zeros((1, 1, 4100, 4100), np.uint8)
    input[0, 0, -1, -3:] = [1, 2, 3]
    grid = np.array([[[[1 - 4 / 4099, 1], [1 - 2 / 4099, 1], [1, 1]]]], "f")
    assert grid_sample(input, grid, "nearest", "zeros", True).ravel().tolist() == [1, 2, 3]


def test_a_repeated_eager_call_compiles_nothing(caplog):
    grid_sample(IMAGE, GRID, "nearest")
    with jax.log_compiles():
        grid_sample(IMAGE + 1, GRID + 1, mode="nearest", align_corners=np.False_)
    assert not caplog.records


def huge(*shape):
    return np.broadcast_to(np.float32(0), shape)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((IMAGE[0], GRID), ValueError, r"input must have shape .* \(2, 3, 4\)"),
        ((IMAGE[:, :, :0], GRID), ValueError, r"input must have a texel .* \(1, 2, 0, 4\)"),
        ((IMAGE, GRID[0, 0]), ValueError, r"grid must have shape \(N, h, w, 2\).*\[None, None\]"),
        ((IMAGE, POINTS[0]), ValueError, r"grid must have shape .* \(1, 1, 6, 3\)"),
        ((VOLUME, GRID), ValueError, r"grid must have shape \(N, d, h, w, 3\)"),
        ((IMAGE, GRID[[0, 0]]), ValueError, "grid must have the batch size of input, 1"),
        ((IMAGE, GRID, "cubic"), ValueError, "mode must be one of .*'bicubic'.* 'cubic'"),
        ((VOLUME, POINTS, "trilinear"), ValueError, "'bilinear' is trilinear"),
        ((VOLUME, POINTS, "bicubic"), ValueError, "mode 'bicubic' is for images"),
        ((IMAGE, GRID, "nearest", "wrap"), ValueError, "padding_mode must be one of .* 'wrap'"),
        ((IMAGE, GRID, "nearest", "zeros", "no"), TypeError, "align_corners must be True or"),
        ((IMAGE * 1j, GRID), TypeError, "input must be an array of real numbers.* complex64"),
        ((IMAGE, None), TypeError, "grid must be an array of real numbers"),
        ((IMAGE, [[0, 1], [0]]), TypeError, "grid must be an array of real numbers"),
        ((huge(1, 1, 2**16, 2**15), GRID), ValueError, "input has 2,147,483,648 texels"),
        ((IMAGE, huge(1, 2**16, 2**15, 2)), ValueError, "grid has 2,147,483,648 points"),
        ((huge(1, 1, 1, 2**24 + 1), GRID), ValueError, "axis of 16,777,217 texels.* float64"),
    ],
)
def test_bad_arguments_are_named(arguments, error, message):
    with pytest.raises(error, match=message):
        grid_sample(*arguments)


def test_a_traced_option_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"align_corners .* static_argnames"):
        jax.jit(grid_sample)(IMAGE, GRID, align_corners=True)
