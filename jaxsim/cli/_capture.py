"""The options that describe a folder of clouds and its grippers, and loading them."""

import argparse
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import io
from jaxsim.cli import _values

AXES = ("x", "y", "z", "-x", "-y", "-z")
_POSITIVE = _values.number(0)
_LARGEST_POSE_FILE = 2**16

OPTIONS: dict[str, dict[str, Any]] = {
    "gripper": {
        "action": "append", "metavar": "CSV",
        "help": "a gripper's path, with the columns t, x, y and z; may be repeated",
    },
    "gripper-scale": {
        "type": _POSITIVE, "help": "metres per unit of the path (default: its header's, or 1)",
    },
    "points-scale": {
        "type": _POSITIVE, "help": "metres per unit of the clouds (default: their header's, or 1)",
    },
    "camera-pose": {
        "metavar": "FILE",
        "help": "the 4×4 matrix from the clouds' coordinates to the others', in m, row by row",
    },
    "up": {"choices": AXES, "help": "the axis that points up, in every file (default: y)"},
    "intrinsics": {
        "metavar": "JSON", "help": "of depth images (default: the folder's intrinsics.json)",
    },
    "depth-unit": {"type": _POSITIVE, "help": "metres per level of a depth image (default: 0.001)"},
    "crop-min": {"type": _values.vector, "metavar": "X,Y,Z", "help": "drop points below, in m"},
    "crop-max": {"type": _values.vector, "metavar": "X,Y,Z", "help": "drop points above, in m"},
}  # fmt: skip


def load_grippers(options: argparse.Namespace) -> list[io.GripperPath]:
    if not options.gripper:
        for name in ("gripper_scale", "gripper_radius", "delay"):
            if getattr(options, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} needs a path. Add --gripper CSV.")
        if unused := sorted(Path(options.recording).glob("*[Gg]ripper*")):
            warnings.warn(f"{unused[0]} is not used unless --gripper names it.", stacklevel=1)
    scale, up = options.gripper_scale or 1.0, options.up or "y"
    return [io.load_gripper_path(path, scale=scale, up=up) for path in options.gripper or ()]


def load_clouds(
    options: argparse.Namespace, upright: np.ndarray, *, first_time: float
) -> list[io.PointCloud]:
    """The frames, cropped and timed. `upright` is the rotation that `--up` makes."""
    if options.fps and options.times:
        raise ValueError("--fps and --times both give the frames' times. Leave one out.")
    clouds = io.load_points(
        options.recording,
        scale=options.points_scale or 1.0,
        up=options.up or "y",
        to_world=options.camera_pose and _load_pose(options.camera_pose),
        intrinsics=options.intrinsics,
        depth_unit=options.depth_unit,
        times=options.times,
        pattern=options.pattern,
    )
    assert isinstance(clouds, tuple)
    if clouds[0].time is not None:
        first_time = clouds[0].time
    elif not options.fps:
        raise ValueError(
            f"The frames in {options.recording} have no times. Put a times.csv beside them, or "
            "give --times FILE or --fps."
        )

    low, high = options.crop_min or -np.inf, options.crop_max or np.inf
    frames = []
    for index, cloud in enumerate(clouds):
        as_given = cloud.points @ upright
        inside = ((as_given >= low) & (as_given <= high)).all(axis=1)
        time = first_time + index / options.fps if options.fps else cloud.time
        frames.append(replace(cloud, points=cloud.points[inside], time=time))

    valid, kept = (sum(len(cloud.points) for cloud in each) for each in (clouds, frames))
    if valid and not kept:
        raise ValueError(f"--crop-min and --crop-max leave none of the {valid:,} points.")
    print(
        f"Read {len(clouds):,} clouds with {kept:,} points, less "
        f"{sum(cloud.dropped for cloud in clouds):,} invalid and {valid - kept:,} cropped. "
        f"Empty clouds: {sum(not len(cloud.points) for cloud in frames):,}."
    )
    return frames


def _load_pose(path: str) -> np.ndarray:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        text = re.sub(r"#.*", "", file.read(_LARGEST_POSE_FILE))
    try:
        return np.array(re.findall(r"[^\s,;\[\]]+", text), float).reshape(4, 4)
    except ValueError:
        raise ValueError(
            f"{path} must hold the 16 numbers of a 4×4 matrix, row by row, with decimal points."
        ) from None
