"""A fabric and its surroundings, from the tracks of every vertex or of a few markers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxsim import _checks, cloth, io
from jaxsim._checks import Numbers
from jaxsim._files.errors import FilePath
from jaxsim.fitting._checkpoint import Checkpoint, described
from jaxsim.fitting._driver import solve
from jaxsim.fitting._experiment import Solver
from jaxsim.fitting._observations.base import FEWEST_FRAMES
from jaxsim.fitting._observations.tracks import Tracks
from jaxsim.fitting._problem import Problem
from jaxsim.fitting._result import Fit
from jaxsim.fitting._setup import Setup, first_edges
from jaxsim.fitting._simulators.motion import Drive
from jaxsim.fitting._simulators.replay import Replay
from jaxsim.fitting._simulators.schedule import check_length
from jaxsim.fitting._tracking import Timeline, checked_markers
from jaxsim.fitting._unknowns import Unknowns, expanded

_USUAL = ("stretch", "bending")
_WINDOW, _WINDOWS = 5, 3
#: In m. A restart from positions with more noise than this would strain the cloth.
_CLEAN = 1e-4
#: A window's guess may be 100 times off, so its prior is wider than a whole take's.
_WIDE_PRIOR = 6.0


@dataclass(frozen=True, kw_only=True)
class FabricFit(Fit):
    """The `Fit` of `fabric_from_trajectory`.

    Its `error` is the root-mean-square distance from the recording, in m. `before` and `after`
    have the shape of `recorded`.

    Attributes:
        history: The guess, and the fabric after each step.
        recorded: The `(windows, frames, points, 3)` positions that were fitted, with NaN in the
            gaps. A whole take is one window.
        positions: The fitted cloth in those frames, `(windows, frames, n, 3)`.
    """

    history: tuple[cloth.Fabric, ...]
    recorded: np.ndarray
    positions: np.ndarray

    @property
    def losses(self) -> np.ndarray:
        """The mean squared distance, in m², for each fabric of `history`."""
        return self.errors**2


def fabric_from_trajectory(
    model: cloth.Model,
    guess: cloth.Fabric,
    world: cloth.World,
    recording: io.Recording | cloth.Trajectory,
    *,
    parameters: Sequence[str] | None = None,
    markers: Numbers | None = None,
    start: cloth.State | Numbers | None = None,
    gripper: io.GripperPath | Sequence[io.GripperPath] | None = None,
    gripper_radius: float = 0.02,
    hold: Numbers | None = None,
    settle: float = 0.0,
    delay: float = 0.0,
    window: int | None = None,
    windows: int | None = None,
    steps: int = 30,
    tolerance: float = 0.02,
    solver: Solver = "auto",
    checkpoint: FilePath | None = None,
    before_checkpoint: Callable[[], object] | None = None,
    progress: bool = True,
) -> FabricFit:
    """Fit parameters so that the simulation follows tracked points of the cloth.

    Clean tracks of every vertex are fitted in short windows, each restarted from the recording.
    Any others are fitted as one take, from the start. Each parameter gets an uncertainty, and it
    warns of those that the recording does not determine. Ctrl-C returns the fit so far.

    Args:
        model: The cloth. Its pins follow the recording where it tracks them.
        guess: Where to start: within 100 times of the answer for windows, and otherwise within a
            few. A weave's stiffnesses that are not named are scaled as in `rescaled`.
        world: The surroundings, with the first guess of whatever is fitted of them.
        recording: The points in each frame, with NaN where one was not seen; 60 frames a second
            if it has no times. Without velocities it should begin with the cloth at its start.
        parameters: What to fit, of `PARAMETERS`. The default is stretch and bending.
        markers: Where the recording's points are on the cloth: a vertex for each, or a point of
            the mesh at rest. The default is every vertex, or the recording's `rest_positions`.
        start: The cloth at the start: a `State`, or positions at rest. By default, the mesh.
        gripper: A path, or one for each gripper, on the frames' clock.
        gripper_radius: A gripper holds the vertices within this many metres of it as it closes.
        hold: Vertices that the gripper holds from the start, or a list of them for each gripper.
        settle: Seconds for which the cloth first comes to rest from its start.
        delay: By how many seconds the frames' times are later than the grippers' for one event.
            To fit it, give it within about a tenth of a swing.
        window: Frames in each window, 5 by default. Giving it asks for windows.
        windows: The most windows to use, spread over the recording: 3 by default. Likewise.
        steps: The most steps to take, counting those in the checkpoint.
        tolerance: The stiffness error that the number of substeps aims for.
        solver: As in `cloth.rollout`.
        checkpoint: A file to which the progress is saved after every step. If it is there
            already, the fit goes on from it, and ends as if it had never stopped.
        before_checkpoint: Called each time before that file is written.
        progress: Whether to show a progress bar.
    """
    setup = Setup.of(
        model, guess, world, gripper=gripper, gripper_radius=gripper_radius, hold=hold, start=start,
        settle=settle, delay=delay, tolerance=tolerance, solver=solver,
    )  # fmt: skip
    recording = io.Recording.of(recording, gaps=True)
    places = checked_markers(model, recording, markers)
    timeline = Timeline.of(setup.experiment, recording, places)
    experiment = setup.starting_at(timeline.begin, timeline.times)
    unknowns = Unknowns(
        expanded(_USUAL if parameters is None else parameters, experiment), experiment
    )

    rest = np.asarray(model.rest_positions)
    edge = float(np.median(first_edges(model, rest)))
    states = timeline.positions, 0 if timeline.velocities is None else timeline.velocities
    restartable = np.array_equal(
        places.vertices[:, 0], np.arange(len(rest))
    ) and places.vertices.size == len(rest)
    restartable &= all(np.isfinite(x).all() for x in states) and bool(unknowns.simulated.all())
    restartable &= not (setup.grippers or settle or start is not None)
    asked = window is not None or windows is not None
    if asked and not restartable:
        raise ValueError(
            "Windows restart from the recording, so they need every vertex with no gaps, and no "
            "gripper, start, settle or fitted camera. Leave window and windows out."
        )
    if restartable and (asked or _suits_windows(timeline, unknowns.names)):
        length = _checks.count("window", _WINDOW if window is None else window, least=2)
        count = _checks.count("windows", _WINDOWS if windows is None else windows)
        clips = timeline.windows(rest, length=length, count=count)
        frames = clips.times[:, 1:].ravel(), clips.positions[:, 1:].reshape(-1, *rest.shape)
        tracks, count = Tracks(*frames, places, rest, edge, windowed=True), len(clips.times)
        problem = Problem(unknowns, clips, tracks, _WIDE_PRIOR)
    else:
        tracks, count = Tracks(*timeline[:2], places, rest, edge, windowed=False), 1
        problem = _whole_take(unknowns, setup, timeline, tracks)

    inputs = described(experiment), [x.path for x in setup.grippers], timeline, vars(tracks)
    file = Checkpoint.of(checkpoint, (inputs, unknowns.names), experiment, before_checkpoint)
    solution = solve(problem, steps=steps, checkpoint=file, progress=progress)
    fit = solution.fit
    arrays = (
        places.on(fit.before),
        places.on(fit.after),
        tracks.positions[: len(fit.after)],
        fit.after,
    )
    before, after, recorded, positions = (x.reshape(count, -1, *x.shape[1:]) for x in arrays)
    solution.warn(_unexplained(solution.last.misfit, timeline.noise, np.ptp(rest, axis=0).max()))
    return FabricFit(
        **vars(replace(fit, before=before, after=after)),
        history=tuple(unknowns.experiment(point).fabric for point in solution.progress.points),
        recorded=recorded,
        positions=positions,
    )


def _suits_windows(timeline: Timeline, names: tuple[str, ...]) -> bool:
    """Without velocities there is one window, at the release, which shows little but stiffness."""
    enough = timeline.velocities is not None or set(names) <= set(_USUAL)
    return not timeline.released or (timeline.noise < _CLEAN and enough)


def _whole_take(unknowns: Unknowns, setup: Setup, timeline: Timeline, tracks: Tracks) -> Problem:
    if len(timeline.times) < FEWEST_FRAMES:
        raise ValueError(
            f"The recording has {len(timeline.times)} frames with points, which is too few to fit. "
            f"It needs {FEWEST_FRAMES}."
        )
    check_length("frames", timeline.times)
    drive = Drive(setup.grippers, timeline.pins(unknowns.guess, tracks.markers))
    problem = Problem(unknowns, Replay(timeline.times, drive, timeline.begin), tracks)
    first = problem.trial(problem.site(np.zeros(len(unknowns.owners)), np.zeros(1)))
    timeline.check_start(first.run.values[0], tracks.markers)
    return problem


def _unexplained(misses: np.ndarray, noise: float, size: float) -> Iterator[str]:
    if (miss := np.nanmedian(np.linalg.norm(misses, axis=-1))) > 3 * noise + 0.01 * size:
        yield (
            f"Half the points are still over {1e3 * miss:.3g} mm from the fit, though their noise "
            f"is only {1e3 * noise:.3g} mm. Check the start, the pins, the frame rate and the "
            "values that were taken as known, or start from another guess."
        )
