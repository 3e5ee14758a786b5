"""Videos: frames or masks, with their camera and times."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import jaxsim
from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim.io._cameras import CameraFile, read_camera_file
from jaxsim.io._folder import frame_files, frame_numbers, times_file
from jaxsim.io._images import load_image
from jaxsim.io._lookup import find_file
from jaxsim.io._masks import Palette
from jaxsim.io._times import check_increasing, frame_times, ticks
from jaxsim.io._undistortion import Undistortion

if TYPE_CHECKING:
    from jaxsim.render import Camera

#: Of all frames together, as they are kept. In colour they take 1.5 GiB.
MAX_VIDEO_PIXELS = 2**27

_SUFFIXES = (
    ".png",
    ".jpg",
    ".jpeg",
    ".exr",
    ".hdr",
    ".tif",
    ".tiff",
    ".webp",
    ".bmp",
    ".ppm",
    ".pgm",
)


@dataclass(frozen=True, eq=False)
class Video:
    """What one camera saw.

    Attributes:
        frames: `(frames, height, width, 3)` linear colours, or `(frames, height, width)` masks:
            the share of each pixel in which the cloth is seen, from 0 to 1.
        camera: One `render.Camera` of that size, or one for each frame.
        times: `(frames,)`, in seconds, strictly increasing.
    """

    frames: np.ndarray
    camera: Camera | Sequence[Camera]
    times: np.ndarray

    def checked(self) -> Video:
        """The same with float32 frames, float64 times and a tuple of a camera for each frame.

        Raises:
            TypeError: The frames are 8-bit levels, or a camera is no `render.Camera`.
            ValueError: The frames, cameras and times do not agree, or break a rule above.
        """
        frames = np.asarray(self.frames)
        if frames.ndim != 3 and frames.shape[3:] != (3,):
            raise ValueError(
                "video.frames must have shape (frames, height, width, 3), or (frames, height, "
                f"width) for masks, but its shape is {frames.shape}."
            )
        if frames.dtype.kind not in "fb" and (frames.ndim == 4 or frames.max() > 1):
            raise TypeError(
                f"video.frames must hold linear floats, with 1 for white, but its dtype is "
                f"{frames.dtype}. io.load_video decodes 8-bit files."
            )
        frames = frames.astype(np.float32, copy=False)
        if not np.isfinite(frames).all():
            raise ValueError("video.frames must be finite, but it holds NaN or infinity.")
        if frames.ndim == 3 and not 0 <= (low := frames.min()) <= frames.max() <= 1.001:
            raise ValueError(
                f"Masks must lie between 0 and 1, but these span {low:g} to {frames.max():g}."
            )
        cameras = _each_camera(self.camera, len(frames))
        if (cameras[0].height, cameras[0].width) != frames.shape[1:3]:
            raise ValueError(
                f"The frames are {frames.shape[2]} × {frames.shape[1]} pixels, but the camera is "
                f"{cameras[0].width} × {cameras[0].height}."
            )
        _checks.floats("video.times", self.times, (len(frames),))
        times = np.asarray(self.times, np.float64)
        check_increasing(times, None, names=[f"frame {number}" for number in range(len(times))])
        return Video(frames, cameras, times)


def load_video(
    path: FilePath,
    *,
    camera: Camera | Sequence[Camera] | FilePath | None = None,
    masks: bool = False,
    fps: float | None = None,
    times: Numbers | FilePath | None = None,
    pattern: str | None = None,
    max_width: int | None = None,
) -> Video:
    """Read a folder of images, in natural order, as a video.

    Args:
        path: The folder. Its frames may be in any format of `load_image` but GIF, DDS and TGA.
        camera: A camera, one for each frame, or a file for `load_camera`. By default, the folder's
            `camera.json`. If the file gives lens distortion, the frames are undistorted.
        masks: Whether the images are masks. Any one colour or label on black is cloth; or, if
            they have transparency, opaque is.
        fps: Frames a second. By default the times come from `times`, or else the camera file.
        times: Seconds for each frame, or a file of them. By default, the folder's `times.csv`.
        pattern: Which files of the folder are its frames, such as "mask_*.png".
        max_width: Average square blocks of pixels until the frames are at most this wide, and
            change the camera to match. Rows and columns that fill no block are dropped.

    Raises:
        ValueError: A frame is missing, damaged or not of the camera's size, or the numbers of
            frames, times and cameras differ. The message names the file.
        OSError: A file is missing or cannot be read.
    """
    os.stat(path)
    folder = Path(path)
    with errors_with_path(path):
        if not folder.is_dir():
            raise ContentError(
                "it is not a folder of frames. To make one from a video file, run: "
                "ffmpeg -i VIDEO FOLDER/%04d.png"
            )
        if fps is not None and times is not None:
            raise ContentError("fps and times both give the frames' times. Leave one out.")
        times = times_file(folder) if times is None and fps is None else times
        listed = Path(times) if isinstance(times, str | os.PathLike) else None
        files = frame_files(folder, _SUFFIXES, pattern, listed)
        source = find_file(folder, "camera.json", None) if camera is None else camera
        if source is None:
            raise ContentError("it has no camera.json. Add one, or name the camera's file.")
    rig = (
        read_camera_file(source)
        if isinstance(source, str | os.PathLike)
        else CameraFile(source if isinstance(source, jaxsim.render.Camera) else tuple(source))
    )
    with errors_with_path(path):
        if rig.frames not in (None, len(files)):
            raise ContentError(
                f"it has {len(files)} frames ({files[0].name} to {files[-1].name}), but the camera "
                f"file says that there are {rig.frames}."
            )
        cameras = _each_camera(rig.camera, len(files))
    stamps = _times(folder, files, times, rig.fps if fps is None else fps)

    size = cameras[0].height, cameras[0].width
    block = 1 if max_width is None else -(-size[1] // _checks.count("max_width", max_width))
    with errors_with_path(path):
        _check_size(len(files), size, block)
    lens, palette = None, Palette() if masks else None
    if rig.distortion is not None:
        with errors_with_path(source):  # type: ignore[arg-type]
            lens = Undistortion.of(cameras[0], rig.distortion)
    images = (_read(file, size, palette) for file in files)
    frames = np.stack([_averaged(x if lens is None else lens.frame(x), block) for x in images])
    if palette is not None:
        with errors_with_path(path):
            frames = palette.coverage(frames)

    def matching(camera: Camera) -> Camera:
        return _shrunk(camera if lens is None else lens.camera(camera), block)

    if isinstance(rig.camera, jaxsim.render.Camera):
        return Video(frames, matching(rig.camera), stamps)
    return Video(frames, tuple(map(matching, cameras)), stamps)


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


def _times(
    folder: Path, files: list[Path], times: Numbers | FilePath | None, fps: float | None
) -> np.ndarray:
    if times is not None:
        return np.array(frame_times(times, [file.name for file in files], folder))
    with errors_with_path(folder):
        if fps is None:
            raise ContentError(
                "its frames have no times. Put a times.csv beside them, or 'fps' in the camera "
                "file, or give fps."
            )
        _check_none_missing(files)
    _checks.floats("fps", fps, (), sign="positive")
    return np.arange(len(files)) / float(fps)


def _check_none_missing(files: list[Path]) -> None:
    """A video's frames are evenly spaced unless it has times."""
    names = [file.name for file in files]
    if (gaps := np.diff(ticks(frame_numbers(files), names)) > 1).any():
        first, second = names[gaps.argmax() :][:2]
        raise ContentError(
            f"a frame is missing between {first} and {second}. Restore it, or give each frame's "
            "time."
        )


