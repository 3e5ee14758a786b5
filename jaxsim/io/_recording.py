"""The motion of a mesh's vertices, and the rules that it must meet."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from jaxsim._files.errors import ContentError


@dataclass(frozen=True, eq=False)
class Recording:
    """A motion as NumPy arrays. Whatever is unknown is None.

    Attributes:
        positions: `(frames, n, 3)`, in metres.
        velocities: `(frames, n, 3)`, in m/s.
        times: `(frames,)`, in seconds, strictly increasing.
        faces: `(m, 3)` vertex indices.
        rest_positions: `(n, 3)`, the shape without strain.
        pinned: `(p,)` indices of the vertices that were held.
        settings: JSON values that say how the motion was made.
    """

    positions: np.ndarray
    _: KW_ONLY
    velocities: np.ndarray | None = None
    times: np.ndarray | None = None
    faces: np.ndarray | None = None
    rest_positions: np.ndarray | None = None
    pinned: np.ndarray | None = None
    settings: dict[str, Any] = field(default_factory=dict)

    @staticmethod
    def of(motion: Any, *, gaps: bool = False) -> "Recording":
        """A checked `Recording` of anything with `positions`, such as a `cloth.Trajectory`.

        With `gaps`, positions and velocities may be NaN, or masked, where a point was not seen.
        """
        if not hasattr(motion, "positions"):
            raise TypeError(
                f"recording must be a Recording or a Trajectory, but it is of type "
                f"{type(motion).__name__}. Wrap an array as Recording(positions)."
            )
        arrays = checked({name: getattr(motion, name, None) for name in AXES}, gaps=gaps)
        return Recording(**arrays, settings=getattr(motion, "settings", {}))


#: The axes of each array. A name stands for a size that all the arrays share.
AXES: dict[str, tuple[str | int, ...]] = {
    "positions": ("frames", "vertices", 3),
    "velocities": ("frames", "vertices", 3),
    "times": ("frames",),
    "faces": ("faces", 3),
    "rest_positions": ("vertices", 3),
    "pinned": ("pins",),
}
_INDEX_ARRAYS = ("faces", "pinned")
_ITEMS = {"frames": "frame", "vertices": "vertex"}


def checked(given: dict[str, Any], *, gaps: bool = False) -> dict[str, np.ndarray]:
    """A recording's arrays, without those that are None, as int32, float32 or float64."""
    if given.get("positions") is None:
        raise ContentError("a recording needs 'positions', of shape (frames, vertices, 3).")
    sizes: dict[str | int, int] = {3: 3}
    arrays = {}
    for name in AXES:
        if given.get(name) is None:
            continue
        array = np.asarray(given[name])
        _check_shape(name, array.shape, sizes)
        if name in _INDEX_ARRAYS:
            arrays[name] = _indices(name, array, sizes["vertices"])
        else:
            if np.ma.is_masked(given[name]):
                array = np.where(given[name].mask, np.nan, array)
            arrays[name] = _floats(name, array, gaps and name in ("positions", "velocities"))
    if "times" in arrays:
        _check_increasing(arrays["times"])
    return arrays


def _check_shape(name: str, shape: tuple[int, ...], sizes: dict[str | int, int]) -> None:
    wanted = ", ".join(str(sizes.get(axis, axis)) for axis in AXES[name])
    if len(shape) != len(AXES[name]) or any(
        sizes.setdefault(axis, size) != size for axis, size in zip(AXES[name], shape, strict=True)
    ):
        raise ContentError(f"{name} must have shape ({wanted}), but its shape is {shape}.")
    if name == "positions" and 0 in shape:
        raise ContentError(f"positions is empty: its shape is {shape}.")


def _floats(name: str, array: np.ndarray, gaps: bool) -> np.ndarray:
    if array.dtype.kind not in "fiu":
        raise ContentError(f"{name} must hold real numbers, but its dtype is {array.dtype}.")
    is_narrow = array.dtype.kind == "f" and array.itemsize <= 4
    with np.errstate(over="ignore", invalid="ignore"):
        array = array.astype(np.float32 if is_narrow else np.float64, copy=False)
        holds = np.isfinite(array.astype(np.float32, copy=False)) | (gaps & np.isnan(array))
    if not holds.all():
        index = np.unravel_index(holds.argmin(), array.shape)
        axes = zip(AXES[name], index, strict=True)
        where = ", ".join(f"{_ITEMS[axis]} {i}" for axis, i in axes if isinstance(axis, str))
        raise ContentError(
            f"{name} must be finite in float32, but it holds {array[index]} at {where}."
        )
    return array


def _indices(name: str, array: np.ndarray, count: int) -> np.ndarray:
    if array.size == 0:
        return np.zeros(array.shape, np.int32)
    if array.dtype.kind not in "iu":
        raise ContentError(f"{name} must hold integer indices, but its dtype is {array.dtype}.")
    outside = array[(array < 0) | (array >= count)]
    if outside.size:
        raise ContentError(
            f"{name} holds vertex {outside[0]}, but positions has {count} vertices "
            f"(0 to {count - 1})."
        )
    return array.astype(np.int32)


def _check_increasing(times: np.ndarray) -> None:
    stalled = np.flatnonzero(times[1:] <= times[:-1])
    if stalled.size:
        frame = stalled[0] + 1
        raise ContentError(
            f"times must increase, but frame {frame} is at {times[frame]:g} s "
            f"and frame {frame - 1} at {times[frame - 1]:g} s."
        )
