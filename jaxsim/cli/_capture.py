"""The options that describe a recording's clouds and its grippers, and loading them."""

import argparse
import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import _atomic, io
from jaxsim._axes import UPRIGHT
from jaxsim.cli import _values

AXES = ("x", "y", "z", "-x", "-y", "-z")
_POSITIVE = _values.number(0)
_FORMAT, _VERSION = "jaxsim.capture", 1
#: What `predict` reads from a fit's folder.
SCENE_FILES = ("experiment.npz", "capture.json")

FOLDER_OPTIONS: dict[str, dict[str, Any]] = {
    "times": {"metavar": "FILE", "help": "each frame's time (default: the folder's times.csv)"},
    "pattern": {"help": "which files are the frames, such as 'depth*.png'"},
}
GRIPPER_OPTIONS: dict[str, dict[str, Any]] = {
    "gripper": {
        "action": "append", "metavar": "CSV",
        "help": "a gripper's path, with the columns t, x, y and z, or from ROS; may be repeated",
    },
    "gripper-scale": {
        "type": _POSITIVE, "help": "metres per unit of the path (default: its header's, or 1)",
    },
}  # fmt: skip
POINT_OPTIONS: dict[str, dict[str, Any]] = {
    "points-scale": {
        "type": _POSITIVE, "help": "metres per unit of the points (default: their header's, or 1)",
    },
    "up": {"choices": AXES, "help": "the axis that points up, in every file (default: y)"},
}  # fmt: skip
CLOUD_OPTIONS: dict[str, dict[str, Any]] = {
    "camera-pose": {
        "metavar": "FILE",
        "help": "from the clouds' coordinates to the others', in m: a 4×4 matrix, row by row, or "
        "a position and a quaternion",
    },
    "intrinsics": {
        "metavar": "JSON", "help": "of depth images (default: the folder's intrinsics.json)",
    },
    "depth-unit": {"type": _POSITIVE, "help": "metres per level of a depth image (default: 0.001)"},
    "crop-min": {"type": _values.vector, "metavar": "X,Y,Z", "help": "drop points below, in m"},
    "crop-max": {"type": _values.vector, "metavar": "X,Y,Z", "help": "drop points above, in m"},
}  # fmt: skip


@dataclass(frozen=True)
class Capture:
    """The units and axes of a rig's files, which all its takes share."""

    up: str
    gripper_scale: float
    points_scale: float
    depth_unit: float | None
    camera_pose: list[list[float]] | None
    crop_min: list[float] | None
    crop_max: list[float] | None

    @staticmethod
    def of(options: argparse.Namespace) -> "Capture":
        pose = io.load_pose(options.camera_pose).tolist() if options.camera_pose else None
        scales = options.gripper_scale or 1.0, options.points_scale or 1.0
        crop = options.crop_min, options.crop_max
        return Capture(options.up or "y", *scales, options.depth_unit, pose, *crop)

    @staticmethod
    def load(path: Path) -> "Capture":
        try:
            fields = json.loads(path.read_bytes())
            if (fields.pop("format"), fields.pop("version")) == (_FORMAT, _VERSION):
                return Capture(**fields)
        except (AttributeError, KeyError, TypeError, ValueError):
            pass
        raise ValueError(f"{path} is damaged, or from a newer jaxsim. Run the fit again.")

    def save(self, path: Path) -> None:
        fields = {"format": _FORMAT, "version": _VERSION, **asdict(self)}
        _atomic.write_bytes(path, (json.dumps(fields) + "\n").encode())

    @property
    def upright(self) -> np.ndarray:
        """The rotation from the files' axes to those with y up."""
        return np.array(UPRIGHT[self.up], float)

    def grippers(self, paths: list[str] | None) -> list[io.GripperPath]:
        return [io.load_gripper_path(x, scale=self.gripper_scale, up=self.up) for x in paths or ()]

    def clouds(self, options: argparse.Namespace, *, first_time: float) -> list[io.PointCloud]:
        """The frames of `options.recording`, cropped and timed."""
        if options.fps and options.times:
            raise ValueError("--fps and --times both give the frames' times. Leave one out.")
        clouds = io.load_points(
            options.recording,
            scale=self.points_scale,
            up=self.up,
            to_world=self.camera_pose,
            intrinsics=options.intrinsics,
            depth_unit=self.depth_unit,
            times=options.times,
            fps=options.fps,
            start=first_time,
            pattern=options.pattern,
        )
        if not isinstance(clouds, tuple):
            raise ValueError(
                f"{options.recording} holds one cloud. A recording is a folder of them, or a "
                "table with one on each row."
            )
        if clouds[0].time is None:
            raise ValueError(
                f"The frames in {options.recording} have no times. Put a times.csv beside them, "
                "or give --times FILE or --fps."
            )

        low, high = self.crop_min or -np.inf, self.crop_max or np.inf
        frames = []
        for cloud in clouds:
            as_given = cloud.points @ self.upright
            inside = ((as_given >= low) & (as_given <= high)).all(axis=1)
            frames.append(replace(cloud, points=cloud.points[inside]))

        valid, kept = (sum(len(cloud.points) for cloud in each) for each in (clouds, frames))
        if valid and not kept:
            raise ValueError(f"--crop-min and --crop-max leave none of the {valid:,} points.")
        print(
            f"Read {len(clouds):,} clouds with {kept:,} points, less "
            f"{sum(cloud.dropped for cloud in clouds):,} invalid and {valid - kept:,} cropped. "
            f"Empty clouds: {sum(not len(cloud.points) for cloud in frames):,}."
        )
        return frames
