"""Values and first derivatives, against what PyTorch 2.13 computes on the CPU."""

import itertools
from pathlib import Path

import jax
import numpy as np
import pytest
from samplers import assert_close, random_case, value_and_gradients

from jaxsim.interpolate import grid_sample

pytestmark = pytest.mark.usefixtures("float64")

NAN, INF = np.nan, np.inf
PADDINGS = ("zeros", "border", "reflection")
KINDS = [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")]
with np.load(Path(__file__).parents[1] / "reference/interpolate/grid_sample.npz") as file:
    REFERENCE = dict(file)
CASES = [key.removesuffix("/output") for key in REFERENCE if key.endswith("/output")]
QUICK = {
    "2d_a/ac0/bilinear/reflection",
    "2d_a/ac1/bicubic/reflection",
    "2d_a/ac0/nearest/zeros",
    "2d_one/ac1/bilinear/border",
    "3d_a/ac0/trilinear/zeros",
}


def test_the_reference_is_whole():
    assert len(CASES) == 78
    assert QUICK.issubset(CASES)


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=() if c in QUICK else pytest.mark.validate) for c in CASES]
)
def test_output_and_gradients_match_the_reference(case):
    name, corners, mode, padding = case.split("/")
    arrays = [f"{name}/input", f"{name}/{corners}/grid", f"{name}/{corners}/cotangent"]
    found = value_and_gradients(
        *(REFERENCE[key] for key in arrays), mode.replace("tri", "bi"), padding, corners == "ac1"
    )
    expected = [REFERENCE[f"{case}/{key}"] for key in ("output", "grad_input", "grad_grid")]
    assert_close(found, expected)


def row_and_grid(row, dimensions):
    """An input of one row, and points along it at NaN, ±inf, ±1e30 and 1e5 + 0.25."""
    grid = np.zeros((6, dimensions))
    grid[:, 0] = [NAN, INF, -INF, 1e30, -1e30, 1e5 + 0.25]
    return np.reshape(row, (*[1] * (dimensions + 1), -1)), grid[(None,) * dimensions]


@pytest.mark.parametrize(
    ("dimensions", "mode", "padding", "expected"),
    [
        (2, "bilinear", "zeros", [NAN, NAN, NAN, 0, 0, 0]),
        (2, "bilinear", "border", [1, 4, 1, 4, 1, 4]),
        (2, "bilinear", "reflection", [1, 1, 1, 1, 1, 3]),
        (2, "nearest", "zeros", [0, 0, 0, 0, 0, 0]),
        (2, "nearest", "border", [1, 4, 1, 4, 1, 4]),
        (2, "nearest", "reflection", [1, 1, 1, 1, 1, 3]),
        (2, "bicubic", "zeros", [NAN, NAN, NAN, 0, 0, 0]),
        (2, "bicubic", "border", [NAN, NAN, NAN, 4, 1, 4]),
        (2, "bicubic", "reflection", [NAN, NAN, NAN, 1, 1, 3]),
        (3, "bilinear", "zeros", [0, 0, 0, 0, 0, 0]),
        (3, "bilinear", "border", [4, 4, 1, 4, 1, 4]),
        (3, "bilinear", "reflection", [4, 4, 4, 1, 1, 3]),
        (3, "nearest", "zeros", [0, 0, 0, 0, 0, 0]),
        (3, "nearest", "border", [4, 4, 1, 4, 1, 4]),
        (3, "nearest", "reflection", [4, 4, 4, 1, 1, 3]),
    ],
)
def test_far_and_non_finite_points_read_what_pytorch_reads(dimensions, mode, padding, expected):
    found = grid_sample(*row_and_grid([1.0, 2, 3, 4], dimensions), mode, padding)
    assert_close(found.ravel(), np.array(expected))


