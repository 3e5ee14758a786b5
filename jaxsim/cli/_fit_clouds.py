"""`jaxsim fit`, for point clouds."""

import argparse
import math
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import fitting, geometry, io, viz
from jaxsim.cli import _capture, _contact, _meshes, _outputs, _scene, _values
from jaxsim.cli._results import Results

NAMES = (
    *("stretch", "shear", "bending", "damping", "density"),
    *("air", "drag", "friction", "delay", "grip", "camera"),
)
_FILES = (*_outputs.FIT_FILES, *_capture.SCENE_FILES)

#: Each is None unless it is given, and these go to `fabric_from_clouds` as they are.
_PASSED: dict[str, dict[str, Any]] = {
    "gripper-radius": {
        "type": _values.number(0), "help": "a gripper's reach, in m (default: 0.02)",
    },
    "delay": {
        "type": _values.number(),
        "help": "how much later the clouds' times are than the gripper's, in s (default: 0). If "
        "it is fitted, it is looked for up to 1 s either way",
    },
    "settle": {
        "type": _values.number(0, 60, at_low=True), "metavar": "SECONDS",
        "help": "let the cloth come to rest for this long before the first cloud (default: 0, or "
        "2 with --hold and no --start)",
    },
    "max-points": {
        "type": _values.whole_number(1, 10**6), "help": "to use of each cloud (default: 1000)",
    },
}  # fmt: skip
OPTIONS = {
    **_capture.OPTIONS,
    "hold": {
        "action": "append", "metavar": "VERTICES",
        "help": "what the gripper holds, named as for --pin; one for each --gripper. The cloth is "
        "hung from these where the first clouds show it, unless --start places it",
    },
    "start": {"metavar": "MESH", "help": "the cloth's pose at the first cloud (default: MESH)"},
    **_PASSED,
}  # fmt: skip


def run(options: argparse.Namespace) -> None:
    _values.check_names(options.parameters, NAMES)
    _check_grippers(options)
    if "drag" in (named := options.parameters or ()) and options.drag is None:
        options.drag = 1.0
    if "air" in named and options.air is None:
        options.air = _scene.settings(options, {})["air"]
    chosen, capture = _scene.settings(options, {}), _capture.Capture.of(options)
    upright = capture.upright

    def turned(mesh: geometry.Mesh) -> geometry.Mesh:
        return mesh.with_vertices(np.asarray(mesh.vertices) @ upright.T)

    mesh = _meshes.load(options, chosen)
    mesh = start = mesh if _meshes.is_sheet(options.mesh) else turned(mesh)
    if options.start:
        start = turned(io.load_mesh(options.start, scale=chosen["scale"]))
        if len(start.vertices) != len(mesh.vertices):
            raise ValueError(
                f"{options.start} has {len(start.vertices)} vertices, but {options.mesh} has "
                f"{len(mesh.vertices)}. It must be the same mesh in another pose."
            )
    if options.wind:
        chosen["wind"] = (upright @ options.wind).tolist()
    colliders = [turned(collider) for collider in _contact.load_colliders(options, chosen)]
    model = _contact.build(options, mesh, _values.pins(options.pin or "none", start))
    held = [_values.pins(text, start, option="--hold") for text in options.hold or ()]
    grippers = capture.grippers(options.gripper)
    first_time = max((path.times[0] for path in grippers), default=0.0)
    clouds = capture.clouds(options, first_time=first_time)

    inputs = [options.start, options.times, options.intrinsics, options.camera_pose]
    inputs += [options.recording, *_scene.files(options), *(options.gripper or ())]
    results = Results.prepare(options.out, _FILES, inputs=inputs)

    print(
        f"Fitting {len(mesh.vertices):,} vertices ({len(model.pinned):,} pinned, "
        f"{sum(map(len, held)):,} held) in {_scene.surroundings(chosen)}.",
        flush=True,
    )
    keys = [name.replace("-", "_") for name in (*_PASSED, "parameters", "steps", "solver")]
    fit = fitting.fabric_from_clouds(
        model,
        _scene.fabric(chosen),
        _scene.world(chosen, colliders),
        clouds,
        gripper=grippers,
        hold=held or None,
        start=start.vertices if options.start else None,
        tolerance=options.tolerance,
        progress=not options.quiet,
        **{key: value for key in keys if (value := getattr(options, key)) is not None},
    )
    found = {name: _as_given(each, upright) for name, each in fit.parameters.items()}
    _print(fit, found)
    with results.writing() as folder:
        _save(folder, mesh, fit, found, capture)
    if fit.reason == "interrupted":
        raise KeyboardInterrupt


