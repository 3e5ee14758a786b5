"""`jaxsim fit`, for a folder of point clouds."""

import argparse
import math
import os
from typing import Any

import numpy as np

from jaxsim import fitting, geometry, io, viz
from jaxsim.cli import _capture, _contact, _outputs, _overlay, _scene, _values
from jaxsim.io._placement import Placement

NAMES = ("stretch", "bending", "drag", "damping", "density", "friction", "delay")

#: Each is None unless it is given, and these go to `fabric_from_clouds` as they are.
_PASSED: dict[str, dict[str, Any]] = {
    "gripper-radius": {
        "type": _values.number(0), "help": "a gripper's reach, in m (default: 0.02)",
    },
    "delay": {
        "type": _values.number(),
        "help": "how much later the clouds' times are than the gripper's, in s (default: 0)",
    },
    "settle": {
        "type": _values.number(0, 60, at_low=True), "metavar": "SECONDS",
        "help": "let the cloth come to rest for this long before the first cloud (default: 0)",
    },
    "max-points": {
        "type": _values.whole_number(1, 10**6), "help": "to use of each cloud (default: 1000)",
    },
}  # fmt: skip
OPTIONS = {
    **_capture.OPTIONS,
    "start": {"metavar": "MESH", "help": "the cloth's pose at the first cloud (default: MESH)"},
    **_PASSED,
}


def run(options: argparse.Namespace) -> None:
    _values.check_names(options.parameters, NAMES)
    chosen = _scene.settings(options, {})
    upright = Placement.of(1.0, options.up or "y", None).rotation

    def turned(mesh: geometry.Mesh) -> geometry.Mesh:
        return mesh.with_vertices(np.asarray(mesh.vertices) @ upright.T)

    mesh = start = turned(_scene.load_mesh(options, chosen))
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
    grippers = _capture.load_grippers(options)
    first_time = max((path.times[0] for path in grippers), default=0.0)
    clouds = _capture.load_clouds(options, upright, first_time=first_time)

    inputs = [options.mesh, options.start, options.times, options.intrinsics, options.camera_pose]
    inputs += [options.recording, *options.collider, *(options.gripper or ())]
    folder = _outputs.prepare(options.out, _outputs.FIT_FILES, inputs=[*filter(None, inputs)])

    print(f"Fitting {len(mesh.vertices):,} vertices ({len(model.pinned):,} pinned).")
    keys = [name.replace("-", "_") for name in (*_PASSED, "parameters", "steps")]
    fit = fitting.fabric_from_clouds(
        model,
        _scene.fabric(chosen),
        _scene.world(chosen, colliders),
        clouds,
        gripper=grippers,
        start=start.vertices,
        tolerance=options.tolerance,
        progress=not options.quiet,
        **{key: value for key in keys if (value := getattr(options, key)) is not None},
    )
    _print(fit)
    _save(folder, mesh, fit)
    if fit.reason == "interrupted":
        raise KeyboardInterrupt


def _print(fit: fitting.CloudFit) -> None:
    print(f"{'':15}{'guess':>11}{'fitted':>11}  uncertainty")
    for name, found in fit.parameters.items():
        doubt = f"± {found.uncertainty:.2g}"
        if not found.determined:
            doubt = "not determined"
        elif name != "delay":
            doubt += f" ({found.uncertainty / found.value:.1%})"
        # A delay may be as large as a Unix time.
        style = "10.4f" if name == "delay" else "10.4g"
        print(
            f"{_outputs.label(name):15} {found.history[0]:{style}} {found.value:{style}}  {doubt}"
        )
    known = [
        f"{name} {getattr(fit.world if name == 'drag' else fit.fabric, name):g} {unit}"
        for name, unit in _outputs.UNITS.items()
        if name in NAMES and name not in (*fit.parameters, "friction", "delay")
    ]
    print(
        "Uncertainties are one standard deviation"
        + (f", and take as known: {', '.join(known)}." if known else ".")
    )
    print(
        f"Distance from the points: {1e3 * fit.errors[0]:.3g} mm before and {1e3 * fit.error:.3g} "
        f"mm after, with noise of {1e3 * fit.noise:.3g} mm and {1 - fit.inliers:.0%} outliers. "
        f"{fit.reason.capitalize()} after {len(fit.errors) - 1} steps, at {fit.substeps:,} "
        "substeps a frame."
    )


def _save(folder: os.PathLike[str], mesh: geometry.Mesh, fit: fitting.CloudFit) -> None:
    report, losses, comparison = paths = [os.path.join(folder, name) for name in _outputs.FIT_FILES]
    parameters = {
        name: {
            "value": found.value,
            "uncertainty": found.uncertainty if math.isfinite(found.uncertainty) else None,
            "determined": found.determined,
        }
        for name, found in fit.parameters.items()
    }
    _outputs.save_fabric(report, fit, noise=fit.noise, inliers=fit.inliers, parameters=parameters)
    curves = {_outputs.label(name): found.history for name, found in fit.parameters.items()}
    viz.plot_losses(fit.errors, label="distance from the points, m", parameters=curves).save(losses)
    _overlay.save(comparison, mesh, fit)
    print("Wrote", ", ".join(paths))
