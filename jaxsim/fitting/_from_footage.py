"""The fit to a video whose lighting, camera, start and wind are only roughly known."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from jaxsim import io, render
from jaxsim._normals import smooth_normals
from jaxsim.fitting._experiment import Disturbance, Experiment, as_seen, rotation_matrix
from jaxsim.fitting._footage.checks import check_masks
from jaxsim.fitting._footage.matches import followed
from jaxsim.fitting._footage.pictures import extent, pictures_of, project
from jaxsim.fitting._footage.sight import Sheet
from jaxsim.fitting._modes import Modes
from jaxsim.fitting._observations.base import patch_labels
from jaxsim.fitting._observations.footage import Footage
from jaxsim.fitting._problem import Problem
from jaxsim.fitting._simulators.motion import Drive, simulate
from jaxsim.fitting._simulators.replay import Replay
from jaxsim.fitting._simulators.schedule import Schedule
from jaxsim.fitting._unknowns import TABLE, Unknowns, wind_speed

#: What is fitted beside the parameters unless it is known, and its rows in the table.
NUISANCES = {
    "camera": ("camera_shift", "camera_turn"),
    "focal_length": ("camera_zoom",),
    "gravity": ("tilt",),
    "start": ("lead", "start_pose", "start_velocity"),
    "gusts": ("gusts",),
}
_SHIFT = 0.04  # m, by which a rough camera may miss
_SHAPES = 4
# There are some twenty tangents, most of which act almost linearly.
_STALE = 0.45
_GUSTS_A_SECOND, _MOST_GUSTS = 2, 8
# The opening is looked for over these leads in s, and factors of the wind.
_LEADS, _WINDS = np.arange(31) / 30, (1, 0.6, 1.7, 0.35, 2.8)
_GLIMPSES = (0.0, 0.13, 0.25, 0.4)  # s after the first frame, at which it is judged
# Stiffness shows in fractions of a pixel, which a mask's bias can match. So more is asked of it.
_RESOLVES = 1.2
_UNEXPLAINED = 0.025  # of the cloth's size


def footage_problem(
    video: io.Video,
    experiment: Experiment,
    drive: Drive,
    names: tuple[str, ...],
    known: Collection[str],
) -> Problem:
    """For a checked video."""
    assert isinstance(video.camera, tuple)
    footage, times = _footage(video, experiment), video.times
    own = [x for x in _nuisances(video, experiment, known) if x not in names]
    ahead = np.subtract(video.camera[0].target, video.camera[0].origin, dtype=float)
    experiment = replace(
        experiment,
        camera_pivot=np.asarray(experiment.start.positions, float).mean(axis=0),
        camera_axis=ahead / np.linalg.norm(ahead),
    )
    experiment, factor = _opening(footage, experiment, drive, {*names, *own})
    window = float(experiment.start.time) + experiment.lead + np.array([0, np.ptp(times)])
    waves = min(math.ceil(_GUSTS_A_SECOND * np.ptp(times) - 0.1), _MOST_GUSTS) * ("gusts" in own)
    shapes = _start_shapes(experiment)
    none = np.zeros(len(shapes))
    still = Disturbance(
        shapes=shapes, pose=none, velocity=none, gusts=np.zeros((waves, 2)), window=window
    )
    own = [x for x in own if waves or x != "gusts"]
    scales = {"camera_shift": _SHIFT, "gusts": 0.15 * factor * float(wind_speed(experiment))}
    rows = (*names, *own)
    unknowns = Unknowns(
        rows, replace(experiment, disturbance=still), {k: x for k, x in scales.items() if k in rows}
    )
    return Problem(
        unknowns, Replay(times, drive, times[0], aligned=False, stale=_STALE), footage,
        opening=None if factor == 1 else math.log(factor) * (unknowns.owners == "wind"),
        nuisances=tuple(own), resolves=_RESOLVES,
    )  # fmt: skip


def _footage(video: io.Video, experiment: Experiment) -> Footage:
    model, positions = experiment.model, np.asarray(experiment.start.positions, np.float32)
    check_masks(video)
    pictures = pictures_of(video, positions)
    size = extent(pictures[0].matrix, positions)
    middle = project(pictures[0].matrix, positions.mean(axis=0))
    matches = followed(pictures, video.times, middle, size)
    if pictures[0].distances is None and not any(x.found.any() for x in matches):
        raise ValueError(
            "The video shows no pattern that moves near the cloth. A plain cloth needs masks. If "
            "it has a print, check the camera, and that the frames are sharp and not too small."
        )
    labels = patch_labels(np.asarray(model.rest_positions))
    return Footage(Sheet.of(positions, model.faces), pictures, matches, video.times, labels, size)


def _nuisances(video: io.Video, experiment: Experiment, known: Collection[str]) -> list[str]:
    known = {known} if isinstance(known, str) else set(known)
    if unknown := known - set(NUISANCES):
        raise ValueError(
            f"known may name {', '.join(NUISANCES)}, but it has {', '.join(map(str, unknown))}."
        )
    assert isinstance(video.camera, tuple)
    wind = getattr(experiment.world.wind, "velocity", experiment.world.wind)
    absent = {
        "focal_length": np.ptp([x.matrix() for x in video.camera], axis=0).any(),
        "gravity": not np.any(experiment.world.gravity),
        "start": experiment.settle or experiment.holds,
        "gusts": callable(wind) or not wind_speed(experiment),
    }
    chosen = (rows for k, rows in NUISANCES.items() if k not in known and not absent.get(k))
    return [name for rows in chosen for name in rows]


def _start_shapes(experiment: Experiment) -> np.ndarray:
    """Long waves across the cloth, which grow with the distance from its pins."""
    from scipy.spatial import KDTree

    model, positions = experiment.model, np.asarray(experiment.start.positions)
    pins, normals = np.asarray(model.pinned), smooth_normals(positions, np.asarray(model.faces))
    reach = KDTree(positions[pins]).query(positions)[0] if len(pins) else np.ones(len(positions))
    waves = Modes.of(model, _SHAPES).shapes.T * reach / reach.max()
    return (waves[..., None] * normals).astype(positions.dtype)


def _opening(
    footage: Footage, experiment: Experiment, drive: Drive, names: Collection[str]
) -> tuple[Experiment, float]:
    """The lead, the camera's shift and the wind's factor that best fit the first frames."""
    since = footage.times - footage.times[0]
    frames = np.unique(np.searchsorted(since, _GLIMPSES).clip(max=len(since) - 1))
    since, tried = since[: frames[-1] + 1], []
    leads, begin = _LEADS if "lead" in names else _LEADS[:1], footage.times[0] - experiment.delay
    middles = {i: _middle(x) for i in frames if (x := footage.pictures[i].distances) is not None}
    for factor in _WINDS if "wind" in names else _WINDS[:1]:
        varied = experiment
        if factor != 1:
            varied = TABLE["wind"].set(experiment, factor * wind_speed(experiment))
        schedule = Schedule.even(varied, begin)
        motion = simulate(varied, drive, schedule, begin + leads[-1] + since[-1:])
        for lead in leads:
            poses, shift = motion.at(begin + lead + since), np.zeros(3)
            if middles and "camera_shift" in names:
                shift = np.mean([_shift(footage, i, poses[i], x) for i, x in middles.items()], 0)
            moved = (poses + shift).astype(np.float32)
            miss = footage.mean_square(footage.compare(moved, frames.tolist()))
            tried.append((miss * (1 + 0.05 * shift @ shift / _SHIFT**2), lead, shift, factor))
    _, lead, shift, factor = min(tried, key=lambda x: x[0])
    return replace(experiment, lead=float(lead), camera_shift=shift), factor


def _middle(distances: np.ndarray) -> np.ndarray | None:
    inside = np.argwhere(distances < 0)
    return inside.mean(axis=0)[::-1] + 0.5 if len(inside) else None


def _shift(footage: Footage, frame: int, pose: np.ndarray, middle: np.ndarray | None) -> np.ndarray:
    """The move across the view that brings the middle of a pose's picture there."""
    matrix = footage.pictures[frame].matrix
    corners = project(matrix, pose)[np.asarray(footage.sheet.mesh.faces)]
    areas = abs(np.linalg.det(np.diff(corners, axis=1))) + 1e-9
    miss = np.zeros(2) if middle is None else middle - areas @ corners.mean(axis=1) / areas.sum()
    return np.linalg.solve(
        matrix[:, :3], np.r_[miss * (matrix[2] @ np.r_[pose.mean(axis=0), 1]), 0]
    )