def _check_grippers(options: argparse.Namespace) -> None:
    if not options.gripper:
        for name in ("gripper_scale", "gripper_radius", "delay", "hold"):
            if getattr(options, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} needs a path. Add --gripper CSV.")
        if unused := sorted(Path(options.recording).glob("*[Gg]ripper*")):
            warnings.warn(f"{unused[0]} is not used unless --gripper names it.", stacklevel=1)
    elif options.hold and len(options.hold) != len(options.gripper):
        raise ValueError(
            f"There must be one --hold for each --gripper, but there are {len(options.hold)} and "
            f"{len(options.gripper)}. For several vertices, write --hold 0,8."
        )


def _as_given(found: fitting.FittedParameter, upright: np.ndarray) -> fitting.FittedParameter:
    """A vector in the axes of the user's files."""
    if not np.ndim(found.value):
        return found
    return replace(
        found,
        value=found.value @ upright,
        uncertainty=found.uncertainty[..., abs(upright).argmax(axis=0)],
        history=found.history @ upright,
    )


def _print(fit: fitting.CloudFit, parameters: dict[str, fitting.FittedParameter]) -> None:
    print(f"{'':19}{'guess':>11}{'fitted':>11}  uncertainty")
    for name, found in parameters.items():
        # A delay may be as large as a Unix time.
        linear = name == "delay" or np.ndim(found.value) > 0
        style, rows = (
            "10.4f" if linear else "10.4g",
            map(np.ravel, (found.history[0], found.value, found.uncertainty)),
        )
        for i, (guess, value, deviation) in enumerate(zip(*rows, strict=True)):
            doubt = f"± {deviation:.2g}" + ("" if linear else f" ({deviation / value:.1%})")
            if not found.determined:
                doubt = "not determined" + f" ({doubt})" * bool(linear and deviation < math.inf)
            axis = f" {'xyz'[i % 3]}" * (np.ndim(found.value) > 0)
            axis += str(i // 3 + 1) * (np.ndim(found.value) > 1)
            print(f"{_outputs.label(name, axis):19} {guess:{style}} {value:{style}}  {doubt}")
    values = {name: getattr(fit.fabric, name, None) for name in NAMES}
    known = [
        f"{name} {np.mean(value):g} {_outputs.UNITS[name]}"
        for name, value in (values | {"drag": fit.world.drag or None}).items()
        if name not in parameters and value is not None
    ]
    print(
        "Uncertainties are one standard deviation"
        + (f", and take as known: {', '.join(known)}." if known else ".")
    )
    print(
        f"Distance from the points: {1e3 * fit.errors[0]:.3g} mm before and {1e3 * fit.error:.3g} "
        f"mm after, with noise of {1e3 * fit.noise:.3g} mm and {1 - fit.inliers:.0%} outliers. "
        + f"The clouds' times jitter by {1e3 * fit.jitter:.2g} ms. "
        * bool(fit.jitter)
        + f"{fit.reason.capitalize()} after {len(fit.errors) - 1} steps, at {fit.substeps:,} "
        "substeps a frame."
    )


def _save(
    folder: Path,
    mesh: geometry.Mesh,
    fit: fitting.CloudFit,
    parameters: dict[str, fitting.FittedParameter],
    capture: _capture.Capture,
) -> None:
    report, losses, comparison, scene, rig = [folder / name for name in _FILES]
    listed = {
        name: {
            "value": found.value,
            "uncertainty": np.where(np.isfinite(found.uncertainty), found.uncertainty, None),
            "determined": found.determined,
        }
        for name, found in parameters.items()
    }
    details = {"noise": fit.noise, "inliers": fit.inliers, "jitter": fit.jitter}
    _outputs.save_fabric(report, fit, **details, parameters=listed)
    fitting.save_experiment(scene, fit.experiment, mesh)
    capture.save(rig)

    curves = {
        _outputs.label(name): found.history
        for name, found in parameters.items()
        if found.history.ndim == 1
    }
    viz.plot_losses(fit.errors, label="distance from the points, m", parameters=curves).save(losses)
    frame = np.sum((fit.before - fit.after) ** 2, axis=(1, 2)).argmax()
    cloud, poses = fit.clouds[frame], {"guess": fit.before[frame], "fit": fit.after[frame]}
    panels = {f"{title}, {cloud.name}": (pose, cloud.points) for title, pose in poses.items()}
    viz.plot_overlay(mesh, panels, farthest=max(5 * fit.error, 1e-6)).save(comparison)
