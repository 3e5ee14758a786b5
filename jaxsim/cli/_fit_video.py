"""`jaxsim fit`, for a video or its masks."""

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

from jaxsim import cloth, fitting, io, render, viz
from jaxsim._blocks import averaged
from jaxsim.cli import _outputs, _scene, _stage, _values
from jaxsim.cli._fit_job import Job
from jaxsim.cli._ledger import CHECKPOINT

FILES = (*_outputs.FIT_FILES, "comparison.gif", "fit.html", CHECKPOINT)
CAMERA = "fitted-camera.json"
# In these versions of a checkpoint, every fit to a video was rendered.
_RENDERED_VERSIONS = (1, 2)
_NARROWEST, _WIDEST = 256, 480  # pixels, of each video in the GIF
#: How a video is read, by any command.
READING_OPTIONS: dict[str, dict[str, Any]] = {
    "camera": {
        "metavar": "JSON",
        "help": "the camera file (default: camera.json in the folder, or beside the file)",
    },
    "span": {
        "type": _values.span, "metavar": "FROM,TO", "help": "use these seconds of the video alone",
    },
    "max-width": {
        "type": _values.whole_number(8, 8192),
        "help": "average blocks of pixels until frames are at most this wide (default: 960, or "
        "128 if they are to be rendered)",
    },
}  # fmt: skip
OPTIONS: dict[str, dict[str, Any]] = {
    **READING_OPTIONS,
    "masks": {"action": "store_true", "default": None, "help": "the frames are masks of the cloth"},
    "with-masks": {
        "metavar": "MASKS", "help": "a folder or a video file with a mask for each colour frame",
    },
    "known": {
        "type": _values.names, "metavar": "NAMES",
        "help": "which of camera, focal_length, gravity, start and gusts to take as exact",
    },
}  # fmt: skip
#: With any of these the scene is rendered, and taken as exact with its camera and its start.
RENDER_OPTIONS: dict[str, dict[str, Any]] = {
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


def load(
    options: argparse.Namespace, masks: bool | str, width: int, fps: float | None = None
) -> io.Video:
    """With a width and a frame rate for when the options and the files give none."""
    return io.load_video(
        options.recording, camera=options.camera, masks=masks, fps=options.fps, times=options.times,
        default_fps=fps, span=options.span, pattern=options.pattern,
        max_width=options.max_width or width,
    )  # fmt: skip


def run(options: argparse.Namespace, truth: Mapping[str, float] | None = None) -> None:
    if options.pin is None and not options.gripper:
        raise ValueError("A video does not say where the cloth is held. Give --pin, or --pin none.")
    if options.masks and options.with_masks:
        raise ValueError(
            "--masks says that the frames are masks, and --with-masks that they are not."
        )
    version = _version_of_checkpoint(options)
    job = Job.load(options, _first_settings(options) if version == 1 else {})
    asked = [x for x in RENDER_OPTIONS if getattr(options, x.replace("-", "_")) is not None]
    if asked and (options.with_masks or options.known):
        other = "with-masks" if options.with_masks else "known"
        raise ValueError(f"--{asked[0]} is for a rendered scene, and --{other} is not. Give one.")
    rendered = bool(asked) or version in _RENDERED_VERSIONS
    model, masks = job.model(), options.with_masks or bool(options.masks)
    video = load(options, masks, 128 if rendered else 960)
    if job.grippers and video.times[0] <= (options.span[1] if options.span else 0):
        # Frames that count from 0 start with the gripper's path.
        video = replace(video, times=video.times + max(0, *(x.times[0] for x in job.grippers)))
    fit = partial(fitting.fabric_from_video, video=video, known=options.known or ())
    if rendered:
        fit = partial(
            fit, scene=_stage.load_scene(options, job.chosen, job.mesh),
            key=jax.random.key(options.seed or 0), samples=options.samples or 4,
            edges=not options.no_edges,
        )  # fmt: skip
    frames, height, width = video.frames.shape[:3]
    print(
        f"Read {frames:,} {'masks' if options.masks else 'frames'} of {width} × {height}. The "
        "first step compiles for a minute or two."
    )
    inputs = [options.camera, options.with_masks, options.texture, *(options.prop or ())]
    files = FILES if rendered else (*FILES, CAMERA)
    job.run(model, fit, partial(_draw, model, video), files=files, inputs=inputs, truth=truth)


def _version_of_checkpoint(options: argparse.Namespace) -> object:
    """Of the file in which the fit to go on with began, if there is one."""
    try:
        fields = json.loads(Path(options.out, CHECKPOINT).read_bytes())
        return fields["origin" if "origin" in fields else "version"]
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _first_settings(options: argparse.Namespace) -> _scene.Settings:
    """What the options left unsaid meant at version 1."""
    print(f"{CHECKPOINT} began at version 1, so this fit has its solver, and no wrinkles or shear.")
    density = _scene.named_fabric(options.fabric).density
    return {"density": density, "drag": 1.0, "solver": "xpbd"}


def _draw(model: cloth.Model, video: io.Video, folder: Path, fit: fitting.VideoFit) -> None:
    still, moving, page = [folder / name for name in FILES[2:-1]]
    frames = video.frames
    if isinstance(fit, fitting.FootageFit):
        frames = frames if frames.ndim == 4 else frames[..., None].repeat(3, axis=3)
        if isinstance(fit.camera, render.Camera):
            io.save_camera(folder / CAMERA, fit.camera)
    worst = np.argmax([np.square(x - y).sum() for x, y in zip(fit.before, frames, strict=True)])
    viz.plot_comparison(frames[worst], fit.before[worst], fit.after[worst]).save(still)
    frame_dt = float(np.median(np.diff(video.times)))
    width, clips = frames.shape[2], {"video": frames, "first guess": fit.before, "fit": fit.after}
    block, zoom = math.ceil(width / _WIDEST), math.ceil(_NARROWEST / width)
    clips = {title: np.stack([averaged(x, block) for x in clip]) for title, clip in clips.items()}
    viz.save_video_gif(moving, clips, frame_dt=frame_dt, zoom=zoom)
    _outputs.save_player(page, model, fit.positions, fit.world, frame_dt)
