"""A fabric and the wind, from the pixels of a video."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsim import _checks, cloth, io, render
from jaxsim._progress import progress_bar
from jaxsim.fitting import _chain, _checkpoint
from jaxsim.fitting._descent import REACH
from jaxsim.fitting._experiment import Solver
from jaxsim.fitting._pixels import Shoot
from jaxsim.fitting._setting import first_values, set_up
from jaxsim.fitting._stages import Progress
from jaxsim.fitting._warnings import contact_troubles
from jaxsim.io._errors import FilePath
from jaxsim.render._validation import seed_of

_STILLS = 4  # renders that are averaged for each picture of the result
_UNEXPLAINED = 0.25  # of the video's variance over time
_FAINTEST = 1e-6  # likewise: what a parameter's factor of e must change, to count as seen


@dataclass(frozen=True, kw_only=True)
class VideoFit:
    """What `fabric_from_video` found.

    Attributes:
        fabric: The guess, with the fitted values.
        world: The world, with the fitted wind and drag.
        history: For each parameter, its guess and its value after each step. `wind` is the speed
            in m/s, or the factor on a function, and `heading` is the turn from the guess.
        losses: The mean squared miss of a pixel before each step, over the frames then in use.
            The renderer's noise adds nothing to it on average.
        error: The root-mean-square miss of a pixel over the whole video, likewise.
        initial_error: The same for the guess.
        reason: "converged", "completed" if it took all its steps, or "interrupted" by Ctrl-C.
        resumed: How many of the steps were read from the checkpoint.
        substeps: The most substeps between two frames.
        residual: The solver's median relative stiffness error.
        positions: The fitted cloth in each frame, `(frames, n, 3)`.
        before: The video, rendered with the guess.
        after: The video, rendered with the fit.
    """

    fabric: cloth.Fabric
    world: cloth.World
    history: Mapping[str, np.ndarray]
    losses: np.ndarray
    error: float
    initial_error: float
    reason: str
    resumed: int
    substeps: int
    residual: float
    positions: np.ndarray
    before: np.ndarray
    after: np.ndarray


def fabric_from_video(
    model: cloth.Model,
    guess: cloth.Fabric,
    world: cloth.World,
    video: io.Video,
    scene: render.Scene,
    *,
    key: Array,
    parameters: Sequence[str] | None = None,
    start: cloth.State | None = None,
    steps: int = 60,
    samples: int = 4,
    max_depth: int = 2,
    edges: bool = True,
    tolerance: float = 0.02,
    solver: Solver = "auto",
    checkpoint: FilePath | None = None,
    before_checkpoint: Callable[[], object] | None = None,
    progress: bool = True,
) -> VideoFit:
    """Fit a fabric and the wind so that the simulation, once rendered, looks like a video.

    Derivatives run from the parameters through the cloth and the renderer to every pixel. The
    search starts on the first frames, blurred, and ends on all of them. It warns if the video
    does not determine a parameter, or if much of it is left unexplained.

    Args:
        model: The cloth. Its pins stay where they start.
        guess: Where to start, within about three times of the answer.
        world: The surroundings, with the first guess of the wind.
        video: At least three frames, or masks. The first shows the cloth in its starting state.
        scene: What the camera saw. Its first object is the cloth, as a mesh with the model's
            vertices. For masks its materials and lights do not matter, and other objects only
            hide the cloth.
        key: From `jax.random.key`.
        parameters: What to fit, of `stretch`, `bending`, `density`, `damping`, `drag`, `wind` (its
            speed) and `heading` (its turn about y). The default is the first two, and `wind` if
            any blows.
        start: The cloth in the first frame. The default is its rest shape, not moving.
        steps: The most steps to take, counting those in the checkpoint.
        samples: Per pixel, for each picture and each term of its derivative.
        max_depth: As in `render.image`.
        edges: If False, derivatives leave out the motion of outlines and shadows, as plain
            autodiff would. That is wrong, and is here for comparison.
        tolerance: The stiffness error that the number of substeps aims for.
        solver: As in `cloth.rollout`.
        checkpoint: A file to which the progress is saved after every step. If it is there
            already, the fit goes on from it, and ends as if it had never stopped.
        before_checkpoint: Called each time before that file is written.
        progress: Whether to show a progress bar.
    """
    steps, seed = _checks.count("steps", steps), seed_of("key", key)
    shoot = set_up(
        model, guess, world, video, scene, parameters=parameters, start=start, samples=samples,
        max_depth=max_depth, edges=edges, tolerance=tolerance, solver=solver,
    )  # fmt: skip
    starts = first_values(shoot)
    search = Progress(((0.0,) * len(starts),))
    # The solver's tables follow from the rest, and may change from one release to the next.
    sheet = model.rest_positions, model.faces, model.pinned, model.thickness, model.pattern
    inputs = vars(shoot) | {"rig": (sheet, model.max_contacts, *shoot.rig[1:3]), "seed": seed}
    mark = _checkpoint.Mark.of(inputs, solver, guess.wrinkles)
    if checkpoint is not None:
        search, mark = _checkpoint.resume(checkpoint, mark, search)

    resumed, (frames, _, width, _) = len(search.losses), shoot.frames.shape
    try:
        with progress_bar(steps, "step", shown=progress, done=resumed) as bar:
            while not search.converged and (taken := len(search.losses)) < steps:
                count, blur = search.scope(frames - 1, width)
                fresh = jax.random.fold_in(key, taken + 1)
                search = search.stepped(shoot.misfit(search.point, count, blur, fresh))
                if checkpoint is not None:
                    if before_checkpoint is not None:
                        before_checkpoint()
                    _checkpoint.save(checkpoint, mark, search)
                bar.set_postfix(frames=count, loss=f"{search.losses[-1]:.3g}", refresh=False)
                bar.update()
        reason = "converged" if search.converged else "completed"
    except KeyboardInterrupt:
        if not search.losses:
            raise
        reason = "interrupted"

    points, key = np.array(search.points), jax.random.fold_in(key, 0)
    before, after = (_review(shoot, points[end], key) for end in (0, -1))
    fabric, fitted_world = _chain.varied(shoot.rig, shoot.names, search.point.tolist())
    fit = VideoFit(
        fabric=jax.tree.map(lambda x: x if np.ndim(x) else float(x), fabric),
        world=fitted_world,
        history={
            name: column if name == "heading" else first * np.exp(column)
            for name, first, column in zip(shoot.names, starts, points.T, strict=True)
        },
        losses=np.array(search.losses),
        error=after.error,
        initial_error=before.error,
        reason=reason,
        resumed=resumed,
        substeps=after.substeps,
        residual=after.residual,
        positions=after.positions,
        before=before.pictures.reshape(np.shape(video.frames)),
        after=after.pictures.reshape(np.shape(video.frames)),
    )
    if reason != "interrupted":
        for doubt in _doubts(shoot, search, after):
            warnings.warn(doubt, stacklevel=2)
    return fit


class _Review(NamedTuple):
    """The whole video at one point of the search."""

    positions: np.ndarray
    pictures: np.ndarray
    error: float
    substeps: int
    residual: float
    contacts_needed: int


def _review(shoot: Shoot, point: np.ndarray, key: Array) -> _Review:
    frames = list(shoot.simulate(point, len(shoot.frames) - 1))
    poses = [shoot.start.positions, *(frame.moving.state.positions for frame in frames)]
    pictures, losses = [], []
    for number, pose in enumerate(poses):
        keys = jax.random.split(jax.random.fold_in(key, number), _STILLS)
        stills = np.stack([shoot.picture(number, pose, each) for each in keys])
        one, other = (half.mean(axis=0) for half in np.split(shoot.misses(number, stills), 2))
        pictures.append(stills.mean(axis=0))
        losses.append(np.mean(one * other))
    return _Review(
        np.stack(poses),
        np.stack(pictures),
        math.sqrt(max(float(np.mean(losses)), 0)),
        max(frame.substeps for frame in frames),
        float(np.median([frame.residual for frame in frames])),
        max(frame.contacts_needed for frame in frames),
    )


def _doubts(shoot: Shoot, search: Progress, after: _Review) -> Iterator[str]:
    if not search.converged:
        yield "The fit used all its steps without settling. With more steps it goes on from here."
    if after.residual > shoot.tolerance:
        yield (
            f"The solver's residual, {after.residual:.1%}, is above the tolerance of "
            f"{shoot.tolerance:.1%}, so the fitted fabric may be that much too stiff."
        )
    yield from contact_troubles(shoot.rig.model, after.contacts_needed)
    variance = float(shoot.frames.var(axis=0).mean())
    if after.error**2 > _UNEXPLAINED * variance:
        yield (
            f"The fit misses a pixel by {after.error:.3g} (RMS), while the video only varies by "
            f"{variance**0.5:.3g} over time. Unless that is noise, check the camera, the pins, the "
            "frame rate and the lighting, or start from another guess."
        )

    # The squared change of a pixel with a factor of e, once the others have made up for it.
    curvature = np.array(search.curvature)
    ridge = np.diag(1e-9 * np.diag(curvature) + 1e-30)
    effects = 1 / np.diag(np.linalg.inv(curvature + ridge))
    for name, effect, offset in zip(shoot.names, effects, search.point, strict=True):
        if not effect > max(0.01 * after.error**2, _FAINTEST * variance):
            yield (
                f"The video does not determine {name}: it barely affects the pictures, or the "
                "other parameters can make up for it."
            )
        elif abs(offset) > 0.99 * math.log(REACH):
            yield f"{name} ended {REACH:g} times from its guess, where the search stops."
