"""What a recording's tracks say before any simulation: where they lie, their start and noise."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxsim import _checks, cloth, io
from jaxsim._checks import Numbers
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._observations.surface import DEVIATIONS, closest_points
from jaxsim.fitting._observations.tracks import Markers
from jaxsim.fitting._setup import check_edges
from jaxsim.fitting._simulators.windows import Windows

_DEFAULT_FRAME_DT = 1 / 60
_OFF_THE_CLOTH = 0.05  # of its size
_FAR = 0.25  # of its size, which leaves room for a wrong guess to settle otherwise


def checked_markers(model: cloth.Model, recording: io.Recording, given: Numbers | None) -> Markers:
    rest, count = np.asarray(model.rest_positions), recording.positions.shape[1]
    if given is None and count != len(rest):
        if recording.rest_positions is None:
            raise ValueError(
                f"The recording has {count} vertices, but the mesh has {len(rest)}. It must track "
                "every vertex, in the mesh's order, unless markers says where its points are."
            )
        given = recording.rest_positions
    if given is None and np.isfinite(recording.positions[0]).all():
        check_edges("The recording", model, recording.positions[0])
    places = np.arange(count) if given is None else np.asarray(given)
    if places.shape not in ((count,), (count, 3)):
        raise ValueError(
            f"markers must give a vertex, or a point of the mesh at rest, for each of the "
            f"recording's {count} points, but its shape is {places.shape}."
        )
    if places.ndim == 1:
        vertices = _checks.indices("markers", places, len(rest), of=("vertex", "vertices"))
        return Markers(vertices[:, None], np.ones((count, 1), rest.dtype))
    _checks.floats("markers", places, places.shape)
    faces = np.asarray(model.faces)
    found = closest_points(faces, rest[None], places[None])
    if (far := found.distance.max()) > _OFF_THE_CLOTH * np.ptp(rest, axis=0).max():
        raise ValueError(
            f"Marker {found.distance.argmax()} is {far:.3g} m from the mesh at rest. Give each "
            "marker's place in the mesh's coordinates, in metres."
        )
    return Markers(faces[found.face[0]], np.asarray(found.weights[0]))


class Timeline(NamedTuple):
    """A recording's frames, less those that show nothing."""

    times: np.ndarray
    positions: np.ndarray  # (frames, markers, 3), with NaN in all three for a gap
    velocities: np.ndarray | None
    noise: float  # the deviation of a coordinate, in m
    begin: float  # when the cloth is in its starting state
    released: bool  # whether the first frame is about that state

    @staticmethod
    def of(experiment: Experiment, recording: io.Recording, markers: Markers) -> "Timeline":
        seen = np.isfinite(recording.positions).all(axis=2, keepdims=True)
        positions = np.where(seen, recording.positions, np.nan)
        if not (shown := seen.any(axis=(1, 2))).any():
            raise ValueError("The recording has nothing but gaps: every position is NaN.")
        times = _DEFAULT_FRAME_DT * np.arange(len(positions))
        times = times if recording.times is None else np.asarray(recording.times, np.float64)
        first = times[1] - times[0] if len(times) > 1 else _DEFAULT_FRAME_DT

        start = markers.on(np.asarray(experiment.start.positions))
        moved = (positions[0] - start)[seen[0, :, 0]]
        noise = _noise(positions, moved)
        # How far the first frame is from the start, beside how far one frame's free fall goes.
        fall = max(float(np.linalg.norm(experiment.world.gravity)), 9.81) * first**2 / 2
        released = not len(moved) or np.linalg.norm(moved, axis=1).mean() < 3 * (fall + noise)
        fell = len(moved) and (
            np.linalg.norm(moved.mean(axis=0)) > 0.02 * fall + 4 * noise / len(moved) ** 0.5
        )
        # A rollout's first frame is one frame after its start.
        if recording.times is None:
            times, later = times + first * (released and fell), released and fell
        else:
            later = abs(times[0] - first) < 1e-3 * first or (fell and times[0] > first / 2)
        begin = float(times[0] - first * bool(released and later))
        velocities = None if recording.velocities is None else recording.velocities[shown]
        return Timeline(times[shown], positions[shown], velocities, noise, begin, bool(released))

    def check_start(self, pose: np.ndarray, markers: Markers) -> None:
        """Refuse a first frame that is nowhere near the simulated `pose`."""
        distance = np.nanmedian(np.linalg.norm(markers.on(pose) - self.positions[0], axis=1))
        if distance > _FAR * (size := np.ptp(pose, axis=0).max()):
            raise ValueError(
                f"The recording does not start with the cloth in its starting pose: half its "
                f"points are over {distance:.3g} m from their places, on a cloth {size:.3g} m "
                "across. Check the units, the up axis and the markers' order, or give the start."
            )

    def windows(self, start: np.ndarray, *, length: int, count: int) -> Windows:
        """Up to `count` windows of up to `length` frames, spread over the recording."""
        times, positions, velocities, earliest = self.times, self.positions, self.velocities, 0
        if self.begin < times[0]:
            times, positions = np.r_[self.begin, times], np.concatenate([start[None], positions])
            if velocities is not None:
                velocities = np.concatenate([np.zeros_like(start)[None], velocities])
        if velocities is None and self.released:
            # The release is the one state that is known exactly, so it makes the only window.
            velocities, count = np.zeros_like(positions), 1
        elif velocities is None and len(positions) > 2:
            warnings.warn(
                "The recording has no velocities and does not start from the mesh at rest, so they "
                "are estimated from its frames. That blurs fast vibrations, and stretch with them.",
                stacklevel=3,
            )
            velocities, earliest = np.gradient(positions, times, axis=0), 1
        length = min(length, (last := len(times) - 1) - earliest)
        if velocities is None or length < 2:
            raise ValueError(
                f"The recording has {len(self.times)} frames, which is too few to fit. "
                "It needs at least 2 after a known start."
            )
        count = min(count, (last - earliest) // length)
        starts = np.linspace(earliest, last - length, count).round().astype(int)
        frames = starts[:, None] + np.arange(length + 1)
        arrays = positions[frames], velocities[starts]
        return Windows(times[frames], *(array.astype(start.dtype) for array in arrays))

    def pins(self, experiment: Experiment, markers: Markers) -> Callable[..., np.ndarray] | None:
        """The pins' path, if any is tracked and moves by more than the noise."""
        pinned = np.asarray(experiment.model.pinned)
        start, curves = np.asarray(experiment.start.positions)[pinned], {}
        for marker, corner in np.argwhere(markers.weights > 0.99):
            seen = np.isfinite(self.positions[:, marker, 0])
            for pin in np.flatnonzero((pinned == markers.vertices[marker, corner]) & seen.any()):
                path = self.positions[seen, marker].astype(np.float64)
                for axis in np.flatnonzero(path.std(axis=0) > 2 * self.noise + 1e-7):
                    times, values = self.times[seen] - self.begin, path[:, axis]
                    curves[pin, axis] = self._curve(times, values, start[pin, axis])

        def at(times: np.ndarray) -> np.ndarray:
            places = np.repeat(start[None], len(times), axis=0)
            for (pin, axis), curve in curves.items():
                places[:, pin, axis] = curve(times + experiment.delay - self.begin)
            return places

        return at if curves else None

    def _curve(self, times: np.ndarray, values: np.ndarray, first: float) -> Callable[..., Any]:
        """From `first` at time 0. Through every noisy sample, it would jerk the cloth."""
        from scipy.interpolate import splev, splrep

        times, values = np.r_[0, times[times > 0]], np.r_[first, values[times > 0]]
        weights, slack = np.r_[1e3, np.ones(len(times) - 1)], 1.2 * len(times) * self.noise**2
        spline = splrep(times, values, weights, k=min(3, len(times) - 1), s=slack, full_output=True)
        return partial(splev, tck=spline[0], ext=3)


def _noise(positions: np.ndarray, moved: np.ndarray) -> float:
    """The lesser of what neighbouring frames, and the first frame's points, do not share."""
    # The fourth difference of white noise has 70 times its variance.
    each = [np.diff(positions, 4, axis=0) / 70**0.5]
    each += [np.diff(moved, axis=0) / 2**0.5] * (len(moved) >= 30)
    sizes = [np.nanmedian(abs(x)) for x in each if np.isfinite(x).any()]
    return DEVIATIONS * float(min(sizes, default=0.0))
