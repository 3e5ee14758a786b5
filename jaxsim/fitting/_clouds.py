"""A fabric and its surroundings, from point clouds and the path of a gripper."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxsim import _checks, cloth, io
from jaxsim._checks import Numbers
from jaxsim._progress import progress_bar
from jaxsim.fitting._descent import REACH
from jaxsim.fitting._misfit import Surface
from jaxsim.fitting._replay import Replay
from jaxsim.fitting._search import Problem, Trial, descend
from jaxsim.fitting._take import checked_take
from jaxsim.fitting._uncertainty import Doubt, doubt
from jaxsim.fitting._unknowns import Unknowns
from jaxsim.fitting._verdicts import check_grip, check_overlap, troubles
from jaxsim.fitting._windows import check_edges


@dataclass(frozen=True, kw_only=True)
class FittedParameter:
    """One parameter of a `CloudFit`, in its own unit.

    Attributes:
        value: The best fit. If it is not `determined`, it is one of many that fit as well.
        uncertainty: One standard deviation, or infinity if the recording sets no bound.
        determined: Whether the recording rules out both half and twice the value, by two
            standard deviations. For the delay, that is 35 ms either way.
        history: The guess, and the value after each step.
    """

    value: float
    uncertainty: float
    determined: bool
    history: np.ndarray


@dataclass(frozen=True, kw_only=True)
class CloudFit:
    """What `fabric_from_clouds` found.

    Attributes:
        fabric: The guess, with the fitted values.
        world: The world, with the fitted drag and friction.
        parameters: A `FittedParameter` for each name, in the order given.
        error: The points' distance from the cloth, in m: a standard deviation, from their median.
        noise: The part of `error` that neighbouring points do not share, in m.
        inliers: The share of the points that are within four times `error` of the cloth.
        errors: The error for each entry of a `history`, over the part of the clip then in use.
        reason: "converged", "completed" if it took all its steps, or "interrupted" by Ctrl-C.
        substeps: The substeps between typical frames.
        residual: The solver's median relative stiffness error.
        clouds: The clouds that were fitted. They stop early where the motion turns chaotic.
        before: The `(frames, n, 3)` positions at their times, simulated with the guess.
        after: The same, simulated with the fit.
    """

    fabric: cloth.Fabric
    world: cloth.World
    parameters: Mapping[str, FittedParameter]
    error: float
    noise: float
    inliers: float
    errors: np.ndarray
    reason: str
    substeps: int
    residual: float
    clouds: tuple[io.PointCloud, ...]
    before: np.ndarray
    after: np.ndarray


def fabric_from_clouds(
    model: cloth.Model,
    guess: cloth.Fabric,
    world: cloth.World,
    clouds: Sequence[io.PointCloud],
    *,
    gripper: io.GripperPath | Sequence[io.GripperPath] | None = None,
    gripper_radius: float = 0.02,
    parameters: Sequence[str] = ("stretch", "bending", "drag"),
    start: cloth.State | Numbers | None = None,
    settle: float = 0.0,
    delay: float = 0.0,
    max_points: int = 1000,
    steps: int = 40,
    tolerance: float = 0.02,
    progress: bool = True,
) -> CloudFit:
    """Fit parameters so that the simulated cloth passes through a recording's points.

    The points may show any part of the cloth, with noise, and with up to about a third of them on
    other things. It warns of each parameter that the recording does not determine, and of more
    misfit than noise explains. Ctrl-C returns the fit so far, with infinite uncertainties.

    Args:
        model: The cloth. Its pins stay where they start.
        guess: Where to start, within a few times of the answer. What is not fitted stays as it is.
        world: The surroundings, with the first guess of drag and friction.
        clouds: Frames with times, as `io.load_points` gives for a folder. Some may be empty.
        gripper: A path, or one for each gripper, in the clouds' coordinates.
        gripper_radius: A gripper holds the vertices within this many metres of it as it closes.
        parameters: What to fit: any of the fabric's fields but `poisson` and the stiffenings, and
            "drag", "friction" (of every collider) and "delay". Stiffnesses along the grain that
            are not named are scaled with "stretch" and "bending".
        start: The cloth at the first cloud: a `State`, or positions at rest. By default, the mesh.
        settle: Seconds for which the cloth first comes to rest from `start`, with the grippers
            held still. Use it for cloth that already hangs when the recording begins.
        delay: By how many seconds the clouds' times are later than the grippers' for one event.
        max_points: How many points of each cloud to use, drawn at random.
        steps: The most steps to take.
        tolerance: The stiffness error that the number of substeps aims for.
        progress: Whether to show a progress bar.
    """
    for name, value, kind in (
        ("model", model, cloth.Model),
        ("guess", guess, cloth.Fabric),
        ("world", world, cloth.World),
    ):
        if not isinstance(value, kind):
            raise TypeError(
                f"{name} must be a {kind.__name__}, but it is a {type(value).__name__}."
            )
    _checks.floats("gripper_radius", gripper_radius, (), sign="positive")
    _checks.floats("world.drag", world.drag, (), sign="non-negative")
    _checks.floats("settle", settle, (), sign="non-negative")
    _checks.floats("delay", delay, ())
    steps, max_points = _checks.count("steps", steps), _checks.count("max_points", max_points)
    unknowns = Unknowns(parameters, guess, world, float(delay))
    take = checked_take(clouds, gripper, delay=float(delay), max_points=max_points)
    state = _checked_start(model, start)
    replay = Replay(model, state, take, float(gripper_radius), float(settle), tolerance)
    problem = Problem(unknowns, replay, Surface(model, take.points))

    check_grip(replay)
    origin = np.zeros(len(unknowns.names))
    check_overlap(problem, problem.trial(origin, 1, problem.rate(origin)))
    first = last = problem.trial(origin, len(take.times), problem.rate(origin))
    history, reason = [(origin, first.gaps.spread())], "converged"
    doubts = Doubt(np.full_like(origin, np.inf), np.zeros(len(origin), bool), [])
    with progress_bar(steps, "step", shown=progress) as bar:
        try:
            for last in descend(problem):
                if (last.point != history[-1][0]).any():
                    history.append((last.point, last.gaps.spread()))
                    bar.update()
                frames = len(last.run.positions)
                bar.set_postfix(frames=frames, mm=f"{1e3 * last.gaps.spread():.3g}")
                if len(history) > steps:
                    reason = "completed"
                    break
            bar.set_postfix_str("measuring the uncertainties")
            doubts = doubt(problem, last)
        except KeyboardInterrupt:
            reason = "interrupted"

    fit = _result(problem, first, last, history, doubts, reason)
    said = [*troubles(problem, last), *_undetermined(unknowns.names, last.point, doubts)]
    used = f"{len(fit.clouds)} of the {len(take.clouds)} clouds"
    if reason == "completed":
        said.append(f"The fit used all its steps without settling, and had reached {used}.")
    elif len(fit.clouds) < len(take.clouds):
        said.append(
            f"Only the first {used} were fitted. After {take.times[len(fit.clouds) - 1]:.2f} s "
            "the motion is too chaotic to predict: halving the substep changes it by more than "
            "the noise. Record a gentler motion, or try a lower tolerance."
        )
    for trouble in ["The fit was interrupted."] if reason == "interrupted" else said:
        warnings.warn(trouble, stacklevel=2)
    return fit


def _checked_start(model: cloth.Model, start: cloth.State | Numbers | None) -> cloth.State:
    rest = model.rest_positions
    if start is None:
        return cloth.initial_state(model)

    def checked(name: str, value: Any, shape: tuple[int, ...] = rest.shape) -> Any:
        return _checks.floats(name, value, shape, dtype=rest.dtype)

    if isinstance(start, cloth.State):
        state = cloth.State(
            checked("start.positions", start.positions),
            checked("start.velocities", start.velocities),
            checked("start.time", start.time, ()),
        )
    else:
        state = replace(cloth.initial_state(model), positions=checked("start", start))
    check_edges("The starting pose", model, state.positions)
    return state


def _result(
    problem: Problem,
    first: Trial,
    last: Trial,
    history: list[tuple[np.ndarray, float]],
    doubts: Doubt,
    reason: str,
) -> CloudFit:
    unknowns, take, frames = problem.unknowns, problem.replay.take, len(last.run.positions)
    scene, values = unknowns.scene(last.point), unknowns.values(last.point)
    uncertainties = doubts.deviations * unknowns.slopes(last.point)
    parameters = {
        name: FittedParameter(
            value=values[name],
            uncertainty=float(uncertainties[i]),
            determined=bool(doubts.determined[i]),
            history=np.array([unknowns.values(point)[name] for point, _ in history]),
        )
        for i, name in enumerate(unknowns.names)
    }
    return CloudFit(
        fabric=scene.fabric,
        world=scene.world,
        parameters=parameters,
        error=last.gaps.spread(),
        noise=last.gaps.noise(),
        inliers=problem.loss(last).inliers(last.gaps),
        errors=np.array([error for _, error in history]),
        reason=reason,
        substeps=problem.replay.substeps(float(np.median(np.diff(take.times))), last.rate),
        residual=last.run.residual,
        clouds=take.clouds[:frames],
        before=first.run.positions[:frames],
        after=last.run.positions,
    )


def _undetermined(names: Sequence[str], point: np.ndarray, doubts: Doubt) -> Iterator[str]:
    for name, value, determined, partner in zip(
        names, point, doubts.determined, doubts.partners, strict=False
    ):
        if abs(value) > 0.99 * math.log(REACH):
            yield f"{name} ended as far from its guess as the search goes."
        if not determined:
            why = (
                "very different values fit about as well"
                if partner is None
                else f"a change of {names[partner]} makes up for it"
            )
            yield f"The recording does not determine {name}: {why}."
