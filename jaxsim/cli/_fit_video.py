"""`jaxsim fit`, for a folder of frames or masks."""

import argparse
import json
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxsim import cloth, fitting, io, viz
from jaxsim.cli import _outputs, _scene, _stage, _values
from jaxsim.cli._fit_job import Job
from jaxsim.cli._ledger import CHECKPOINT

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
    if options.pin is None and not options.gripper:
        raise ValueError("A video does not say where the cloth is held. Give --pin, or --pin none.")
    job = Job.load(options, _settings_of_checkpoint(options))
    model, video = (
        job.model(),
        io.load_video(
            options.recording,
            camera=options.camera,
            masks=bool(options.masks),
            fps=options.fps,
            times=options.times,
            pattern=options.pattern,
            max_width=options.max_width or 128,
        ),
    )
    if job.grippers and video.times[0] == 0:
        # Frames that count from 0 start with the gripper's path.
        video = replace(video, times=video.times + max(0, *(x.times[0] for x in job.grippers)))
    fit = partial(
        fitting.fabric_from_video,
        video=video,
        scene=_stage.load_scene(options, job.chosen, job.mesh),
        key=jax.random.key(options.seed or 0),
        samples=options.samples or 4,
        edges=not options.no_edges,
    )
    frames, height, width = video.frames.shape[:3]
    print(
        f"Read {frames:,} {'masks' if options.masks else 'frames'} of {width} × {height}. The "
        "first step compiles for a minute or two."
    )
    inputs = [options.camera, options.texture, *(options.prop or ())]
    job.run(model, fit, partial(_draw, model, video), files=FILES, inputs=inputs, truth=truth)


def _settings_of_checkpoint(options: argparse.Namespace) -> _scene.Settings:
    """What the options left unsaid meant, if the fit to go on with began in a version 1 file."""
    try:
        fields = json.loads(Path(options.out, CHECKPOINT).read_bytes())
        version = fields["origin" if "origin" in fields else "version"]
    except (OSError, ValueError, LookupError, TypeError):
        return {}
    if version != 1:
        return {}
    print(f"{CHECKPOINT} began at version 1, so this fit has its solver, and no wrinkles or shear.")
    density = _scene.named_fabric(options.fabric).density
    return {"density": density, "drag": 1.0, "solver": "xpbd"}


def _draw(model: cloth.Model, video: io.Video, folder: Path, fit: fitting.VideoFit) -> None:
    still, moving, page = [folder / name for name in FILES[2:-1]]
    count = len(video.frames)
    worst = np.square(fit.before - video.frames).reshape(count, -1).sum(axis=1).argmax()
    viz.plot_comparison(video.frames[worst], fit.before[worst], fit.after[worst]).save(still)
    frame_dt = float(np.median(np.diff(video.times)))
    clips = {"video": video.frames, "first guess": fit.before, "fit": fit.after}
    zoom = math.ceil(256 / video.frames.shape[2])
    viz.save_video_gif(moving, clips, frame_dt=frame_dt, zoom=zoom)
    _outputs.save_player(page, model, fit.positions, fit.world, frame_dt)
