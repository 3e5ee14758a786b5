"""Running a search to its end, for every kind of recording."""

import math
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from jaxsim import _checks
from jaxsim._progress import progress_bar
from jaxsim.fitting._checkpoint import Checkpoint
from jaxsim.fitting._least_squares import Progress, descend, restored
from jaxsim.fitting._problem import Problem, Trial
from jaxsim.fitting._result import Fit, FittedParameter
from jaxsim.fitting._uncertainty import Uncertainty, uncertainty
from jaxsim.fitting._unknowns import REACH, Unknowns
from jaxsim.fitting._warnings import motion_troubles


class Solution(NamedTuple):
    """The end of a search."""

    fit: Fit
    first: Trial  # the guess, over all the frames
    last: Trial  # over the frames that the search reached
    progress: Progress
    jitter: float
    troubles: list[str]

    def warn(self, troubles: Iterable[str] = ()) -> None:
        """Of these and of its own, on behalf of the caller's caller."""
        interrupted = self.fit.reason == "interrupted"
        for trouble in ["The fit was interrupted."] if interrupted else [*troubles, *self.troubles]:
            warnings.warn(trouble, stacklevel=3)


def solve(
    problem: Problem, *, steps: int, checkpoint: Checkpoint | None, progress: bool
) -> Solution:
    """Search for the unknowns, and measure their uncertainty. Ctrl-C gives the fit so far."""
    steps = _checks.count("steps", steps)
    unknowns, observations = problem.unknowns, problem.observations
    origin, frames = np.zeros(len(unknowns.owners)), observations.stages()[-1].frames
    search = Progress((origin,))
    if checkpoint is not None:
        search = checkpoint.resume(search, problem.simulator.schedule(unknowns.guess), frames)
    resumed, doubts = len(search.losses), Uncertainty.unbounded(len(origin))

    def error(trial: Trial) -> float:
        return math.sqrt(max(observations.mean_square(trial.misfit), 0))

    with progress_bar(steps, "step", shown=progress, done=resumed) as bar:
        first = problem.whole(origin)
        if problem.opening is not None and not (resumed or search.sites):
            search = Progress((origin, problem.opening), (error(first) ** 2,))
        last = restored(problem, search) if search.losses or search.sites else first
        descent = descend(problem, search, last, first)
        try:
            while not search.finished and len(search.losses) < steps:
                search, last = next(descent)
                if checkpoint is not None:
                    checkpoint.save(search)
                bar.set_postfix(frames=len(last.lags), error=f"{error(last):.3g}", refresh=False)
                bar.update(len(search.losses) - bar.n)
            bar.set_postfix_str("measuring the uncertainties")
            doubts = uncertainty(problem, last)
            reason = "converged" if search.finished else "completed"
        except KeyboardInterrupt:
            reason = "interrupted"

    fit = Fit(
        experiment=unknowns.experiment(last.point),
        parameters=_parameters(unknowns, search, doubts),
        error=error(last),
        initial_error=error(first),
        errors=np.r_[np.sqrt(np.maximum(search.losses, 0)), error(last)],
        reason=reason,
        resumed=resumed,
        substeps=last.run.report.substeps,
        residual=last.run.report.residual,
        before=first.run.values[: len(last.run.values)],
        after=last.run.values,
    )
    troubles = [*motion_troubles(fit.experiment, last.run.report)]
    troubles += _undetermined(problem, last.point, doubts)
    if reason == "completed":
        reached = f", and had reached {len(last.lags)} of the {frames} frames"
        partly = reached * (len(last.lags) < frames)
        troubles.append(f"The fit used all its steps without settling{partly}.")
    return Solution(fit, first, last, search, doubts.jitter, troubles)


def _parameters(
    unknowns: Unknowns, search: Progress, doubts: Uncertainty
) -> dict[str, FittedParameter]:
    values, parameters = [unknowns.values(point) for point in search.points], {}
    deviations = doubts.deviations * unknowns.rates(search.points[-1])
    for name, value in values[-1].items():
        own = unknowns.owners == name
        parameters[name] = FittedParameter(
            value=value if value.shape else float(value),
            uncertainty=deviations[own].reshape(value.shape)
            if value.shape
            else deviations[own].item(),
            determined=bool(doubts.determined[own].all()),
            history=np.array([each[name] for each in values]),
            unit=unknowns.rows[name].unit,
        )
    return parameters


def _undetermined(problem: Problem, point: np.ndarray, doubts: Uncertainty) -> Iterator[str]:
    unknowns = problem.unknowns
    for name in unknowns.names:
        own = unknowns.owners == name
        if abs(point[own]).max() > 0.99 * REACH:
            yield f"{name} ended as far from its guess as the search goes."
        if name not in problem.nuisances and len(loose := np.flatnonzero(own & ~doubts.determined)):
            partners = [doubts.partners[i] for i in loose if doubts.partners[i] is not None]
            why = "very different values fit about as well"
            widest, scale = (
                (unknowns.rates(point) * doubts.deviations)[loose].max(),
                unknowns.rows[name].scale,
            )
            if scale and widest < math.inf:
                why = f"it is only known to ± {widest:.2g}"
            elif (share := doubts.deviations[loose].max()) < math.log(2) / 2:
                why = f"it is only known to ± {share:.0%}"
            if partners:
                why = f"a change of {unknowns.owners[partners[0]]} makes up for it"
            part = "all of " * bool(len(loose) < own.sum())
            yield f"The recording does not determine {part}{name}: {why}."
