"""`grid_sample`, and the checks of its arguments."""

import math
import reprlib
from functools import partial
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim.interpolate._blend import blend
from jaxsim.interpolate._taps import Axis, Mode, Padding, find_taps

_MOST_ELEMENTS = 2**31 - 1  # texels or points of one image, which are counted in int32


def grid_sample(
    input: Numbers,
    grid: Numbers,
    mode: Mode = "bilinear",
    padding_mode: Padding = "zeros",
    align_corners: bool = False,
) -> Float[Array, "n c *points"]:
    """Sample images or volumes at the points of `grid`, as PyTorch's function of this name does.

    It has derivatives of any order, in both modes, for `input` and `grid`.

    Args:
        input: Images `(N, C, H, W)` or volumes `(N, C, D, H, W)`.
        grid: Points `(N, h, w, 2)` or `(N, d, h, w, 3)`. The last axis is x, y and z, which run
            along W, H and D, each from -1 to 1.
        mode: "bilinear", which is trilinear in a volume; "nearest"; or "bicubic", for images.
        padding_mode: What lies outside `input`: "zeros", its "border" or its "reflection".
        align_corners: Whether -1 and 1 are the centres of the outermost texels, rather than their
            outer edges.

    Returns:
        `(N, C, h, w)` or `(N, C, d, h, w)`, in the floating-point dtype that the arrays promote to.

    Example:
        >>> image = jnp.array([[0.0, 1.0], [2.0, 3.0]])
        >>> points = jnp.array([[-1.0, -1.0], [0.0, 0.0], [1.0, 0.5]])
        >>> grid_sample(image[None, None], points[None, None], align_corners=True)[0, 0, 0]
        Array([0. , 1.5, 2.5], dtype=float32)
    """
    input, grid = _real_array("input", input), _real_array("grid", grid)
    _check_shapes(input.shape, grid.shape)
    _check_options(mode, padding_mode, align_corners, input.shape)
    _check_limits(input.shape, grid.shape, _dtypes(input, grid)[1])
    return _sample_sharded(input, grid, mode, padding_mode, bool(align_corners))


@partial(jax.jit, static_argnums=(2, 3, 4))
def _sample_sharded(
    input: Array, grid: Array, mode: Mode, padding: Padding, align_corners: bool
) -> Array:
    """On a mesh with explicit axes, name the result's sharding and leave the rest to XLA."""
    sample = partial(_sample, mode=mode, padding=padding, align_corners=align_corners)
    of_input, of_grid = jax.typeof(input).sharding, jax.typeof(grid).sharding
    mesh = of_input.mesh if of_grid.mesh.empty else of_grid.mesh
    if not mesh.explicit_axes:
        return sample(input, grid)
    batch, channels, *_ = of_input.spec
    spec = jax.P(of_grid.spec[0] or batch, channels, *of_grid.spec[1:-1])
    sharding = jax.NamedSharding(mesh, spec)
    return jax.sharding.auto_axes(sample, axes=mesh.explicit_axes, out_sharding=sharding)(
        input, grid
    )


def _sample(input: Array, grid: Array, mode: Mode, padding: Padding, align_corners: bool) -> Array:
    batch, channels, *sizes = input.shape
    points = grid.shape[1:-1]
    dtype, working = _dtypes(input, grid)
    texels = input.reshape(batch, channels, math.prod(sizes)).astype(working)
    positions = grid.reshape(batch, math.prod(points), len(sizes)).astype(working)

    axes = [Axis(size, mode, padding, align_corners, of_volume=len(sizes) == 3) for size in sizes]
    index, weights = find_taps(axes, jnp.unstack(positions, axis=-1)[::-1])
    return blend(index, texels, weights).reshape(batch, channels, *points).astype(dtype)


def _dtypes(*arrays: Any) -> tuple[np.dtype, np.dtype]:
    """The result's dtype, and the one to compute in: half precision cannot count texels."""
    floats = [x.dtype for x in arrays if jnp.issubdtype(x.dtype, jnp.floating)]
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(float, *map(jax.dtypes.canonicalize_dtype, floats))
    return dtype, dtype if dtype.itemsize >= 4 else np.dtype(np.float32)


def _real_array(name: str, value: Any) -> Array | np.ndarray:
    """`value` as an array, left where it is."""
    message = f"{name} must be an array of real numbers, but"
    if not isinstance(value, Array):
        try:
            value = jnp.asarray(value) if _checks.is_traced(value) else np.asarray(value)
        except (TypeError, ValueError) as error:
            raise TypeError(f"{message} it is {reprlib.repr(value)}.") from error
    if not any(jnp.issubdtype(value.dtype, kind) for kind in (jnp.floating, jnp.integer, bool)):
        raise TypeError(f"{message} its dtype is {value.dtype}.")
    return value


def _check_shapes(input: tuple[int, ...], grid: tuple[int, ...]) -> None:
    if len(input) not in (4, 5):
        raise ValueError(
            f"input must have shape (N, C, H, W) or (N, C, D, H, W), but its shape is {input}. "
            "For one image or volume of one channel, pass input[None, None]."
        )
    if 0 in input[2:]:
        raise ValueError(f"input must have a texel on each spatial axis, but its shape is {input}.")
    dimensions = len(input) - 2
    if len(grid) != len(input) or grid[-1] != dimensions:
        wanted = "(N, h, w, 2)" if dimensions == 2 else "(N, d, h, w, 3)"
        raise ValueError(
            f"grid must have shape {wanted} for an input of shape {input}, but its shape is "
            f"{grid}. For a list of points, pass points[{', '.join(['None'] * dimensions)}]."
        )
    if grid[0] != input[0]:
        raise ValueError(
            f"grid must have the batch size of input, {input[0]}, but its shape is {grid}. "
            "To share either of them across a batch, use jax.vmap."
        )


def _check_options(mode: Any, padding: Any, align_corners: Any, shape: tuple[int, ...]) -> None:
    if _checks.is_traced(align_corners):
        raise TypeError(
            "align_corners must be True or False, but it is traced. "
            "Close over it, or list it in jax.jit's static_argnames."
        )
    # None is how PyTorch's signature spells the default.
    if not isinstance(align_corners, int | np.integer | np.bool_ | None):
        raise TypeError(f"align_corners must be True or False, but it is {align_corners!r}.")
    for name, value, choices in (("mode", mode, Mode), ("padding_mode", padding, Padding)):
        if not isinstance(value, str) or value not in get_args(choices):
            hint = " In a volume, 'bilinear' is trilinear." * (repr(value) == "'trilinear'")
            raise ValueError(
                f"{name} must be one of {get_args(choices)}, but it is {value!r}.{hint}"
            )
    if mode == "bicubic" and len(shape) == 5:
        raise ValueError(
            f"mode 'bicubic' is for images, but input is a volume of shape {shape}. "
            "Use 'bilinear' or 'nearest'."
        )


def _check_limits(input: tuple[int, ...], grid: tuple[int, ...], dtype: np.dtype) -> None:
    for name, items, sizes in (("input", "texels", input[2:]), ("grid", "points", grid[1:-1])):
        if math.prod(sizes) > _MOST_ELEMENTS:
            raise ValueError(
                f"{name} has {math.prod(sizes):,} {items} to an image, but the limit is "
                f"{_MOST_ELEMENTS:,}. Split it into tiles."
            )
    longest = 2 ** (jnp.finfo(dtype).nmant + 1)
    if max(input[2:]) > longest:
        raise ValueError(
            f"input has an axis of {max(input[2:]):,} texels, but {dtype} coordinates can tell "
            f"only {longest:,} apart. Enable float64, and pass grid in it."
        )
