"""Where a video's frames and their times come from: a folder of images, or a video file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path, warn
from jaxsim.io._folder import frame_files, frame_numbers, times_file
from jaxsim.io._images import load_image
from jaxsim.io._masks import Palette
from jaxsim.io._movie import Movie
from jaxsim.io._times import frame_times, ticks

_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".exr", ".hdr", ".tif", ".tiff"),
    *(".webp", ".bmp", ".ppm", ".pgm"),
)


class Clip(NamedTuple):
    """Frames that are not read yet, with whatever the caller said of their times."""

    path: Path
    names: list[str]
    movie: Movie | None
    fps: float | None
    times: Numbers | FilePath | None

    @staticmethod
    def open(
        path: FilePath, pattern: str | None, fps: float | None, times: Numbers | FilePath | None
    ) -> "Clip":
        os.stat(path)
        place = Path(path)
        with errors_with_path(path):
            if fps is not None and times is not None:
                raise ContentError("fps and times both give the frames' times. Leave one out.")
            if place.is_dir():
                times = times_file(place) if times is None and fps is None else times
                listed = Path(times) if isinstance(times, str | os.PathLike) else None
                files = frame_files(place, _SUFFIXES, pattern, listed)
                return Clip(place, [file.name for file in files], None, fps, times)
            if not place.is_file() or place.suffix.lower() in _SUFFIXES:
                raise ContentError("it is not a folder of frames, nor a video file.")
            if pattern is not None:
                raise ContentError("pattern chooses among a folder's files, but this is one file.")
        movie = Movie.open(place)
        return Clip(place, [f"frame {i}" for i in range(len(movie.times))], movie, fps, times)

    def stamps(self, camera_fps: float | None, default_fps: float | None) -> np.ndarray:
        if self.times is not None:
            return np.array(frame_times(self.times, self.names, self.path))
        if self.movie is not None and self.fps is None:
            return self.movie.times
        known = camera_fps if self.fps is None else self.fps
        fps = default_fps if known is None else known
        remedy = "Put a times.csv beside them, or 'fps' in the camera file, or give fps."
        with errors_with_path(self.path):
            if fps is None:
                raise ContentError(f"its frames have no times. {remedy}")
            if self.movie is None:
                self._check_none_missing()
        _checks.floats("fps", fps, (), sign="positive")
        if known is None:
            warn(f"{self.path}: its frames have no times, so {fps:g} a second is assumed. {remedy}")
        return np.arange(len(self.names)) / float(fps)

    def read(
        self, span: range, size: tuple[int, int], palette: Palette | None
    ) -> Iterator[np.ndarray]:
        """Linear colours, or with a palette the levels of masks."""
        colours, files = palette is None, [self.path / self.names[i] for i in span]
        if self.movie is None:
            images = (load_image(file, srgb=colours, alpha=not colours) for file in files)
        else:
            files, frames = [self.path] * len(span), self.movie.frames(span, linear=colours)
            images = (x if colours else np.insert(x, 3, 1, axis=2) for x in frames)
        for file, image in zip(files, images, strict=True):
            with errors_with_path(file):
                _check_frame(image, size)
                found = image if palette is None else palette.levels(image)
            yield found

    def _check_none_missing(self) -> None:
        """A video's frames are evenly spaced unless it has times."""
        numbers = frame_numbers([Path(name) for name in self.names])
        if (gaps := np.diff(ticks(numbers, self.names)) > 1).any():
            first, second = self.names[gaps.argmax() :][:2]
            raise ContentError(
                f"a frame is missing between {first} and {second}. Restore it, or give each "
                "frame's time."
            )


def _check_frame(image: np.ndarray, size: tuple[int, int]) -> None:
    if image.shape[:2] != size:
        turned = " Calibrate it the same way up as a player shows the video."
        raise ContentError(
            f"it is {image.shape[1]} × {image.shape[0]} pixels, but the camera is {size[1]} × "
            f"{size[0]}. Every frame must have the size that the camera was calibrated at."
            + turned
            * (image.shape[1::-1] == size)
        )
    if not np.isfinite(image).all():
        raise ContentError("it holds NaN or infinity.")
