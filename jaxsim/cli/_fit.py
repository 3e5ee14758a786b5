"""`jaxsim fit`."""

import argparse
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import cloth, fitting, geometry, io
from jaxsim.cli import (
    _capture,
    _contact,
    _fit_clouds,
    _fit_video,
    _meshes,
    _outputs,
    _scene,
    _values,
)
from jaxsim.cli._results import Results
from jaxsim.io._lookup import find_file

SUMMARY = "Fit a fabric's parameters to the tracked motion of a mesh, point clouds or a video."

_TRAJECTORY, _CLOUDS, _VIDEO = (
    "a trajectory",
    "a folder of point clouds or a table of them",
    "a folder of frames",
)
_FOLDER_OPTIONS: dict[str, dict[str, Any]] = {
    "parameters": {
        "type": _values.names, "metavar": "NAMES",
        "help": f"what to fit. For clouds, of {', '.join(_fit_clouds.NAMES)} (default: "
        f"stretch,bending and air or drag; with --hold, also delay,grip,camera). For frames, of "
        f"{', '.join(_fit_video.NAMES)} (default: "
        "stretch,bending and, if any blows, wind)",
    },
    **_capture.FOLDER_OPTIONS,
}  # fmt: skip


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _scene.add_arguments(
        parser, pin_default="a trajectory's, or those that never move in it; none for clouds"
    )
    _contact.add_arguments(parser)
    parser.add_argument(
        "recording",
        metavar="RECORDING",
        help="a trajectory.npz from drape, your own .npz or .npy of positions in metres, a "
        "folder of point clouds, frames or masks, or a CSV file with a cloud on each row",
    )
    parser.epilog = (
        "The values of what is fitted, such as --stretch and --bending, are the first guess. Every "
        "other value that you do not give is taken from the recording, if drape made it."
    )
    group = parser.add_argument_group("fit")
    group.add_argument(
        "--fps",
        type=_values.number(0.1, 1e5),
        help="frames a second (default: from the recording's times, or else 60 for a trajectory)",
    )
    for name, least, description in (
        ("window", 2, "frames in each window of a trajectory (default: 5)"),
        ("windows", 1, "the most windows of a trajectory to fit (default: 3)"),
        ("steps", 1, "the most steps of descent (default: 30; 40 for clouds; 60 for frames)"),
    ):
        group.add_argument(f"--{name}", type=_values.whole_number(least, 10_000), help=description)
    group.add_argument(
        "--tolerance",
        type=_values.number(0, 1),
        default=0.02,
        help="the relative stiffness error to aim for, and to warn above (default: 0.02)",
    )
    for title, options in (
        ("any folder", _FOLDER_OPTIONS),
        (_CLOUDS, _fit_clouds.OPTIONS),
        (f"{_VIDEO}, chosen by --camera or a camera.json in it", _fit_video.OPTIONS),
    ):
        group = parser.add_argument_group(title)
        for name, keywords in options.items():
            group.add_argument(f"--{name}", **keywords)


def run(options: argparse.Namespace) -> None:
    os.stat(options.recording)
    kind = _TRAJECTORY
    if os.path.isdir(options.recording):
        described = find_file(Path(options.recording), "camera.json", None)
        kind = _VIDEO if options.camera or options.masks or described else _CLOUDS
    elif options.camera:
        kind = _VIDEO  # and its loader says how to make a folder of frames
    elif Path(options.recording).suffix.lower() in (".csv", ".tsv", ".txt"):
        kind = _CLOUDS
    for names, kinds in (
        (("window", "windows"), (_TRAJECTORY,)),
        (_FOLDER_OPTIONS, (_CLOUDS, _VIDEO)),
        (_fit_clouds.OPTIONS, (_CLOUDS,)),
        (_fit_video.OPTIONS, (_VIDEO,)),
    ):
        for name in () if kind in kinds else names:
            if getattr(options, name.replace("-", "_")) is not None:
                hint = " Frames need --camera." * (kind == _CLOUDS and kinds == (_VIDEO,))
                raise ValueError(
                    f"--{name} is only for {' or '.join(kinds)}, but {options.recording} is taken "
                    f"for {kind}.{hint}"
                )
    if kind == _VIDEO:
        _fit_video.run(options)
    else:
        (_fit_clouds.run if kind == _CLOUDS else _fit_trajectory)(options)


