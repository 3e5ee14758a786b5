"""Recordings in NumPy's .npz and .npy files. Nothing is ever unpickled."""

import json
import os
import zipfile
from typing import IO, Any, Protocol

import numpy as np

from jaxsim import _atomic
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.json import check_version
from jaxsim._limits import MAX_TRAJECTORY_BYTES
from jaxsim.io._npy import read_array, reporting_damage
from jaxsim.io._recording import AXES, Recording, checked

_FORMAT, _VERSION = "jaxsim.trajectory", 1


class Motion(Protocol):
    """What is saved of a `cloth.Trajectory`."""

    @property
    def positions(self) -> Any: ...
    @property
    def velocities(self) -> Any: ...
    @property
    def times(self) -> Any: ...


def save_trajectory(path: FilePath, recording: Recording | Motion, *, gaps: bool = False) -> None:
    """Write a `Recording` or a `cloth.Trajectory`, atomically, as a versioned .npz at `path`.

    With `gaps`, a point may be NaN where it was not seen.

    Raises:
        ValueError: `load_trajectory` would refuse the recording. Nothing is written.
    """
    with errors_with_path(path):
        recording = Recording.of(recording, gaps=gaps)
        arrays = {name: a for name in AXES if (a := getattr(recording, name)) is not None}
        arrays["settings"] = np.array(_encoded(recording.settings))
        arrays |= {"format": np.array(_FORMAT), "version": np.array(_VERSION)}
        # The loader counts each array's header too, which NumPy pads to this size.
        _check_size(sum(array.nbytes + 128 for array in arrays.values()))
    with _atomic.replacing(path) as file:
        np.savez(file, **arrays)


def load_trajectory(path: FilePath, *, gaps: bool = False) -> Recording:
    """Read a file from `save_trajectory`, or a recording of your own.

    Yours may be a .npy of shape `(frames, n, 3)`, or a .npz with `positions` and any other field
    of `Recording`. The arrays may take up to 2 GiB. With `gaps`, a point may be NaN where it
    was not seen, as in motion capture.

    Raises:
        ValueError: The file is damaged, too large, of a newer version, or breaks a rule of
            `Recording`. The message names it.
        OSError: The file is missing or cannot be opened.
    """
    with open(os.fspath(path), "rb") as file, errors_with_path(path):
        with reporting_damage():
            arrays = _read_arrays(file)
        settings = _decoded(arrays.get("settings"))
        return Recording(**checked(arrays, gaps=gaps), settings=settings)


def _read_arrays(file: IO[bytes]) -> dict[str, np.ndarray]:
    start = file.read(len(np.lib.format.MAGIC_PREFIX))
    if start == np.lib.format.MAGIC_PREFIX:
        size = os.fstat(file.fileno()).st_size
        _check_size(size)
        return {"positions": read_array(file, "positions", size)}
    if not start.startswith(b"PK"):
        raise ContentError("it is not a .npz or .npy file. Save it with numpy.savez or numpy.save.")
    with zipfile.ZipFile(file) as archive:
        members = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}

        def read(*names: str) -> dict[str, np.ndarray]:
            present = {name: members[name] for name in names if name in members}
            _check_size(sum(info.file_size for info in present.values()))
            arrays = {}
            for name, info in present.items():
                with archive.open(info) as member:
                    arrays[name] = read_array(member, name, info.file_size)
            return arrays

        # A newer version may have changed everything else, so it is told apart first.
        if "format" in members:
            marks = {key: _scalar(array) for key, array in read("format", "version").items()}
            check_version(marks, _FORMAT, _VERSION)
        if "positions" not in members:
            raise ContentError(
                f"it has no array named 'positions', only {sorted(members)[:10]}. "
                "Save it with numpy.savez(path, positions=...)."
            )
        return read(*AXES, "settings")


def _check_size(size: int) -> None:
    if size > MAX_TRAJECTORY_BYTES:
        raise ContentError(
            f"its arrays take {size:,} bytes, but the limit is "
            f"{MAX_TRAJECTORY_BYTES // 2**30} GiB. Keep fewer frames."
        )


def _scalar(array: np.ndarray | None) -> object:
    return array.item() if array is not None and array.size == 1 else None


def _encoded(settings: object) -> str:
    if not isinstance(settings, dict) or not all(isinstance(key, str) for key in settings):
        raise ContentError(f"settings must be a dict with string keys, but it is {settings!r}.")
    try:
        return json.dumps(settings, allow_nan=False, default=_plain)
    except (TypeError, ValueError) as error:
        raise ContentError(f"settings must hold only finite JSON values: {error}.") from None


def _plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"{value!r} is not one")
    return value.tolist()


def _decoded(array: np.ndarray | None) -> dict[str, Any]:
    if array is None:
        return {}
    text = _scalar(array)
    try:
        settings = json.loads(text) if isinstance(text, str | bytes) else None
    except (ValueError, RecursionError):
        settings = None
    if not isinstance(settings, dict):
        raise ContentError("settings must be one string that holds a JSON object.")
    return settings
