"""Plots of images, of their derivatives and of their differences."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._srgb import to_srgb
from jaxsim.viz._picture import Picture, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: One image, a stack or list of them, or several by their titles.
Images: TypeAlias = Numbers | Mapping[str, Numbers]

_COLUMNS, _MOST_PANELS, _PANEL_INCHES = 4, 64, 3.2
_FAULT = (0.0, 1.0, 0.0)  # the colour of NaN and infinity


def plot_images(images: Images, *, srgb: bool = True) -> Picture:
    """Show linear images side by side. Pixels that are NaN or infinite are bright green.

    Args:
        images: `(height, width)` or `(height, width, 3)`, with 1 for white; or a stack or a list
            of those; or a dict of them by title. At most 64.
        srgb: Whether to encode the values as colours. Pass False for masks and other data.
    """
    panels = _panels(images)
    figure, grid = _grid(panels, min(len(panels), _COLUMNS))
    for axes, (_, image) in zip(grid, panels, strict=True):
        axes.imshow(displayed(image, srgb=srgb), interpolation="nearest")
    return Picture(figure)


def plot_derivatives(images: Images, *, limit: float | None = None) -> Picture:
    """Show signed images on one scale: red is positive, blue negative and white zero.

    Args:
        images: As for `plot_images`. A colour image shows the mean of its channels.
        limit: The value of full red. The default is the 99th percentile of the sizes that are not
            zero, so that a few noisy pixels do not wash out the rest.
    """
    panels = _panels(images)
    if limit is not None:
        _checks.floats("limit", limit, (), sign="positive")
    figure, grid = _grid(panels, min(len(panels), _COLUMNS))
    _draw_signed(figure, grid, [image.mean(axis=2) for _, image in panels], limit, "")
    return Picture(figure)


def compare_images(named: Mapping[str, Numbers]) -> Picture:
    """Three images, and under the last two how each differs from the first."""
    panels = _panels(named)
    if len({image.shape for _, image in panels}) > 1:
        shapes = ", ".join(f"{name} is {np.shape(image)}" for name, image in named.items())
        raise ValueError(f"The images must have one shape, but {shapes}.")
    (_, target), *others = panels
    misses = [(f"{np.sqrt(np.mean((x - target) ** 2)):.3g} RMS", x - target) for _, x in others]
    figure, grid = _grid([*panels, ("", target), *misses], 3)
    for axes, (_, image) in zip(grid, panels, strict=False):
        axes.imshow(displayed(image, srgb=image.shape[2] == 3), interpolation="nearest")
    means = [miss.mean(axis=2) for _, miss in misses]
    _draw_signed(figure, grid[4:], means, None, "less the target")
    return Picture(figure)


def as_image(name: str, value: Any, *, frames: bool = False) -> np.ndarray:
    """`value` as floats, with a last axis of one or three channels."""
    if _checks.is_traced(value):
        raise TypeError(f"{name} is traced, but pictures are drawn on the host. Do it outside jit.")
    array = np.asarray(value)
    shape, leading = array.shape, "frames, " * frames
    array = array[..., None] if array.ndim == 2 + frames else array
    if array.ndim != 3 + frames or array.shape[-1] not in (1, 3) or not array.size:
        raise ValueError(
            f"{name} must have shape ({leading}height, width) or ({leading}height, width, 3), "
            f"but its shape is {shape}."
        )
    if array.dtype == np.uint8 and array.max() > 1:
        raise TypeError(
            f"{name} must hold linear floats, with 1 for white, but its dtype is uint8. "
            "io.load_image decodes 8-bit files."
        )
    return array.astype(np.float32)


def displayed(image: np.ndarray, *, srgb: bool) -> np.ndarray:
    """RGB from 0 to 1."""
    levels = np.clip(image, 0, 1)
    finite = np.isfinite(image).all(axis=-1, keepdims=True)
    return np.where(finite, np.minimum(to_srgb(levels), 1) if srgb else levels, _FAULT)


def _panels(images: Any) -> list[tuple[str, np.ndarray]]:
    if isinstance(images, Mapping):
        titled = [(str(title), image) for title, image in images.items()]
    else:
        row = np.shape(images[0]) if isinstance(images, list | tuple) and images else None
        row = np.shape(images)[1:] if row is None else row
        several = len(row) > 2 or (len(row) == 2 and row[1] > 4)
        titled = [("", image) for image in (images if several else [images])]
    if not 0 < len(titled) <= _MOST_PANELS:
        raise ValueError(f"A picture holds 1 to {_MOST_PANELS} images, not {len(titled):,}.")
    return [(title, as_image(title or "An image", image)) for title, image in titled]


def _grid(panels: list[tuple[str, np.ndarray]], columns: int) -> tuple["Figure", list[Any]]:
    rows = -(-len(panels) // columns)
    tallest = np.clip(max(image.shape[0] / image.shape[1] for _, image in panels), 0.25, 2)
    figure = new_figure(_PANEL_INCHES * columns + 0.6, (_PANEL_INCHES * tallest + 0.35) * rows)
    grid = [figure.add_subplot(rows, columns, place + 1) for place in range(len(panels))]
    for axes, (title, _) in zip(grid, panels, strict=True):
        axes.set_title(title, parse_math=False)
        axes.set_axis_off()
    return figure, grid


def _draw_signed(
    figure: "Figure", grid: list[Any], images: list[np.ndarray], limit: float | None, label: str
) -> None:
    from matplotlib import colormaps

    if limit is None:
        sizes = np.abs(np.concatenate([x[np.isfinite(x) & (x != 0)] for x in images]))
        limit = float(np.quantile(sizes, 0.99)) if sizes.size else 1.0
    colours = colormaps["RdBu_r"].with_extremes(bad=_FAULT)
    for axes, image in zip(grid, images, strict=True):
        drawn = axes.imshow(image, colours, vmin=-limit, vmax=limit, interpolation="nearest")
    figure.colorbar(drawn, ax=grid, label=label, extend="both", shrink=0.9)
