"""`jaxsim fit`, for the tracks of every vertex or of markers."""

import argparse
import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import fitting, geometry, io, viz
from jaxsim.cli import _contact, _meshes, _outputs, _values
from jaxsim.cli._fit_job import Job

OPTIONS: dict[str, dict[str, Any]] = {
    "markers": {
        "help": "where the tracked points are on the mesh: their vertices in order, such as "
        "8,0,40, or a file of their places on the mesh at rest (default: every vertex is tracked)",
    },
    "window": {
        "type": _values.whole_number(2, 10_000), "help": "frames in each window (default: 5)",
    },
    "windows": {
        "type": _values.whole_number(1, 10_000), "help": "the most windows to fit (default: 3)",
    },
}  # fmt: skip


def run(options: argparse.Namespace) -> None:
    recording = io.load_trajectory(options.recording, gaps=True)
    _contact.take_recorded(options, recording.settings)
    job = Job.load(options, recording.settings)
    recording, markers = _placed(job, recording), _markers(job)
    if markers is None:
        _check_same_cloth(job, recording)
    fit = partial(
        fitting.fabric_from_trajectory,
        recording=recording, markers=markers, window=options.window, windows=options.windows,
    )  # fmt: skip
    model = job.model(_usual_pins(job, recording, markers))
    job.run(model, fit, partial(draw, job.mesh), inputs=[options.markers])


def draw(mesh: geometry.Mesh, folder: Path, fit: fitting.FabricFit) -> None:
    misses = np.nansum((fit.before - fit.recorded) ** 2, axis=(2, 3))
    worst = np.unravel_index(misses.argmax(), misses.shape)
    seen = np.isfinite(recorded := fit.recorded[worst]).all(axis=1)
    if seen.all() and np.array_equal(fit.after, fit.positions):
        picture = viz.plot_comparison(recorded, fit.before[worst], fit.after[worst], mesh=mesh)
    else:
        panels = {"fit and markers": (fit.positions[worst], recorded[seen])}
        picture = viz.plot_overlay(mesh, panels, farthest=max(5 * fit.error, 1e-6))
    picture.save(folder / _outputs.COMPARISON)


def _placed(job: Job, recording: io.Recording) -> io.Recording:
    """In metres, with y up, and with the times that the options give."""
    matrix = (job.capture.points_scale * job.capture.upright.T).astype(recording.positions.dtype)
    vectors = {x: getattr(recording, x) for x in ("positions", "velocities", "rest_positions")}
    recording = replace(recording, **{k: x @ matrix for k, x in vectors.items() if x is not None})
    if not job.options.fps:
        return recording
    # With no recorded times, frames start with the gripper's path, or one frame after a release.
    later = not job.grippers if recording.times is None else recording.times[0] > 0
    first = max((path.times[0] for path in job.grippers), default=0.0)
    times = first + (np.arange(len(recording.positions)) + later) / job.options.fps
    return replace(recording, times=times)


def _markers(job: Job) -> np.ndarray | None:
    if (text := job.options.markers) is None:
        return None
    if re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", text):
        return np.array(text.split(","), int)
    if not os.path.isfile(text):
        raise ValueError(
            f"--markers must list vertices, such as 8,0,40, or name a file, not {text!r}."
        )
    up = "y" if _meshes.is_sheet(job.options.mesh) else job.capture.up
    cloud = io.load_points(text, scale=job.chosen["scale"], up=up)
    if not isinstance(cloud, io.PointCloud) or cloud.dropped:
        raise ValueError(f"{text} must hold one finite point for each marker.")
    return cloud.points


def _check_same_cloth(job: Job, recording: io.Recording) -> None:
    options, vertices, rest = job.options, np.asarray(job.mesh.vertices), recording.rest_positions
    if recording.positions.shape[1] != len(vertices):
        if rest is not None and recording.faces is None:
            return  # these are the markers' places
        raise ValueError(
            f"{options.recording} has {recording.positions.shape[1]} vertices, but {options.mesh} "
            f"has {len(vertices)}. It must track every vertex, in the mesh's order, unless "
            "--markers says where its points are."
        )
    size = np.ptp(vertices, axis=0).max()
    if rest is not None and np.abs(rest - vertices).max() > 1e-3 * size:
        raise ValueError(
            f"{options.recording} was made from another rest shape than {options.mesh}: they are "
            f"{np.ptp(rest, axis=0).max():.4g} m and {size:.4g} m across. "
            "Check the file, and --scale or --size."
        )


def _usual_pins(job: Job, recording: io.Recording, markers: np.ndarray | None) -> np.ndarray:
    if markers is not None or recording.positions.shape[1] != len(job.mesh.vertices):
        if job.options.pin is None and not job.grippers:
            raise ValueError(
                "Markers do not say where the cloth is held. Give --pin, or --pin none."
            )
        return np.zeros(0, int)
    if recording.pinned is not None:
        return np.unique(recording.pinned)
    spans = np.fmax.reduce(recording.positions) - np.fmin.reduce(recording.positions)
    return np.flatnonzero(spans.max(axis=1) == 0)
