"""The frames of a video file, through PyAV."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxsim._files.errors import ContentError, errors_with_path
from jaxsim._files.limits import MAX_FRAMES, check_count
from jaxsim._limits import MOVIE_SUFFIXES
from jaxsim._srgb import from_srgb
from jaxsim.io._pixels import check_size

if TYPE_CHECKING:
    from av.container import InputContainer
    from av.video import VideoFrame, VideoStream

# Left to itself FFmpeg also opens playlists, which name other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
# The transfer functions of ITU-T H.273 that are not near sRGB's.
_PQ, _HLG = 16, 18


class Movie(NamedTuple):
    """A video file, and when it shows each frame, from 0."""

    path: Path
    times: np.ndarray

    @staticmethod
    def open(path: Path) -> Movie:
        """This reads the index alone, and decodes nothing."""
        with _stream(path) as stream:
            check_size(stream.codec_context.width, stream.codec_context.height)
            ticks = []
            for packet in _container(stream).demux(stream):
                # A clip that was trimmed keeps the frames that its first one depends on.
                if packet.size and not packet.is_discard:
                    ticks.append(packet.dts if packet.pts is None else packet.pts)
            check_count(len(ticks), MAX_FRAMES, "frames")
            if not ticks or None in ticks or stream.time_base is None:
                raise ContentError("it holds no frames with times.")
            if len(ticks) < stream.frames and _is_cut_short(stream, path):
                raise ContentError(f"it ends after {len(ticks)} of its {stream.frames} frames.")
            shown = np.sort(np.array(ticks))
            return Movie(path, (shown - shown[0]) * float(stream.time_base))

    def frames(self, span: range, *, linear: bool) -> Iterator[np.ndarray]:
        """These frames as RGB floats, upright as a player shows them."""
        with _stream(self.path) as stream:
            stream.codec_context.thread_type = "AUTO"
            for number, frame in enumerate(_container(stream).decode(stream)):
                if frame.is_corrupt:
                    raise ContentError(f"frame {number} is damaged.")
                if number in span:
                    yield _pixels(frame, linear)
                if number == span[-1]:
                    return
            raise ContentError(f"it is damaged: frame {span[-1]} cannot be decoded.")


def _container(stream: VideoStream) -> InputContainer:
    return stream.container  # type: ignore[return-value]


def _is_cut_short(stream: VideoStream, path: Path) -> bool:
    size = path.stat().st_size
    return any(entry.pos + entry.size > size for entry in stream.index_entries)


@contextmanager
def _stream(path: Path) -> Iterator[VideoStream]:
    import av

    # From version 19, a title that is not UTF-8 does no harm.
    lenient: Any = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
    with errors_with_path(path), open(path, "rb") as file:
        try:
            if not file.peek(1):
                raise ContentError("the file is empty.")
            with av.open(file, "r", options=_CONTAINERS, **lenient) as container:
                if not container.streams.video:
                    raise ContentError("it holds no picture, but only sound or data.")
                yield container.streams.video[0]
        except av.FFmpegError as error:
            raise ContentError(
                f"it is damaged, or is no video ({error.strerror}). Give a folder of frames, or a "
                f"file such as {', '.join(MOVIE_SUFFIXES)}."
            ) from None


def _pixels(frame: VideoFrame, linear: bool) -> np.ndarray:
    from av.video.reformatter import Interpolation

    # FFmpeg reads the colour matrix and the range from the frame. Its 16-bit RGB overflows.
    flags = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
    levels: Any = frame.to_ndarray(format="rgb24", interpolation=flags)
    if frame.rotation % 90:
        raise ContentError(f"it is turned by {frame.rotation}°, which is no quarter turn.")
    return _curve(frame.color_trc if linear else None)[np.rot90(levels, frame.rotation // 90)]


@cache
def _curve(transfer: int | None) -> np.ndarray:
    """The value of each 8-bit level. In HDR, BT.2408's white is 1."""
    x = np.linspace(0, 1, 256)
    if transfer == _HLG:
        a = 0.17883277
        high = (np.exp((x - 0.5) / a + math.log(4 * a)) + 1 - 4 * a) / 12
        x = np.where(x <= 0.5, x**2 / 3, high) / 0.26496
    elif transfer == _PQ:
        root = x ** (32 / 2523)
        x = (np.maximum(root - 107 / 128, 0) / ((2413 - 2392 * root) / 128)) ** (8192 / 1305)
        x *= 10_000 / 203
    elif transfer is not None:
        x = from_srgb(x)
    return x.astype(np.float32)
