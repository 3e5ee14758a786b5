"""Videos: frames or masks, with their camera and times."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import jaxsim
from jaxsim import _checks
from jaxsim._blocks import averaged
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim.io._cameras import CameraFile, read_camera_file
from jaxsim.io._clip import Clip
from jaxsim.io._lookup import find_file
from jaxsim.io._masks import Palette
from jaxsim.io._times import check_increasing
from jaxsim.io._undistortion import Undistortion

if TYPE_CHECKING:
    from jaxsim.render import Camera

#: Of all frames together, as they are kept. In colour they take 1.5 GiB.
MAX_VIDEO_PIXELS = 2**27

# Times within this many seconds of a span's end are at it.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class Video:
    """What one camera saw.

    Attributes:
        frames: `(frames, height, width, 3)` linear colours, or `(frames, height, width)` masks:
            the share of each pixel in which the cloth is seen, from 0 to 1.
        camera: One `render.Camera` of that size, or one for each frame.
        times: `(frames,)`, in seconds, strictly increasing.
        masks: Masks that go with colour frames, or None.
    """

    frames: np.ndarray
    camera: Camera | Sequence[Camera]
    times: np.ndarray
    _: KW_ONLY
    masks: np.ndarray | None = None

    def checked(self) -> Video:
        """The same with float32 frames, float64 times and a tuple of a camera for each frame.

        Raises:
            TypeError: The frames are 8-bit levels, or a camera is no `render.Camera`.
            ValueError: The frames, cameras and times do not agree, or break a rule above.
        """
        frames, masks = _checked_frames("video.frames", self.frames), self.masks
        if masks is not None:
            if frames.ndim != 4 or np.shape(masks) != frames.shape[:3]:
                raise ValueError(
                    "video.masks must have a mask for each colour frame, but its shape is "
                    f"{np.shape(masks)}, and that of video.frames is {frames.shape}."
                )
            masks = _checked_frames("video.masks", masks)
        cameras = _each_camera(self.camera, len(frames))
        if (cameras[0].height, cameras[0].width) != frames.shape[1:3]:
            raise ValueError(
                f"The frames are {frames.shape[2]} × {frames.shape[1]} pixels, but the camera is "
                f"{cameras[0].width} × {cameras[0].height}."
            )
        _checks.floats("video.times", self.times, (len(frames),))
        times = np.asarray(self.times, np.float64)
        check_increasing(times, None, names=[f"frame {number}" for number in range(len(times))])
        return Video(frames, cameras, times, masks=masks)


def _checked_frames(name: str, given: np.ndarray) -> np.ndarray:
    frames = np.asarray(given)
    if frames.ndim != 3 and frames.shape[3:] != (3,):
        raise ValueError(
            f"{name} must have shape (frames, height, width, 3), or (frames, height, width) for "
            f"masks, but its shape is {frames.shape}."
        )
    if frames.dtype.kind not in "fb" and (frames.ndim == 4 or frames.max() > 1):
        raise TypeError(
            f"{name} must hold linear floats, with 1 for white, but its dtype is {frames.dtype}. "
            "io.load_video decodes 8-bit files."
        )
    frames = frames.astype(np.float32, copy=False)
    if not np.isfinite(frames).all():
        raise ValueError(f"{name} must be finite, but it holds NaN or infinity.")
    if frames.ndim == 3 and not 0 <= (low := frames.min()) <= frames.max() <= 1.001:
        raise ValueError(
            f"Masks must lie between 0 and 1, but these span {low:g} to {frames.max():g}."
        )
    return frames


def load_video(
    path: FilePath,
    *,
    camera: Camera | Sequence[Camera] | FilePath | None = None,
    masks: bool | FilePath = False,
    fps: float | None = None,
    times: Numbers | FilePath | None = None,
    default_fps: float | None = None,
    span: tuple[float, float] | None = None,
    pattern: str | None = None,
    max_width: int | None = None,
) -> Video:
    """Read a video file, such as an .mp4 or a .mov, or a folder of images in natural order.

    Args:
        path: The file or folder. Images may be in any format of `load_image` but GIF, DDS and TGA.
        camera: A camera, one for each frame, or a file for `load_camera`. By default, the
            `camera.json` in the folder, or beside the file. If it gives lens distortion, the
            frames are undistorted.
        masks: True if the frames are masks; or a folder or file with a mask for each colour frame.
            Any one colour or label on black is cloth; or, if they have transparency, opaque is.
        fps: Frames a second. By default the times come from `times`, the video file or the camera
            file, in that order.
        times: Seconds for each frame, or a file of them. By default, the folder's `times.csv`.
        default_fps: Frames a second, with a warning, if nothing else gives the times.
        span: Keep only the frames from and to so many seconds after the first. They keep their
            times. Masks may be for all the frames, or for these alone.
        pattern: Which files of the folder are its frames, such as "mask_*.png".
        max_width: Average square blocks of pixels until the frames are at most this wide, and
            change the camera to match. Rows and columns that fill no block are dropped.

    Raises:
        ValueError: A frame is missing, damaged or not of the camera's size, or the numbers of
            frames, masks, times and cameras differ. The message names the file.
        OSError: A file is missing or cannot be read.
    """
    clip = Clip.open(path, pattern, fps, times)
    home = Path(path) if clip.movie is None else Path(path).parent
    with errors_with_path(path):
        source = find_file(home, "camera.json", None) if camera is None else camera
        if source is None:
            where = "no camera.json" + " beside it" * (clip.movie is not None)
            raise ContentError(f"it has {where}. Add one, or name the camera's file.")
    rig = (
        read_camera_file(source)
        if isinstance(source, str | os.PathLike)
        else CameraFile(source if isinstance(source, jaxsim.render.Camera) else tuple(source))
    )
    with errors_with_path(path):
        if rig.frames not in (None, len(clip.names)):
            raise ContentError(
                f"it has {len(clip.names)} frames ({clip.names[0]} to {clip.names[-1]}), but the "
                f"camera file says that there are {rig.frames}."
            )
        cameras = _each_camera(rig.camera, len(clip.names))
    stamps = clip.stamps(rig.fps, default_fps)

    size = cameras[0].height, cameras[0].width
    block = 1 if max_width is None else -(-size[1] // _checks.count("max_width", max_width))
    with errors_with_path(path):
        kept = _within(stamps, span)
        _check_size(len(kept), size, block)
    lens = None
    if rig.distortion is not None:
        with errors_with_path(source):  # type: ignore[arg-type]
            lens = Undistortion.of(cameras[0], rig.distortion)

    def read(clip: Clip, numbers: range, palette: Palette | None) -> np.ndarray:
        shape = len(numbers), size[0] // block, size[1] // block, *[3] * (palette is None)
        frames = np.empty(shape, np.float32)
        for i, image in enumerate(clip.read(numbers, size, palette)):
            frames[i] = averaged(image if lens is None else lens.frame(image), block)
        with errors_with_path(clip.path):
            return frames if palette is None else palette.coverage(frames)

    def matching(camera: Camera) -> Camera:
        return _shrunk(camera if lens is None else lens.camera(camera), block)

    beside = None
    if named := isinstance(masks, str | os.PathLike):
        other = Clip.open(masks, None, None, None)
        beside = read(other, _partners(other, clip, kept), Palette())
    frames = read(clip, kept, Palette() if masks and not named else None)
    still = isinstance(rig.camera, jaxsim.render.Camera)
    seen = matching(cameras[0]) if still else tuple(matching(cameras[i]) for i in kept)
    return Video(frames, seen, stamps[kept], masks=beside)


def _within(stamps: np.ndarray, span: tuple[float, float] | None) -> range:
    if span is None:
        return range(len(stamps))
    if np.shape(span) != (2,) or not 0 <= span[0] < span[1]:
        raise ValueError(f"span must be a start and a later end, in s from 0, but it is {span}.")
    since = stamps - stamps[0]
    kept = range(*np.searchsorted(since, [span[0] - _ROUNDING, span[1] + _ROUNDING]))
    if not kept:
        raise ContentError(
            f"it has no frame from {span[0]:g} to {span[1]:g} s. Its last is at {since[-1]:g} s."
        )
    return kept


def _partners(masks: Clip, clip: Clip, kept: range) -> range:
    """Which of the masks go with the `kept` frames."""
    if len(masks.names) == len(clip.names):
        return kept
    if len(masks.names) == len(kept):
        return range(len(kept))
    chosen = f", and {len(kept)} in the span" * (len(kept) < len(clip.names))
    raise ValueError(
        f"{masks.path}: it has {len(masks.names)} masks, but {clip.path} has {len(clip.names)} "
        f"frames{chosen}. Give one mask for each."
    )


def _each_camera(camera: Camera | Sequence[Camera], frames: int) -> tuple[Camera, ...]:
    """A camera for each frame, all of one size."""
    cameras = tuple(camera) if isinstance(camera, Sequence) else (camera,) * frames
    if not all(isinstance(each, jaxsim.render.Camera) for each in cameras):
        raise TypeError("camera must be a render.Camera, or a sequence of them.")
    if len(cameras) != frames:
        raise ContentError(
            f"there are {frames} frames but {len(cameras)} cameras. Give one camera for all "
            "frames, or one for each."
        )
    if len({(each.width, each.height) for each in cameras}) > 1:
        raise ContentError("the cameras differ in size. All frames must have the same.")
    return cameras


def _check_size(frames: int, size: tuple[int, int], block: int) -> None:
    height, width = (side // block for side in size)
    if not height:
        raise ContentError(f"max_width leaves none of its {size[0]} rows. Give a larger one.")
    if frames * height * width > MAX_VIDEO_PIXELS:
        raise ContentError(
            f"its {frames:,} frames of {width} × {height} are over the limit of "
            f"{MAX_VIDEO_PIXELS:,} pixels. Give a smaller max_width, or a shorter span."
        )


def _shrunk(camera: Camera, block: int) -> Camera:
    """The camera whose pixels are blocks of `camera`'s, from the top left."""
    if block == 1:
        return camera
    old = np.array([camera.width, camera.height])
    new = old // block
    spread = np.tan(np.asarray(camera.fov_x) / 2) * (new[0] * block / old[0])
    return replace(
        camera,
        fov_x=2 * np.arctan(spread),
        width=int(new[0]),
        height=int(new[1]),
        shift=(old / 2 + np.asarray(camera.shift)) / block - new / 2,
    )
