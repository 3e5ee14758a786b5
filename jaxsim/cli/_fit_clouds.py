"""`jaxsim fit`, for point clouds."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import fitting, geometry, viz
from jaxsim.cli import _capture, _outputs, _values
from jaxsim.cli._fit_job import Job

OPTIONS: dict[str, dict[str, Any]] = {
    **_capture.CLOUD_OPTIONS,
    "max-points": {
        "type": _values.whole_number(1, 10**6), "help": "to use of each cloud (default: 1000)",
    },
}  # fmt: skip


def run(options: argparse.Namespace) -> None:
    job = Job.load(options, {})
    model, first_time = job.model(), max((path.times[0] for path in job.grippers), default=0.0)
    clouds = job.capture.clouds(options, first_time=first_time)
    job.run(
        model,
        partial(fitting.fabric_from_clouds, clouds=clouds, max_points=options.max_points or 1000),
        partial(_draw, job.mesh),
        files=_capture.SCENE_FILES,
        inputs=[options.intrinsics, options.camera_pose],
    )


def _draw(mesh: geometry.Mesh, folder: Path, fit: fitting.CloudFit) -> None:
    frame = np.sum((fit.before - fit.after) ** 2, axis=(1, 2)).argmax()
    cloud, poses = fit.clouds[frame], {"guess": fit.before[frame], "fit": fit.after[frame]}
    panels = {f"{title}, {cloud.name}": (pose, cloud.points) for title, pose in poses.items()}
    picture = viz.plot_overlay(mesh, panels, farthest=max(5 * fit.error, 1e-6))
    picture.save(folder / _outputs.COMPARISON)
