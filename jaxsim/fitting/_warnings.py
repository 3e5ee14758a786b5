"""What can be wrong with a recording's scene, before a simulation and after it."""

from collections.abc import Iterator, Sequence

import numpy as np

from jaxsim import cloth
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._grippers import GripperSpline
from jaxsim.fitting._observations.clouds import Clouds
from jaxsim.fitting._observations.surface import Gaps
from jaxsim.fitting._simulators.base import Report

_FAR = 0.25  # of the cloth's size, which leaves room for a wrong guess to settle otherwise
_AT_REST = 0.02  # m/s


def empty_grip(experiment: Experiment, grippers: Sequence[GripperSpline], begin: float) -> str:
    """The message for a gripper that starts closed on nothing, if any does."""
    positions, radius = np.asarray(experiment.start.positions), experiment.gripper_radius
    for number, (gripper, hold) in enumerate(zip(grippers, experiment.holds, strict=True), 1):
        name = "The gripper" if len(grippers) == 1 else f"Gripper {number}"
        place, _, closed = gripper.at(begin)
        nearest = np.linalg.norm(positions - place, axis=1).min()
        if hold is not None and not closed:
            return f"{name} is to hold the cloth from the start, but its path starts open."
        if hold is None and closed and nearest > radius:
            return (
                f"{name} starts closed at {_place(place)}, but the nearest vertex is "
                f"{nearest:.3g} m away and its radius is {radius:g} m. Check its units, its axes "
                "and the cloth's starting pose, give it a larger radius, or name the vertices "
                "that it holds."
            )
    return ""


def check_overlap(clouds: Clouds, pose: np.ndarray) -> None:
    """Refuse a first cloud that is not on the cloth."""
    cloud, size = clouds.clouds[0], clouds.surface.size
    low, middle, high = np.quantile(cloud.points, [0.1, 0.5, 0.9], axis=0)
    distance = np.median(np.hypot(*clouds.compare(pose[None]).lengths.T))
    width = (high - low).max() / 0.8
    if distance > _FAR * size or (width < 0.02 * size and len(cloud.points) >= 20):
        raise ValueError(
            f"{cloud.name} does not show the cloth in its starting pose: half its points are over "
            f"{distance:.3g} m from it. They are about {width:.3g} m across, around "
            f"{_place(middle)}, and the cloth is {size:.3g} m across, around "
            f"{_place(pose.mean(axis=0))}. Check the units, the up axis, the "
            "camera's pose and the starting pose, and crop away the background."
        )


def misfit_troubles(clouds: Clouds, gaps: Gaps) -> Iterator[str]:
    """Reasons to distrust a finished fit."""
    error, noise = gaps.spread(), gaps.noise()
    if error > 1.3 * noise + 1e-3 * clouds.surface.size:
        yield (
            f"The points are still {1e3 * error:.3g} mm from the cloth, though their noise is only "
            f"{1e3 * noise:.3g} mm, so the fit may be further off than its uncertainties say. "
            "Check the starting pose, the grasp, the timing and the values that were taken as "
            "known, or start from another guess."
        )
    if (inliers := clouds.inliers(gaps)) < 0.7:
        yield f"Only {inliers:.0%} of the points are on the cloth. Crop away the background."


def motion_troubles(experiment: Experiment, report: Report) -> Iterator[str]:
    """Reasons to distrust a simulation."""
    if report.empty_grasp is not None:
        yield (
            f"A gripper is closed on nothing by {report.empty_grasp:.3g} s into the recording. "
            "Check its path, or give it a larger radius."
        )
    if report.unrest > _AT_REST:
        speed = report.unrest
        yield f"The cloth still moved at {speed:.2g} m/s after settling. Let it settle longer."
    if report.residual > experiment.tolerance:
        yield (
            f"The solver's residual, {report.residual:.1%}, is above the tolerance of "
            f"{experiment.tolerance:.1%}, so the cloth was that much softer than its fabric."
        )
    needed = report.contacts_needed
    yield from cloth.Diagnostics.of(
        contacts_needed=needed,
        overflow=needed > experiment.model.max_contacts,
        inside=report.inside,
    ).problems()


def _place(point: np.ndarray) -> str:
    return "({:.3g}, {:.3g}, {:.3g})".format(*np.round(point, 4) + 0)
