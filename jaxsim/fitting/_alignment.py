"""First guesses that cost no simulation each: the camera's delay, and where a held cloth hangs."""

from collections.abc import Sequence

import numpy as np

from jaxsim.fitting._experiment import Experiment, as_seen, rotation_matrix
from jaxsim.fitting._grippers import GripperSpline
from jaxsim.fitting._observations.clouds import Clouds
from jaxsim.fitting._observations.surface import closest_points
from jaxsim.fitting._simulators.motion import Motion

#: How far either way from its guess the delay is looked for, in s.
DELAY_REACH = 1.1
_LAGS = np.linspace(-DELAY_REACH, DELAY_REACH, 111)
_FRAMES, _POINTS = 48, 64  # that each delay is tried on
_HEADINGS, _ROUNDS = 24, 20
_FIRST_CLOUDS = 4


def delay_from_tools(clouds: Clouds, grippers: Sequence[GripperSpline], guess: float) -> float:
    """The delay with which the points' middle best follows the tools. It is rough."""
    middles = np.nanmedian(clouds.points, axis=1)

    def scatter(delay: float) -> float:
        arms = middles - np.mean([x.at(clouds.times - delay)[0] for x in grippers], axis=0)
        return np.linalg.norm(arms - np.median(arms, axis=0), axis=1).mean()

    return guess + _best_lag([scatter(guess + lag) for lag in _LAGS])


def delay_from_motion(
    clouds: Clouds, experiment: Experiment, motion: Motion, guess: float
) -> float:
    """The delay with which the points lie closest to a simulated motion."""
    chosen = np.unique(np.linspace(0, len(clouds.times) - 1, _FRAMES).round().astype(int))
    times, points = clouds.times[chosen], clouds.points[chosen, :_POINTS]

    def miss(delay: float) -> float:
        poses = as_seen(experiment, motion.at(times - delay))
        found = closest_points(clouds.surface.faces, poses, points)
        return np.minimum(found.distance[found.valid], 0.3 * clouds.surface.size).mean()

    return guess + _best_lag([miss(guess + lag) for lag in _LAGS])


def _best_lag(misses: Sequence[float]) -> float:
    """Of lags that are about as good, as a still or a periodic motion gives, the smallest."""
    return float(_LAGS[np.argmin((np.array(misses) + 1e-6) * (1 + 0.05 * abs(_LAGS)))])


def hanging_pose(
    clouds: Clouds,
    experiment: Experiment,
    grippers: Sequence[GripperSpline],
    held: Sequence[np.ndarray],
    begin: float,
) -> np.ndarray:
    """The rest shape, hung from its held vertices and moved rigidly onto the first clouds."""
    rest, faces = np.asarray(experiment.model.rest_positions, np.float64), clouds.surface.faces
    points, size = _first_points(clouds, experiment.delay, grippers, begin), clouds.surface.size
    down = np.asarray(experiment.world.gravity, np.float64)
    if not down.any():
        raise ValueError("Without gravity the cloth does not hang. Give its starting pose.")
    down /= np.linalg.norm(down)
    shape = _hung(rest - rest[np.unique(faces)].mean(axis=0), np.concatenate(held), down)

    angles = np.linspace(0, 2 * np.pi, _HEADINGS, endpoint=False)
    poses = shape @ rotation_matrix(angles[:, None] * down).mT + np.median(points, axis=0)
    poses = np.concatenate([rest[None], poses])
    targets = np.broadcast_to(points, (len(poses), *points.shape))
    for _ in range(_ROUNDS):
        poses, misses = _closer(poses, faces, targets, down, size)

    # A sheet that fits one way round also fits the other. Its held vertices may tell which,
    # and otherwise it turns as little as it can.
    tools = [gripper.at(begin)[0] for gripper in grippers]
    arms = [poses[:, own].mean(axis=1) - tool for own, tool in zip(held, tools, strict=True)]
    turned = np.linalg.norm((poses - rest).std(axis=1), axis=1)
    return poses[
        np.argmin(misses + 0.01 * np.linalg.norm(arms, axis=2).mean(axis=0) + 0.003 * turned)
    ]


def _first_points(
    clouds: Clouds, delay: float, grippers: Sequence[GripperSpline], begin: float
) -> np.ndarray:
    """Points of the first clouds, moved back by as much as the tools have moved since `begin`."""
    times = clouds.times[:_FIRST_CLOUDS] - delay
    travel = np.mean([x.at(times)[0] - x.at(begin)[0] for x in grippers], axis=0)
    points = (clouds.points[:_FIRST_CLOUDS] - travel[:, None]).swapaxes(0, 1).reshape(-1, 3)
    return points[np.isfinite(points[:, 0])][: 8 * _POINTS]


def _hung(shape: np.ndarray, held: np.ndarray, down: np.ndarray) -> np.ndarray:
    """A shape whose middle is the origin, turned so that its middle is below the held vertices."""
    from scipy.spatial.transform import Rotation

    arm = -shape[held].mean(axis=0)
    if np.linalg.norm(arm) < 0.02 * np.ptp(shape, axis=0).max():
        return shape
    return Rotation.align_vectors(down, arm)[0].apply(shape)


def _closer(
    poses: np.ndarray, faces: np.ndarray, points: np.ndarray, down: np.ndarray, size: float
) -> tuple[np.ndarray, np.ndarray]:
    """A step of iterative closest points in shift and heading, and each pose's miss before it."""
    found = closest_points(faces, poses.astype(np.float32), points)
    offsets, middles = points - found.point, poses.mean(axis=1, keepdims=True)
    distances = np.linalg.norm(offsets, axis=2)
    reach = np.maximum(4 * np.median(distances, axis=1, keepdims=True), 0.03 * size)
    directions = offsets / np.maximum(distances, 1e-9)[..., None]
    swing = np.vecdot(directions, np.cross(down, found.point - middles)) / size
    rows = np.concatenate([directions, swing[..., None]], axis=2)
    weighted = rows * ((1 + (distances / reach) ** 2) ** -2)[..., None]
    curvature = weighted.mT @ rows + np.eye(4)
    step = np.linalg.solve(curvature, weighted.mT @ distances[..., None])[..., 0]
    turned = (poses - middles) @ rotation_matrix(step[:, 3:] / size * down).mT
    return turned + middles + step[:, None, :3], np.minimum(distances, 0.1 * size).mean(axis=1)