def _fit_trajectory(options: argparse.Namespace) -> None:
    recording = io.load_trajectory(options.recording)
    known = recording.settings
    chosen = _scene.settings(options, known)
    mesh = _meshes.load(options, chosen)
    _check_same_cloth(options, mesh, recording)
    _contact.take_recorded(options, known)
    options.solver = options.solver or known.get("solver")
    colliders = _contact.load_colliders(options, chosen)
    if options.fps:
        starts_later = recording.times is None or recording.times[0] > 0
        times = (np.arange(len(recording.positions)) + starts_later) / options.fps
        recording = replace(recording, times=times)
    model = _contact.build(options, mesh, _pins(options, mesh, recording))
    inputs = [options.recording, *_scene.files(options)]
    results = Results.prepare(options.out, _outputs.FIT_FILES, inputs=inputs)

    print(
        f"Fitting {len(mesh.vertices):,} vertices ({len(model.pinned):,} pinned), with density "
        f"{np.mean(chosen['density']):g} kg/m² and {_scene.surroundings(chosen)} taken as known."
    )
    fit = fitting.fabric_from_trajectory(
        model,
        _scene.fabric(chosen),
        _scene.world(chosen, colliders),
        recording,
        tolerance=options.tolerance,
        progress=not options.quiet,
        **{
            key: x
            for key in ("window", "windows", "steps", "solver")
            if (x := getattr(options, key))
        },
    )
    print_fit(fit)
    with results.writing() as folder:
        _outputs.save_fit(folder, mesh, fit)
    if fit.reason == "interrupted":
        raise KeyboardInterrupt


def print_fit(fit: fitting.FabricFit, truth: cloth.Fabric | None = None) -> None:
    print(f"{'':14}{'guess':>11}{'fitted':>11}" + (f"{'true':>11}{'error':>9}" if truth else ""))
    for name, unit in (("stretch", "N/m"), ("bending", "N·m")):
        guess, fitted = getattr(fit.history[0], name), getattr(fit.fabric, name)
        row = f"{name}, {unit}  {guess:11.4g}{fitted:11.4g}"
        if truth:
            row += f"{getattr(truth, name):11.4g}{fitted / getattr(truth, name) - 1:+9.1%}"
        print(row)
    print(
        f"Distance from the recording: {1e3 * fit.losses[0] ** 0.5:.3g} mm before and "
        f"{1e3 * fit.error:.3g} mm after (RMS). {fit.reason.capitalize()} after "
        f"{len(fit.losses) - 1} steps, at {fit.substeps:,} substeps a frame."
    )


def _check_same_cloth(
    options: argparse.Namespace, mesh: geometry.Mesh, recording: io.Recording
) -> None:
    vertices, rest = np.asarray(mesh.vertices), recording.rest_positions
    if recording.positions.shape[1] != len(vertices):
        raise ValueError(
            f"{options.recording} has {recording.positions.shape[1]} vertices, but {options.mesh} "
            f"has {len(vertices)}. It must track every vertex, in the mesh's order."
        )
    size = np.ptp(vertices, axis=0).max()
    if rest is not None and np.abs(rest - vertices).max() > 1e-3 * size:
        raise ValueError(
            f"{options.recording} was made from another rest shape than {options.mesh}: they are "
            f"{np.ptp(rest, axis=0).max():.4g} m and {size:.4g} m across. "
            "Check the file, and --scale or --size."
        )


def _pins(options: argparse.Namespace, mesh: geometry.Mesh, recording: io.Recording) -> np.ndarray:
    if options.pin:
        return _values.pins(options.pin, mesh)
    if recording.pinned is not None:
        return np.unique(recording.pinned)
    return np.flatnonzero(np.ptp(recording.positions, axis=0).max(axis=1) == 0)