@pytest.mark.parametrize(
    ("dimensions", "padding", "texels", "slope_y"),
    [
        (2, "zeros", [0, 0, 0, 0], [NAN, NAN, NAN, 0, 0, 0]),
        (3, "zeros", [0, 0, 0, 0], [0, 0, 0, 0, 0, 0]),
        # PyTorch has no answer for the point at NaN, so this counts the texel that it reads.
        (2, "border", [3, 0, 0, 3], [0, 0, 0, 0, 0, 0]),
    ],
)
def test_far_and_non_finite_points_leave_the_input_gradient_finite(
    dimensions, padding, texels, slope_y
):
    input, grid = row_and_grid([1.0, 2, 3, 4], dimensions)
    cotangent = np.ones((1, 1, *grid.shape[1:-1]))
    _, for_input, for_grid = value_and_gradients(input, grid, cotangent, "bilinear", padding, False)
    assert_close(for_input.ravel(), np.array(texels))
    assert_close(for_grid.reshape(6, -1).T[:2], np.array([np.zeros(6), slope_y]))


@pytest.mark.parametrize("poison", [NAN, INF])
def test_a_point_is_unharmed_by_texels_that_it_does_not_touch(poison):
    # The corners are where a clamped or wrapped index would land.
    input = np.full((1, 1, 4, 4), poison)
    input[0, 0, 1:3, 3] = [2, 6]
    grid = np.array([[[[1.0, 0.0], [-2.0, -2.0], [2.0, 2.0], [0.0, 1e30]]]])
    found = value_and_gradients(input, grid, np.ones((1, 1, 1, 4)), "bilinear", "zeros", False)
    for_input, for_grid = np.zeros_like(input), np.zeros_like(grid)
    for_input[0, 0, 1:3, 3], for_grid[0, 0, 0] = 0.25, [-8, 4]
    assert_close(found, (np.array([[[[2.0, 0, 0, 0]]]]), for_input, for_grid))


@pytest.mark.parametrize(
    ("shape", "points"),
    [((0, 2, 3, 3), (2, 2)), ((1, 0, 3, 3), (2, 2)), ((2, 2, 3, 3, 3), (2, 0, 2))],
)
def test_empty_batches_channels_and_points_give_empty_results_and_zero_gradients(shape, points):
    input, grid, cotangent = random_case(shape, points)
    found = value_and_gradients(input, grid, cotangent, "bilinear", "zeros", False)
    assert_close(found, jax.tree.map(np.zeros_like, (cotangent, input, grid)), 0)


@pytest.mark.validate
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("dimensions", "mode"), KINDS)
def test_edges_match_an_installed_pytorch(dimensions, mode, padding, align_corners):
    torch = pytest.importorskip("torch")

    def pytorch(input, grid, cotangent=None):
        leaves = [torch.tensor(x, requires_grad=True) for x in (input, grid)]
        output = torch.nn.functional.grid_sample(*leaves, mode, padding, align_corners)
        if cotangent is None:
            return output.detach().numpy()
        gradients = torch.autograd.grad(output, leaves, torch.tensor(cotangent))
        return [x.detach().numpy() for x in (output, *gradients)]

    def grid_of(values):
        points = np.array(list(itertools.product(values, repeat=dimensions)))
        return np.stack([points, points])[(slice(None), *[None] * (dimensions - 1))]

    finite = [-1e30, -3, -1.25, -1, -0.75, 0, 0.3, 0.5, 1, 1.125, 1e5 + 0.3, 1e30]
    if padding == "reflection":
        finite = finite[1:-1]  # rounding has erased their place in the pattern
    grid = grid_of(finite)
    input, _, cotangent = random_case((2, 2, *(1, 5, 4)[-dimensions:]), grid.shape[1:-1])
    input[1, 0, ..., 0, 0], input[1, 1, ..., -1, -1] = NAN, INF
    found = value_and_gradients(input, grid, cotangent, mode, padding, align_corners)
    output, for_input, for_grid = pytorch(input, grid, cotangent)
    assert_close(found[:2], (output, for_input), 1e-9)
    # Beside a non-finite texel, PyTorch's slope is NaN even along an axis that is clamped.
    known = np.isfinite(for_grid)
    assert known[0].all()
    assert_close(found[2][known], for_grid[known], 1e-9)

    # Values alone: PyTorch's backward pass can crash at these points.
    grid = grid_of([NAN, INF, -INF, 0.3])
    found = grid_sample(input, grid, mode, padding, align_corners)
    assert_close(found, pytorch(input, grid))
