"""Loading point clouds: one file, a folder of frames, or a table with a frame on each row."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.limits import MAX_FOLDER_POINTS, MAX_FRAMES, MAX_POINTS, check_count, read_bytes
from jaxsim.io import _clouds, _depth, _pcd
from jaxsim.io._cloud_rows import CloudRows, row_numbers
from jaxsim.io._clouds import Scan
from jaxsim.io._folder import TABLE_SUFFIXES, frame_files, frame_numbers, times_file
from jaxsim.io._intrinsics import Intrinsics, as_intrinsics
from jaxsim.io._lookup import find_file
from jaxsim.io._placement import Placement, rounding_error
from jaxsim.io._stamps import timed_rows
from jaxsim.io._times import frame_times, ticks

_Reader: TypeAlias = Callable[[bytes], Scan | CloudRows]
_READERS: dict[str, _Reader] = {
    ".ply": _clouds.read_ply,
    ".pcd": _pcd.read,
    ".npy": _clouds.read_npy,
    **dict.fromkeys(TABLE_SUFFIXES, _clouds.read_text),
}
_DEPTH_SUFFIX = ".png"


@dataclass(frozen=True, eq=False)
class PointCloud:
    """The valid points of one file, or of one row of a table of clouds.

    Attributes:
        points: `(n, 3)` float32, in metres, in the file's order.
        dropped: How many invalid points were left out.
        name: The file's name, without its folder. A row adds its line, as in "take.csv:12".
        time: In seconds, or None if it is unknown.
    """

    points: np.ndarray
    dropped: int
    name: str
    time: float | None = None


def load_points(
    path: FilePath,
    *,
    scale: float = 1.0,
    up: str = "y",
    to_world: Numbers | None = None,
    intrinsics: Numbers | FilePath | None = None,
    depth_unit: float | None = None,
    times: Numbers | FilePath | None = None,
    fps: float | None = None,
    start: float = 0.0,
    pattern: str | None = None,
) -> PointCloud | tuple[PointCloud, ...]:
    """Read a point cloud, or a folder of them as a tuple in natural order.

    It reads PLY, PCD, XYZ, CSV, TSV, TXT, NPY and 16-bit depth PNG files, of up to 256 MiB each.
    Points are scaled to metres, moved by `to_world`, and then turned so that `up` becomes y.
    A depth image starts in OpenCV's camera axes: x right, y down and z forwards.

    A table with a cloud on each row, in columns such as x0, x1, …, y0, …, gives a tuple too. If it
    is a ROS export, its rows are ordered by their stamps, and repeated stamps give one cloud.

    Points that hold NaN or infinity are dropped and counted, as are depths of 0 and 65,535.
    So is (0, 0, 0), which cameras write for a miss, if a file has it more than once.

    Args:
        path: A file, whose suffix names its format, or a folder.
        scale: Metres per unit of the file, unless it is a depth image or its header gives the unit.
        up: The axis that points up after `to_world`: "x", "y" or "z", with an optional sign.
            For a depth image from a level camera, with no `to_world`, that is "-y".
        to_world: The sensor's pose, a 4×4 rigid motion in metres. It is applied in float64.
        intrinsics: For depth images: (fx, fy, cx, cy), OpenCV's 3×3 matrix, or a JSON file in
            Open3D's or RealSense's layout. By default, the `intrinsics.json` beside them.
        depth_unit: Metres per level of a depth image. By default, the JSON file's or else 0.001.
        times: Seconds for each frame, or a file of them. By default, a folder's `times.csv`,
            `timestamps.txt` or the like, or the column of times in a table of clouds.
        fps: Frames a second, in place of any recorded times. Where the frames' numbers skip, in
            their names or in a table's column `frame`, so do their times.
        start: The first frame's time at that rate, unless it has one recorded.
        pattern: Which files of a folder are its frames, such as "depth_*.png".

    Raises:
        ValueError: A file is malformed, ambiguous or too large, or one that is read alone has no
            valid point. The message names it and, in text, the line.
        OSError: A file is missing or cannot be read.
    """
    placement = Placement.of(scale, up, to_world)
    if depth_unit is not None:
        _checks.floats("depth_unit", depth_unit, (), sign="positive")
        depth_unit = float(depth_unit)
    rate = None
    if fps is not None:
        _checks.floats("fps", fps, (), sign="positive")
        rate = _Rate(float(fps), float(start))
    os.stat(path)
    files, is_folder = [Path(path)], os.path.isdir(path)
    if is_folder:
        with errors_with_path(path):
            times = times_file(Path(path)) if times is None else times
            listed = Path(times) if isinstance(times, str | os.PathLike) else None
            files = frame_files(Path(path), [*_READERS, _DEPTH_SUFFIX], pattern, listed)
    read_depth = partial(_depth.read, camera=_camera(intrinsics, files), unit=depth_unit)
    readers = _READERS | {_DEPTH_SUFFIX: read_depth}
    if not is_folder:
        with errors_with_path(path):
            return _from_file(files[0], _read(files[0], readers), placement, times, rate)

    names = [file.name for file in files]
    stamps: Sequence[float | None] = [None] * len(files)
    if times is not None:
        stamps = frame_times(times, names, path)
    if rate is not None:
        with errors_with_path(path):
            stamps = rate.times(frame_numbers(files), names, stamps[0])
    clouds, total = [], 0
    for file, stamp in zip(files, stamps, strict=True):
        with errors_with_path(file):
            scan = _read(file, readers)
            if isinstance(scan, CloudRows):
                raise ContentError("it has a cloud on each row. Give this file, not its folder.")
            points, dropped = _placed(scan, placement)
        clouds.append(PointCloud(points, dropped, file.name, stamp))
        total += len(points)
        with errors_with_path(path):
            check_count(total, MAX_FOLDER_POINTS, f"points up to {file.name}")
    return tuple(clouds)


class _Rate(NamedTuple):
    fps: float
    start: float

    def times(
        self, numbers: list[Decimal] | None, names: list[str], first: float | None
    ) -> list[float]:
        return (
            (self.start if first is None else first) + ticks(numbers, names) / self.fps
        ).tolist()


def _from_file(
    file: Path,
    scan: Scan | CloudRows,
    placement: Placement,
    times: Numbers | FilePath | None,
    rate: _Rate | None,
) -> PointCloud | tuple[PointCloud, ...]:
    if isinstance(scan, CloudRows):
        clouds = _from_rows(file, scan, placement, times, rate)
    else:
        time = None if times is None else frame_times(times, [file.name], file)[0]
        clouds = (PointCloud(*_placed(scan, placement), file.name, time),)
    if not any(len(cloud.points) for cloud in clouds):
        dropped = sum(cloud.dropped for cloud in clouds)
        raise ContentError(f"it has no valid points, and {dropped:,} invalid ones.")
    return clouds if isinstance(scan, CloudRows) else clouds[0]


def _from_rows(
    file: Path,
    scan: CloudRows,
    placement: Placement,
    times: Numbers | FilePath | None,
    rate: _Rate | None,
) -> tuple[PointCloud, ...]:
    points, unit, table = scan
    check_count(len(points), MAX_FRAMES, "clouds")
    # Misses are counted over the file, since a row may have just one.
    at_origin = ~points.any(axis=2, keepdims=True)
    points = np.where(at_origin & (at_origin.sum() > 1), np.nan, points)
    rows = np.arange(len(points))
    stamps: Sequence[float | None] = [None] * len(rows)
    if times is not None:
        stamps = frame_times(times, [f"row {row + 1}" for row in rows], file)
    elif any(each.quantity == "t" for each in table.headings):
        rows, seconds = timed_rows(table, merit=np.isfinite(points).all(axis=2).sum(axis=1))
        stamps = seconds.tolist()
    names = [f"{file.name}:{line}" for line in table.lines[rows]]
    if rate is not None:
        stamps = rate.times(row_numbers(table.take(rows.tolist())), names, stamps[0])
    return tuple(
        PointCloud(*_placed(Scan(points[row], unit), placement), name, stamp)
        for row, name, stamp in zip(rows, names, stamps, strict=True)
    )


def _camera(given: Numbers | FilePath | None, files: list[Path]) -> Intrinsics | None:
    if given is None and any(file.suffix.lower() == _DEPTH_SUFFIX for file in files):
        with errors_with_path(files[0].parent):
            given = find_file(files[0].parent, "intrinsics.json", None)
    return None if given is None else as_intrinsics(given)


def _read(file: Path, readers: dict[str, _Reader]) -> Scan | CloudRows:
    if file.suffix.lower() not in readers:
        raise ContentError(
            f"the suffix {file.suffix!r} names no format of points. "
            f"Use one of {', '.join(readers)}."
        )
    return readers[file.suffix.lower()](read_bytes(file))


def _placed(scan: Scan, placement: Placement) -> tuple[np.ndarray, int]:
    """The valid points in the world, as float32, and the number of the others."""
    check_count(len(scan.points), MAX_POINTS, "points")
    # Widening a signalling NaN raises the invalid flag, and overflow is reported below.
    with np.errstate(invalid="ignore", over="ignore"):
        points = scan.points.astype(np.float64, copy=False)
        valid, at_origin = np.isfinite(points).all(axis=1), ~points.any(axis=1)
        if at_origin.sum() > 1:
            valid &= ~at_origin
        exact = placement.positions(points[valid], scan.unit)
        rounded = exact.astype(np.float32)
    if not np.isfinite(rounded).all():
        raise ContentError(
            f"it holds {np.abs(points[valid]).max():g}, which in metres is too large for float32. "
            "Check scale, and write NaN for a missing point."
        )
    if lost := rounding_error(exact):
        centre = np.median(points[valid], axis=0) * (scan.unit or placement.scale)
        back = tuple((0 - centre.round()).tolist())
        raise ContentError(
            f"its points lie so far from the origin that float32 would move them by {lost:.2g} m. "
            f"Check scale, or pass to_world=geometry.translate({back})."
        )
    return rounded, len(points) - len(rounded)
