"""Cutting a recording into short windows, each with a known start."""

import warnings
from typing import NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxsim import cloth
from jaxsim.io import Recording

_DEFAULT_FRAME_DT = 1 / 60


class Windows(NamedTuple):
    """Arrays whose first axis is the window."""

    positions: np.ndarray  # (windows, n, 3), at the start
    velocities: np.ndarray
    time: np.ndarray  # (windows,), for a wind that changes
    durations: np.ndarray  # (windows, frames)
    targets: np.ndarray  # (windows, frames, n, 3)


def cut_windows(
    model: cloth.Model, world: cloth.World, recording: Recording, *, length: int, count: int
) -> Windows:
    """Up to `count` windows of up to `length` frames, spread over the recording."""
    rest, positions = np.asarray(model.rest_positions), np.asarray(recording.positions)
    _check_fit(model, positions)
    if recording.times is None:
        durations = np.full(len(positions) - 1, _DEFAULT_FRAME_DT)
    else:
        durations = np.diff(np.asarray(recording.times, np.float64))
    first = durations[0] if len(durations) else _DEFAULT_FRAME_DT

    # How far the first frame is from the rest shape, over how far one frame's free fall goes.
    fall = max(float(np.linalg.norm(np.asarray(world.gravity))), 9.81) * first**2 / 2
    fallen = np.linalg.norm(positions[0] - rest, axis=1).mean() / fall
    released = fallen < 3
    velocities = recording.velocities
    if released and fallen > 0.02 and (recording.times is None or recording.times[0] > first / 2):
        positions, durations = np.concatenate([rest[None], positions]), np.r_[first, durations]
        if velocities is not None:
            velocities = np.concatenate([np.zeros_like(rest)[None], velocities])

    clock, earliest = np.r_[0, np.cumsum(durations)], 0
    if recording.times is not None:
        clock += float(recording.times[-1]) - clock[-1]
    if velocities is None and released:
        # The release is the one state that is known exactly, so it makes the only window.
        velocities, count = np.zeros_like(positions), 1
    elif velocities is None and len(positions) > 2:
        warnings.warn(
            "The recording has no velocities and does not start from the mesh at rest, so they "
            "are estimated from its frames. That blurs fast vibrations, and stretch with them.",
            stacklevel=3,
        )
        velocities, earliest = np.gradient(positions, clock, axis=0), 1
    length = min(length, len(durations) - earliest)
    if velocities is None or length < 2:
        raise ValueError(
            f"The recording has {len(recording.positions)} frames, which is too few to fit. "
            "It needs at least 2 after a known start."
        )

    count = min(count, (len(durations) - earliest) // length)
    starts = np.linspace(earliest, len(durations) - length, count).round().astype(int)
    frames = starts[:, None] + np.arange(length)
    arrays = (positions[starts], np.asarray(velocities)[starts], clock[starts], durations[frames])
    return Windows(*(a.astype(rest.dtype) for a in (*arrays, positions[frames + 1])))


def first_edges(model: cloth.Model, positions: ArrayLike) -> np.ndarray:
    """The length of each face's first edge."""
    corners = np.asarray(positions)[np.asarray(model.faces)]
    return np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1)


def _check_fit(model: cloth.Model, positions: np.ndarray) -> None:
    rest = model.rest_positions
    if positions.shape[1] != len(rest):
        raise ValueError(
            f"The recording has {positions.shape[1]} vertices, but the mesh has {len(rest)}. "
            "It must track every vertex, in the mesh's order."
        )
    check_edges("The recording", model, positions[0])


def check_edges(name: str, model: cloth.Model, positions: ArrayLike) -> None:
    """Refuse a pose that no cloth would stretch or shrink to."""
    ratio = np.median(first_edges(model, positions) / first_edges(model, model.rest_positions))
    if not 2 / 3 < ratio < 3 / 2:
        raise ValueError(
            f"{name}'s edges are {ratio:.4g} times as long as the mesh's. "
            "Check the mesh's scale, and that the vertices are in the same order."
        )