def _check_size(frames: int, size: tuple[int, int], block: int) -> None:
    height, width = (side // block for side in size)
    if not height:
        raise ContentError(f"max_width leaves none of its {size[0]} rows. Give a larger one.")
    if frames * height * width > MAX_VIDEO_PIXELS:
        raise ContentError(
            f"its {frames:,} frames of {width} × {height} are over the limit of "
            f"{MAX_VIDEO_PIXELS:,} pixels. Give a smaller max_width, or fewer frames."
        )


def _read(file: Path, size: tuple[int, int], palette: Palette | None) -> np.ndarray:
    image = load_image(file, srgb=palette is None, alpha=palette is not None)
    with errors_with_path(file):
        if image.shape[:2] != size:
            raise ContentError(
                f"it is {image.shape[1]} × {image.shape[0]} pixels, but the camera is {size[1]} × "
                f"{size[0]}. Every frame must have the size that the camera was calibrated at."
            )
        if not np.isfinite(image).all():
            raise ContentError("it holds NaN or infinity.")
        return image if palette is None else palette.levels(image)


def _averaged(image: np.ndarray, block: int) -> np.ndarray:
    height, width = (side // block for side in image.shape[:2])
    blocks = image[: height * block, : width * block].reshape(height, block, width, block, -1)
    return blocks.mean(axis=(1, 3)).reshape(height, width, *image.shape[2:])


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
