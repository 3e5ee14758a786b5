"""Plots of fits."""

from collections.abc import Mapping

import numpy as np

from jaxsim._checks import Numbers
from jaxsim.geometry import Mesh
from jaxsim.io import Curve, FabricTests
from jaxsim.viz._drawing import draw, poses, view_of
from jaxsim.viz._images import compare_images
from jaxsim.viz._picture import Picture, new_figure


def plot_losses(
    losses: Numbers, *, label: str = "loss", parameters: Mapping[str, Numbers] | None = None
) -> Picture:
    """Plot the loss at each step, and beside it any `parameters`, by their labels."""
    curves = [(label, losses), *(parameters or {}).items()]
    figure = new_figure(3.8 * len(curves), 3.2)
    for index, (name, curve) in enumerate(curves):
        values = np.asarray(curve, float)
        if values.ndim != 1 or not values.size:
            raise ValueError(f"{name} must be a list of numbers, but its shape is {values.shape}.")
        axes = figure.add_subplot(1, len(curves), index + 1)
        axes.plot(values, marker="o", markersize=3)
        axes.set(xlabel="step", yscale="log" if (values > 0).all() else "linear")
        axes.locator_params(axis="x", integer=True)
        axes.set_title(name, parse_math=False)
        axes.grid(alpha=0.3)
    return Picture(figure)


def plot_comparison(
    target: Numbers, before: Numbers, after: Numbers, *, mesh: Mesh | None = None
) -> Picture:
    """Show a target beside a fit's start and end, and how far each is from it.

    They are images; or, with `mesh`, `(n, 3)` positions of its vertices.
    """
    named = {"target": target, "before": before, "after": after}
    return compare_images(named) if mesh is None else _compare_poses(named, mesh)


def _compare_poses(named: Mapping[str, Numbers], mesh: Mesh) -> Picture:
    from matplotlib import cm, colors

    shapes = np.stack([poses(name, pose, mesh, frames=False) for name, pose in named.items()])
    millimetres = 1e3 * np.linalg.norm(shapes - shapes[0], axis=2)
    top = float(np.quantile(millimetres, 0.99, axis=1).max()) or 1.0
    scale = cm.ScalarMappable(colors.Normalize(0, top), "YlOrRd")
    view, faces = view_of(shapes), np.asarray(mesh.faces)

    figure = new_figure(11.5, 3.9)
    for index, (title, shape, distance) in enumerate(zip(named, shapes, millimetres, strict=True)):
        colours = None
        if index:
            colours = scale.to_rgba(distance[faces].mean(axis=1))[:, :3]
            title += f": {np.sqrt(np.mean(distance**2)):.3g} mm RMS"
        axes = figure.add_subplot(1, 3, index + 1, title=title)
        axes.imshow(draw(shape, faces, view, 500, colours=colours))
        axes.set_axis_off()
    figure.colorbar(scale, ax=figure.axes, label="distance from the target, mm", shrink=0.8)
    return Picture(figure)


def plot_strip_tests(
    tests: FabricTests,
    simulated: Mapping[tuple[str, str], Curve] | None = None,
    *,
    title: str = "",
) -> Picture:
    """Plot each stretch test's pulls, with any curves from `fitting.simulate_tests`."""
    keys = [key for key in tests.strips if key[1].startswith("S")]
    if not keys:
        raise ValueError("tests has no stretch test to plot.")
    rows, columns = sorted({name for _, name in keys})[::-1], list(dict(keys))
    figure = new_figure(3.2 * len(columns), 2.6 * len(rows))
    figure.suptitle(title, parse_math=False)
    for key in keys:
        strip, place = tests.strips[key], rows.index(key[1]) * len(columns) + columns.index(key[0])
        axes = figure.add_subplot(len(rows), len(columns), place + 1)
        curves = [(pull, "0.6", "measured") for pull in strip.loading]
        curves += [(simulated[key], "C0", "simulated")] if simulated and key in simulated else []
        lines = {
            label: axes.plot(100 * (curve.distances / strip.length - 1), curve.forces, colour)[0]
            for curve, colour, label in curves
        }
        axes.set(xlabel="strain, %", ylabel="force, N")
        axes.set_title(f"{key[0]}, {100 * strip.length:.0f} cm", parse_math=False)
        axes.grid(alpha=0.3)
        if not place:
            axes.legend(lines.values(), lines)
    return Picture(figure)
