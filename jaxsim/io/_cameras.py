"""Camera files: a pinhole's calibration as JSON."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsim import _atomic, _checks
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.json import check_version, read_object
from jaxsim._files.limits import MAX_FRAMES, check_count
from jaxsim.io._distortion import Distortion, find_distortion
from jaxsim.io._intrinsics import matrix_of, pinhole

if TYPE_CHECKING:  # the renderer is slow to import, and most files do not need it
    from jaxsim.render import Camera

_FORMAT, _VERSION = "jaxsim.camera", 1
_LOOK_AT = ("origin", "target", "up", "fov_x")
_LENS = ("shift", "aspect", "skew")
_NEEDS = (
    "It needs 'width' and 'height', and either OpenCV's 'intrinsics' and 'extrinsics', or "
    "'origin', 'target', 'up' and 'fov_x'."
)


class CameraFile(NamedTuple):
    """What a camera file holds. The last three are None unless it gives them."""

    camera: Camera | tuple[Camera, ...]
    fps: float | None = None
    frames: int | None = None
    distortion: Distortion | None = None


def load_camera(path: FilePath) -> Camera | tuple[Camera, ...]:
    """Read a camera from JSON, or one for each frame if the file lists several extrinsics.

    The file has `width` and `height`, and either OpenCV's `intrinsics` and `extrinsics`, or
    `origin`, `target`, `up` and `fov_x` as in `render.Camera`. Open3D's camera parameters are
    read too.

    Raises:
        ValueError: The file is malformed or of a newer version, or its lens has distortion, which
            only `load_video` can undo. The message names it.
        OSError: The file is missing or cannot be read.
    """
    found = read_camera_file(path)
    if found.distortion is not None:
        with errors_with_path(path):
            raise ContentError(
                "its lens has distortion, which a Camera cannot hold. Give load_video this file, "
                "to undistort the frames. If they are undistorted, remove the coefficients."
            )
    return found.camera


def save_camera(path: FilePath, camera: Camera) -> None:
    """Write `camera`, atomically, as versioned JSON."""
    from jaxsim.render import checked_camera

    camera = checked_camera(camera, _checks.common_dtype(camera))
    fields = {
        "format": _FORMAT,
        "version": _VERSION,
        "width": camera.width,
        "height": camera.height,
    }
    fields |= {name: np.asarray(getattr(camera, name)).tolist() for name in (*_LOOK_AT, *_LENS)}
    _atomic.write_bytes(path, (json.dumps(fields, indent=2) + "\n").encode())


def read_camera_file(path: FilePath) -> CameraFile:
    with errors_with_path(path):
        fields = read_object(path)
        if "format" in fields:
            check_version(fields, _FORMAT, _VERSION)
        try:
            camera = _camera(_from_open3d(fields))
            return CameraFile(camera, *_timing(fields), find_distortion(fields))
        except ContentError:
            raise
        except KeyError as error:
            raise ContentError(f"it has no {error}. {_NEEDS}") from None
        except (TypeError, ValueError, OverflowError) as error:
            raise ContentError(f"a value is wrong: {error}") from None


def _from_open3d(fields: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(lens := fields.get("intrinsic"), dict):
        return fields
    # Open3D lists a matrix by columns.
    pose = np.array(fields["extrinsic"], float).reshape(4, 4).T
    return lens | {"intrinsics": pinhole(lens), "extrinsics": pose}


def _camera(fields: dict[str, Any]) -> Camera | tuple[Camera, ...]:
    from jaxsim.render import Camera, checked_camera

    width, height = (_whole(name, fields[name]) for name in ("width", "height"))
    if "intrinsics" not in fields and "extrinsics" not in fields:
        origin, target, up, fov_x = (fields[name] for name in _LOOK_AT)
        lens = {name: fields[name] for name in _LENS if name in fields}
        return checked_camera(Camera(origin, target, up, fov_x, width, height, **lens), float)

    def at(pose: Any) -> Camera:
        if np.shape(pose) == (4, 4) and list(pose[3]) != [0, 0, 0, 1]:
            raise ValueError("the last row of extrinsics must be 0, 0, 0, 1. Is it transposed?")
        return checked_camera(Camera.from_opencv(matrix, pose, width, height), float)

    matrix, poses = matrix_of(fields["intrinsics"]), fields["extrinsics"]
    if np.asarray(poses, object).ndim != 3:
        return at(poses)
    check_count(len(poses), MAX_FRAMES, "extrinsics")
    return tuple(map(at, poses))


def _timing(fields: dict[str, Any]) -> tuple[float | None, int | None]:
    fps, frames = fields.get("fps"), fields.get("frames")
    if fps is not None:
        _checks.floats("fps", fps, (), sign="positive")
    return fps, None if frames is None else _whole("frames", frames)


def _whole(name: str, value: Any) -> int:
    """Many programs write every number with a decimal point."""
    return _checks.count(name, int(value) if isinstance(value, float) and value % 1 == 0 else value)
