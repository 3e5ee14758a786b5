"""Values on a garment's flat panels."""

from collections.abc import Mapping

import numpy as np

from jaxsim import _checks, cloth
from jaxsim._checks import Numbers
from jaxsim.viz._picture import Picture, new_figure


def plot_pattern(garment: cloth.Garment, maps: Mapping[str, Numbers] | None = None) -> Picture:
    """Draw a garment's panels side by side, once for each of `maps`, or else with their triangles.

    Each map has a title, and a value for each face or for each vertex of `garment.mesh`. The top
    of its scale is its 99th percentile.
    """
    from matplotlib.tri import Triangulation

    _checks.expect("garment", garment, cloth.Garment, "cloth.sew(pattern.panels, pattern.seams)")
    points, corners = garment.layout, np.asarray(garment.unsewn.faces)
    faces, (width, height) = np.asarray(garment.mesh.faces), np.ptp(points, axis=0)
    grid = Triangulation(points[:, 0], points[:, 1], corners)
    shown: Mapping[str, Numbers | None] = maps or {"": None}
    figure = new_figure(6.5 * len(shown), float(np.clip(5.2 * height / width, 2, 9)) + 0.6)
    for index, (title, given) in enumerate(shown.items()):
        axes = figure.add_subplot(1, len(shown), index + 1, aspect="equal", xlabel="m")
        axes.set_title(title, parse_math=False)
        if given is None:
            axes.triplot(grid, linewidth=0.3)
        else:
            values = np.asarray(given, float)
            if values.shape not in ((len(faces),), (len(garment.mesh.vertices),)):
                raise ValueError(
                    f"{title} must have a value for each of the {len(faces):,} faces or the "
                    f"{len(garment.mesh.vertices):,} vertices, but its shape is {values.shape}."
                )
            values = values if len(values) == len(faces) else values[faces].mean(axis=1)
            low, top = np.nanquantile(values, [0, 0.99])
            colours = axes.tripcolor(grid, facecolors=values, vmin=low, vmax=top)
            figure.colorbar(colours, ax=axes, shrink=0.8)
        for number, panel in enumerate(garment.panels):
            x, y = points[corners[garment.panel_of == number]].mean(axis=(0, 1))
            box = {"facecolor": "white", "alpha": 0.6, "linewidth": 0, "pad": 1}
            axes.text(
                x, y, panel.name or str(number), size=7, ha="center", bbox=box, parse_math=False
            )
    return Picture(figure)