def true_camera(experiment: Experiment, camera: render.Camera) -> render.Camera:
    """The one that sees the cloth as `camera` sees `as_seen`."""
    pivot, axis = np.asarray(experiment.camera_pivot), np.asarray(experiment.camera_axis)
    turn, zoom = rotation_matrix(experiment.camera_turn), experiment.camera_zoom
    origin = np.asarray(camera.origin) - pivot
    origin = (origin + (zoom - 1) * (origin @ axis) * axis - experiment.camera_shift) @ turn + pivot
    return replace(
        camera,
        origin=origin,
        target=origin + np.subtract(camera.target, camera.origin) @ turn,
        up=np.asarray(camera.up) @ turn,
        fov_x=2 * math.atan(math.tan(float(np.asarray(camera.fov_x)) / 2) / zoom),
    )


def unseen(experiment: Experiment, poses: np.ndarray) -> np.ndarray:
    """The inverse of `as_seen`."""
    origin, *axes = as_seen(experiment, np.eye(4, 3, -1))
    return ((poses - origin) @ np.linalg.inv(axes - origin)).astype(poses.dtype)


def footage_troubles(error: float) -> Iterator[str]:
    if error > _UNEXPLAINED:
        yield (
            f"The fit misses the video by {error:.1%} of the cloth's size, so it "
            "may be further off than its uncertainties say. Check the camera, the pins, the frame "
            "rate and the masks, or start from another guess."
        )
