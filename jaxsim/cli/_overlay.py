"""A picture of a cloud over the simulated cloth, before and after a fit."""

import numpy as np

from jaxsim import fitting, geometry, viz
from jaxsim.viz._drawing import view_of
from jaxsim.viz._picture import new_figure

_MOST_POINTS = 4000


def save(path: str, mesh: geometry.Mesh, fit: fitting.CloudFit) -> None:
    """Draw the frame that the fit changed most, with each point coloured by its distance."""
    frame = np.sum((fit.before - fit.after) ** 2, axis=(1, 2)).argmax()
    cloud, poses = fit.clouds[frame], {"guess": fit.before[frame], "fit": fit.after[frame]}
    points = np.random.default_rng(0).permutation(cloud.points)[:_MOST_POINTS]
    view = view_of(np.stack([*poses.values()]))
    left, bottom = view.centre[:2] - 0.6 * view.span

    figure = new_figure(9.5, 4.6)
    figure.suptitle(cloud.name, parse_math=False)
    for axes, (title, pose) in zip(figure.subplots(1, 2), poses.items(), strict=True):
        distances = geometry.closest_point(mesh.with_vertices(pose), points).distance
        axes.triplot(*(pose @ view.axes[:2].T).T, np.asarray(mesh.faces), color="0.4", lw=0.5)
        dots = axes.scatter(
            *(points @ view.axes[:2].T).T, c=1e3 * distances, s=4, vmin=0, vmax=1e4 * fit.error
        )
        axes.set(title=title, aspect="equal")
        axes.axis((left, left + 1.2 * view.span, bottom, bottom + 1.2 * view.span))
        axes.set_axis_off()
    figure.colorbar(dots, ax=figure.axes, label="distance from the cloth, mm", extend="max")
    viz.Picture(figure).save(path)
