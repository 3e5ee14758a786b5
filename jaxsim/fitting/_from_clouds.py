"""A fabric and its surroundings, from point clouds and the path of a gripper."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from jaxsim import _checks, cloth, io
from jaxsim._checks import Numbers
from jaxsim._files.errors import FilePath
from jaxsim.fitting import _cloud_sequence
from jaxsim.fitting._alignment import DELAY_REACH
from jaxsim.fitting._checkpoint import Checkpoint, described
from jaxsim.fitting._driver import solve
from jaxsim.fitting._experiment import Solver
from jaxsim.fitting._problem import Problem
from jaxsim.fitting._result import Fit
from jaxsim.fitting._setup import Setup, holding
from jaxsim.fitting._simulators.motion import Drive
from jaxsim.fitting._simulators.replay import Replay
from jaxsim.fitting._unknowns import Unknowns, expanded
from jaxsim.fitting._warnings import check_overlap, empty_grip, misfit_troubles

_SETTLE = 2.0  # s, for a cloth that is hung by the fit


@dataclass(frozen=True, kw_only=True)
class CloudFit(Fit):
    """The `Fit` of `fabric_from_clouds`.

    Its `error` is the points' distance from the cloth, in m: a standard deviation, from their
    median. `before` and `after` are `(frames, n, 3)` positions, as the camera would see them.

    Attributes:
        noise: The part of `error` that neighbouring points do not share, in m.
        inliers: The share of the points that are within four times `error` of the cloth.
        jitter: The standard deviation of the errors in the clouds' times, in s, or 0 if none
            shows. `error` and `after` are at the times that suit each cloud best.
        clouds: The clouds that were fitted. They stop early if the fit did.
    """

    noise: float
    inliers: float
    jitter: float
    clouds: tuple[io.PointCloud, ...]

    def _details(self) -> dict[str, Any]:
        own = {"noise": self.noise, "inliers": self.inliers, "jitter": self.jitter}
        return super()._details() | own


def fabric_from_clouds(
    model: cloth.Model,
    guess: cloth.Fabric,
    world: cloth.World,
    clouds: Sequence[io.PointCloud],
    *,
    gripper: io.GripperPath | Sequence[io.GripperPath] | None = None,
    gripper_radius: float = 0.02,
    hold: Numbers | None = None,
    parameters: Sequence[str] | None = None,
    start: cloth.State | Numbers | None = None,
    settle: float | None = None,
    delay: float = 0.0,
    max_points: int = 1000,
    steps: int = 40,
    tolerance: float = 0.02,
    solver: Solver = "auto",
    checkpoint: FilePath | None = None,
    before_checkpoint: Callable[[], object] | None = None,
    progress: bool = True,
) -> CloudFit:
    """Fit parameters so that the simulated cloth passes through a recording's points.

    The points may show any part of the cloth, with noise, and with up to about a third of them on
    other things. It warns of each parameter that the recording does not determine, and of more
    misfit than noise explains. Ctrl-C returns the fit so far, with infinite uncertainties.

    Args:
        model: The cloth. Its pins stay where they start.
        guess: Where to start, within a few times of the answer. What is not fitted stays as it is.
        world: The surroundings, with the first guess of the air, drag and friction.
        clouds: Frames with times, as `io.load_points` gives for a folder. Some may be empty.
        gripper: A path, or one for each gripper, in the clouds' coordinates.
        gripper_radius: A gripper holds the vertices within this many metres of it as it closes.
        hold: Vertices that the gripper holds from the start, however far from it they are, or a
            list of them for each gripper. Without `start`, the cloth is taken to hang from them,
            and is placed where the first clouds show it.
        parameters: What to fit, of `PARAMETERS`. The default is stretch, bending, and whichever of
            air and drag the world has; with `hold`, also delay, grip and camera. A weave's
            stiffnesses that are not named are scaled with "stretch" and "bending".
        start: The cloth at the first cloud: a `State`, or positions at rest. By default, the mesh.
        settle: Seconds for which the cloth first comes to rest from its start, with the grippers
            held still. The default is 2 for a cloth that `hold` places, and otherwise 0.
        delay: By how many seconds the clouds' times are later than the grippers' for one event.
            If it is fitted, it is looked for up to 1 s either way from this.
        max_points: How many points of each cloud to use, drawn at random.
        steps: The most steps to take, counting those in the checkpoint.
        tolerance: The stiffness error that the number of substeps aims for.
        solver: As in `cloth.rollout`.
        checkpoint: A file to which the progress is saved after every step. If it is there
            already, the fit goes on from it, and ends as if it had never stopped.
        before_checkpoint: Called each time before that file is written.
        progress: Whether to show a progress bar.
    """
    hangs = hold is not None and start is None
    experiment, grippers, held = Setup.of(
        model, guess, world, gripper=gripper, gripper_radius=gripper_radius, hold=hold, start=start,
        settle=_SETTLE * hangs if settle is None else settle, delay=delay, tolerance=tolerance,
        solver=solver,
    )  # fmt: skip
    max_points = _checks.count("max_points", max_points)
    if parameters is None:
        parameters = _usual_parameters(world, bool(held))
    seeks_delay = "delay" in ([parameters] if isinstance(parameters, str) else parameters)
    reach, take_for = (
        DELAY_REACH * seeks_delay,
        partial(_cloud_sequence.CloudSequence.of, model, clouds, grippers),
    )
    take = take_for(delay=experiment.delay, reach=reach, max_points=max_points)
    _cloud_sequence.warn_of_uncovered(clouds, grippers, experiment.delay, reach)
    begin = take.first - experiment.delay
    if hangs:
        experiment, begin = _cloud_sequence.hung(
            experiment, take, grippers, held, delay_known=not seeks_delay
        )
    elif held:
        experiment = holding(experiment, grippers, held, begin)
    names = expanded(parameters, experiment)
    if seeks_delay:
        found = _cloud_sequence.found_delay(experiment, take, grippers, begin if hangs else None)
        experiment = replace(experiment, delay=found)
        take = take_for(delay=found, reach=0.0, max_points=max_points)
        begin = begin if hangs else take.first - found
        if held and not hangs:
            experiment = holding(experiment, grippers, held, begin)
    if fault := empty_grip(experiment, grippers, begin):
        raise ValueError(fault)

    observed = take.clouds
    experiment = replace(experiment, camera_pivot=np.nanmedian(observed.points, axis=(0, 1)))
    replay = Replay(
        observed.times, Drive(grippers), begin if hangs else take.first,
        begins_with_camera=not hangs, jitters=True, stale=0.5,
    )  # fmt: skip
    problem = Problem(Unknowns(names, experiment), replay, observed)
    origin = np.zeros(len(problem.unknowns.owners))
    check_overlap(observed, problem.trial(problem.site(origin, np.zeros(1))).run.values[0])
    inputs = described(experiment), [x.path for x in grippers], observed.times, observed.points
    file = Checkpoint.of(checkpoint, (inputs, names), experiment, before_checkpoint)
    solution = solve(problem, steps=steps, checkpoint=file, progress=progress)

    gaps = solution.last.misfit
    solution.warn(misfit_troubles(observed, gaps))
    return CloudFit(
        **vars(solution.fit),
        noise=gaps.noise(),
        inliers=observed.inliers(gaps),
        jitter=solution.jitter,
        clouds=observed.clouds[: len(solution.last.lags)],
    )


def _usual_parameters(world: cloth.World, held: bool) -> list[str]:
    names = ["stretch", "bending"] + ["air"] * (world.wind is not None)
    return names + ["drag"] * bool(world.drag) + ["delay", "grip", "camera"] * held
