"""`jaxsim fit`, for a folder of frames or masks."""

import argparse
import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import cloth, fitting, io, viz
from jaxsim.cli import _contact, _meshes, _outputs, _scene, _stage, _values
from jaxsim.cli._ledger import CHECKPOINT
from jaxsim.cli._results import Results
from jaxsim.fitting._chain import NAMES

FILES = (*_outputs.FIT_FILES, "comparison.gif", "fit.html", CHECKPOINT)
OPTIONS: dict[str, dict[str, Any]] = {
    "camera": {"metavar": "JSON", "help": "the camera file (default: the folder's camera.json)"},
    "masks": {"action": "store_true", "default": None, "help": "fit masks of the cloth"},
    "max-width": {
        "type": _values.whole_number(8, 8192),
        "help": "average blocks of pixels until frames are at most this wide (default: 128)",
    },
    "samples": {"type": _values.whole_number(1, 4096), "help": "per pixel (default: 4)"},
    "seed": {
        "type": _values.whole_number(0, 2**31 - 1), "help": "of the random numbers (default: 0)",
    },
    "no-edges": {
        "action": "store_true", "default": None,
        "help": "leave the motion of outlines and shadows out of the gradient, for comparison",
    },
    **_stage.OPTIONS,
}  # fmt: skip


def run(options: argparse.Namespace, truth: Mapping[str, float] | None = None) -> None:
    _values.check_names(options.parameters, NAMES)
    if options.pin is None:
        raise ValueError("A video does not say where the cloth is held. Give --pin, or --pin none.")
    if "drag" in (options.parameters or ()) and options.drag is None:
        options.drag = 1.0
    recorded = _settings_of_checkpoint(options)
    chosen = _scene.settings(options, recorded)
    mesh = _meshes.load(options, chosen)
    world = _scene.world(chosen, _contact.load_colliders(options, chosen))
    model = _contact.build(options, mesh, _values.pins(options.pin, mesh))
    video = io.load_video(
        options.recording,
        camera=options.camera,
        masks=bool(options.masks),
        fps=options.fps,
        times=options.times,
        pattern=options.pattern,
        max_width=options.max_width or 128,
    )
    scene = _stage.load_scene(options, chosen, mesh)
    inputs = [options.camera, options.times, options.texture]
    inputs += [options.recording, *_scene.files(options), *(options.prop or ())]
    results = Results.prepare(options.out, FILES, inputs=inputs, resumes=True)

    frames, height, width = video.frames.shape[:3]
    print(
        f"Fitting {len(mesh.vertices):,} vertices ({len(model.pinned):,} pinned) to {frames:,} "
        f"{'masks' if options.masks else 'frames'} of {width} × {height}. The first step compiles "
        "for a minute or two.",
        flush=True,
    )
    fit = fitting.fabric_from_video(
        model,
        _scene.fabric(chosen),
        world,
        video,
        scene,
        key=jax.random.key(options.seed or 0),
        parameters=options.parameters,
        edges=not options.no_edges,
        tolerance=options.tolerance,
        solver=options.solver or recorded.get("solver", "auto"),
        checkpoint=results.folder / FILES[-1],
        before_checkpoint=functools.cache(results.set_aside),
        progress=not options.quiet,
        **{key: value for key in ("steps", "samples") if (value := getattr(options, key))},
    )
    _print(fit, truth or {})
    with results.writing() as folder:
        _save(folder, model, video, fit)
    if fit.reason == "interrupted":
        print("Run the same command again to go on.")
        raise KeyboardInterrupt


def _settings_of_checkpoint(options: argparse.Namespace) -> _scene.Settings:
    """What the options left unsaid meant, if the fit to go on with is in a version 1 file."""
    try:
        version = json.loads(Path(options.out, FILES[-1]).read_bytes())["version"]
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    if version != 1:
        return {}
    print(f"{FILES[-1]} is of version 1, so this fit has its solver, and no wrinkles or shear.")
    density = _scene.named_fabric(options.fabric).density
    return {"density": density, "drag": 1.0, "solver": "xpbd"}


def _print(fit: fitting.VideoFit, truth: Mapping[str, float]) -> None:
    print(f"{'':15}{'guess':>11}{'fitted':>11}" + f"{'true':>11}{'error':>9}" * bool(truth))
    for name, values in fit.history.items():
        row = f"{_outputs.label(name):15}{values[0]:11.4g}{values[-1]:11.4g}"
        if truth:
            row += f"{truth[name]:11.4g}{values[-1] / truth[name] - 1:+9.1%}"
        print(row)
    resumed = f" ({fit.resumed} of them from an earlier run)" * bool(fit.resumed)
    print(
        f"Miss of a pixel: {fit.initial_error:.3g} before and {fit.error:.3g} after (RMS). "
        f"{fit.reason.capitalize()} after {len(fit.losses)} steps{resumed}, at {fit.substeps:,} "
        "substeps a frame."
    )


def _save(folder: Path, model: cloth.Model, video: io.Video, fit: fitting.VideoFit) -> None:
    report, losses, still, moving, page = [folder / name for name in FILES[:-1]]
    found: dict[str, Any] = {name: {"value": values[-1]} for name, values in fit.history.items()}
    wind = fit.world.wind
    velocity = np.asarray(wind.velocity).tolist() if isinstance(wind, cloth.Wind) else None
    _outputs.save_fabric(report, fit, parameters=found, wind=velocity)
    curves = {_outputs.label(name): values for name, values in fit.history.items()}
    viz.plot_losses(fit.losses, label="mean squared miss", parameters=curves).save(losses)

    count = len(video.frames)
    worst = np.square(fit.before - video.frames).reshape(count, -1).sum(axis=1).argmax()
    viz.plot_comparison(video.frames[worst], fit.before[worst], fit.after[worst]).save(still)
    frame_dt = float(np.median(np.diff(video.times)))
    clips = {"video": video.frames, "first guess": fit.before, "fit": fit.after}
    zoom = math.ceil(256 / video.frames.shape[2])
    viz.save_video_gif(moving, clips, frame_dt=frame_dt, zoom=zoom)
    _outputs.save_player(page, model, fit.positions, fit.world, frame_dt)
