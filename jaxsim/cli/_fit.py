"""`jaxsim fit`."""

import argparse
import warnings
from dataclasses import replace

import numpy as np

from jaxsim import cloth, fitting, geometry, io
from jaxsim.cli import _outputs, _scene, _values

SUMMARY = "Fit a fabric's stretch and bending to the recorded motion of a mesh."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _scene.add_arguments(parser, pin_default="the recording's, or else those that never move")
    parser.add_argument(
        "recording",
        metavar="RECORDING",
        help="a trajectory.npz from drape, or your own .npz or .npy of positions in metres",
    )
    parser.epilog = (
        "--stretch and --bending are the first guess. Every other value that you do not give is "
        "taken from the recording, if drape made it."
    )
    group = parser.add_argument_group("fit")
    group.add_argument(
        "--fps",
        type=_values.number(0.1, 1e5),
        help="frames a second (default: from the recording's times, or else 60)",
    )
    for name, least, default, description in (
        ("window", 2, 5, "frames in each window"),
        ("windows", 1, 3, "the most windows to fit"),
        ("steps", 1, 30, "the most steps of descent"),
    ):
        group.add_argument(
            f"--{name}",
            type=_values.whole_number(least, 10_000),
            default=default,
            help=f"{description} (default: {default})",
        )
    group.add_argument(
        "--tolerance",
        type=_values.number(0, 1),
        default=0.02,
        help="the relative stiffness error to aim for, and to warn above (default: 0.02)",
    )


def run(options: argparse.Namespace) -> None:
    recording = io.load_trajectory(options.recording)
    # What is to be found must come from the motion, even when the file happens to say it.
    known = {k: v for k, v in recording.settings.items() if k not in ("stretch", "bending")}
    chosen = _scene.settings(options, known)
    mesh = _scene.load_mesh(options, chosen)
    _check_same_cloth(options, mesh, recording)
    if known.get("colliders") or known.get("self_collision"):
        warnings.warn(
            "The recording was made with --collider or --self-collision, which fit leaves out. "
            "The fabric will be wrong if the cloth touches anything but the ground.",
            stacklevel=1,
        )
    if options.fps:
        starts_later = recording.times is None or recording.times[0] > 0
        times = (np.arange(len(recording.positions)) + starts_later) / options.fps
        recording = replace(recording, times=times)
    model = cloth.build(mesh, pinned=_pins(options, mesh, recording))
    inputs = [options.mesh, options.recording]
    folder = _outputs.prepare(options.out, _outputs.FIT_FILES, inputs=inputs)

    print(
        f"Fitting {len(mesh.vertices):,} vertices ({len(model.pinned):,} pinned), with density "
        f"{chosen['density']:g} kg/m² and drag {chosen['drag']:g}/s taken as known."
    )
    fit = fitting.fabric_from_trajectory(
        model,
        _scene.fabric(chosen),
        _scene.world(chosen),
        recording,
        window=options.window,
        windows=options.windows,
        steps=options.steps,
        tolerance=options.tolerance,
        progress=not options.quiet,
    )
    print_fit(fit)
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
