"""What can be wrong with a recording's scene, before the fit and after it."""

from collections.abc import Iterator

import numpy as np

from jaxsim.fitting._replay import Replay
from jaxsim.fitting._search import Problem, Trial

_FAR = 0.25  # of the cloth's size, which leaves room for a wrong guess to settle otherwise
_AT_REST = 0.02  # m/s


def check_grip(replay: Replay) -> None:
    """Refuse a gripper that starts closed on nothing."""
    positions = np.asarray(replay.start.positions)
    for number, hand in enumerate(replay.take.hands, 1):
        name = "The gripper" if len(replay.take.hands) == 1 else f"Gripper {number}"
        place, _, closed = hand.at(np.zeros(()))
        nearest = np.linalg.norm(positions - place, axis=1).min()
        if closed and nearest > replay.radius:
            raise ValueError(
                f"{name} starts closed at {_place(place)}, but the nearest vertex is "
                f"{nearest:.3g} m away and its radius is {replay.radius:g} m. Check its units, "
                "its axes and the cloth's starting pose, or give it a larger radius."
            )


def check_overlap(problem: Problem, start: Trial) -> None:
    """Refuse a first cloud that is not on the cloth."""
    cloud, size = problem.replay.take.clouds[0], problem.surface.size
    low, middle, high = np.quantile(cloud.points, [0.1, 0.5, 0.9], axis=0)
    distance, width = np.median(np.hypot(*start.gaps.lengths.T)), (high - low).max() / 0.8
    if distance > _FAR * size or (width < 0.02 * size and len(cloud.points) >= 20):
        raise ValueError(
            f"{cloud.name} does not show the cloth in its starting pose: half its points are over "
            f"{distance:.3g} m from it. They are about {width:.3g} m across, around "
            f"{_place(middle)}, and the cloth is {size:.3g} m across, around "
            f"{_place(start.run.positions[0].mean(axis=0))}. Check the units, the up axis, the "
            "camera's pose and the starting pose, and crop away the background."
        )


def troubles(problem: Problem, trial: Trial) -> Iterator[str]:
    """Reasons to distrust a finished fit."""
    run, error, noise = trial.run, trial.gaps.spread(), trial.gaps.noise()
    if error > 1.3 * noise + 1e-3 * problem.surface.size:
        yield (
            f"The points are still {1e3 * error:.3g} mm from the cloth, though their noise is only "
            f"{1e3 * noise:.3g} mm, so the fit may be further off than its uncertainties say. "
            "Check the starting pose, the grasp, the delay and the values that were taken as "
            "known, or start from another guess."
        )
    if (inliers := problem.loss(trial).inliers(trial.gaps)) < 0.7:
        yield f"Only {inliers:.0%} of the points are on the cloth. Crop away the background."
    if run.empty_grasp is not None:
        yield (
            f"A gripper is closed on nothing {run.empty_grasp:.3g} s into the recording. "
            "Check its path, or give it a larger radius."
        )
    if run.unrest > _AT_REST:
        yield f"The cloth still moved at {run.unrest:.2g} m/s after settling. Let it settle longer."
    if run.inside:
        yield f"The cloth starts inside a collider, at {run.inside:,} of its vertices."
    if run.contacts_needed > problem.replay.model.max_contacts:
        yield (
            f"Self-collision needed room for {run.contacts_needed:,} contacts, so the cloth may "
            "have passed through itself in the fit. Build it with a larger max_contacts."
        )


def _place(point: np.ndarray) -> str:
    return "({:.3g}, {:.3g}, {:.3g})".format(*np.round(point, 4) + 0)
