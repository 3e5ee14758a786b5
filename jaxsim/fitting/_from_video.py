"""A fabric and its surroundings, from the pixels of a video."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxsim import _checks, cloth, geometry, io, render, viz
from jaxsim._checks import Numbers, known_zero, seed_of
from jaxsim._files.errors import FilePath
from jaxsim.fitting._checkpoint import Checkpoint, described
from jaxsim.fitting._driver import Solution, solve
from jaxsim.fitting._experiment import Solver
from jaxsim.fitting._film import Exposure, cloth_vertices, masked
from jaxsim.fitting._footage.checks import check_in_view, checked_video
from jaxsim.fitting._from_footage import footage_problem, footage_troubles, true_camera, unseen
from jaxsim.fitting._observations.frames import Frames
from jaxsim.fitting._problem import Problem
from jaxsim.fitting._result import Fit
from jaxsim.fitting._setup import Setup
from jaxsim.fitting._simulators.motion import Drive
from jaxsim.fitting._simulators.replay import Replay
from jaxsim.fitting._unknowns import Unknowns, expanded, wind_speed

_UNEXPLAINED = 0.25  # of the video's variance over time


@dataclass(frozen=True, kw_only=True)
class VideoFit(Fit):
    """The `Fit` of `fabric_from_video`.

    With a scene, its `error` is the root-mean-square miss of a pixel, to which the renderer's noise
    adds nothing on average, and `before` and `after` are the whole video, rendered.

    Attributes:
        losses: The mean squared miss of a pixel before each step, over the frames then in use.
        positions: The fitted cloth in each frame, `(frames, n, 3)`.
    """

    losses: np.ndarray
    positions: np.ndarray

    @property
    def history(self) -> Mapping[str, np.ndarray]:
        """For each parameter, its guess and its value after each step."""
        return {name: found.history for name, found in self.parameters.items()}


@dataclass(frozen=True, kw_only=True)
class FootageFit(VideoFit):
    """The `VideoFit` of a video with no scene.

    Its `error` is the root-mean-square distance of the outline and the pattern from where they
    should be, as a share of the cloth's size. `before` and `after` are the frames with the cloth
    drawn over them.

    Attributes:
        camera: The fitted camera, or one for each frame, as the video has it.
        nuisances: The names of those `parameters` that were fitted without being asked for.
    """

    camera: render.Camera | tuple[render.Camera, ...]
    nuisances: tuple[str, ...]


def fabric_from_video(
    model: cloth.Model,
    guess: cloth.Fabric,
    world: cloth.World,
    video: io.Video,
    scene: render.Scene | None = None,
    *,
    key: Array | None = None,
    parameters: Sequence[str] | None = None,
    known: Collection[str] = (),
    start: cloth.State | Numbers | None = None,
    gripper: io.GripperPath | Sequence[io.GripperPath] | None = None,
    gripper_radius: float = 0.02,
    hold: Numbers | None = None,
    settle: float = 0.0,
    delay: float = 0.0,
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
    """Fit a fabric and the wind so that the simulation looks like a video.

    Without a scene, it follows the cloth's pattern and the outline of its masks, in any light, and
    returns a `FootageFit`. The camera, gravity's direction, the start and the wind's gusts are
    fitted too. With a scene, all those are taken as exact, and every pixel is rendered.

    The search starts on the first frames and ends on all of them. Each parameter gets an
    uncertainty. It warns if the video does not determine one, or is left largely unexplained.

    Args:
        model: The cloth. Its pins stay where they start.
        guess: Where to start, within about three times of the answer.
        world: The surroundings, with the first guess of the wind.
        video: At least three colour frames, masks, or both.
        scene: What the camera saw, if that is known. Its first object is the cloth, as a mesh with
            the model's vertices. For masks its materials and lights do not matter, and other
            objects only hide the cloth.
        key: From `jax.random.key`. Only a scene needs it.
        parameters: What to fit, of `PARAMETERS`. The default is stretch, bending, and `wind` if any
            blows; without a scene, also shear and the wind's `heading`.
        known: Which of "camera", "focal_length", "gravity", "start" and "gusts" not to fit.
        start: The cloth in the first frame, or without a scene up to a second before it: a `State`,
            or positions at rest. By default, the mesh.
        gripper: A path, or one for each gripper, on the frames' clock.
        gripper_radius: A gripper holds the vertices within this many metres of it as it closes.
        hold: Vertices that the gripper holds from the start, or a list of them for each gripper.
        settle: Seconds for which the cloth first comes to rest from its start.
        delay: By how many seconds the frames' times are later than the grippers' for one event.
            To fit it, give it within about a tenth of a swing.
        steps: The most steps to take, counting those in the checkpoint.
        samples: For a scene: per pixel, for each of a frame's four renders and each term of its
            derivative.
        max_depth: As in `render.image`.
        edges: If False, a scene's derivatives leave out the motion of outlines and shadows, as
            plain autodiff would. That is wrong, and is here for comparison.
        tolerance: The stiffness error that the number of substeps aims for.
        solver: As in `cloth.rollout`.
        checkpoint: A file to which the progress is saved after every step. If it is there
            already, the fit goes on from it, and ends as if it had never stopped.
        before_checkpoint: Called each time before that file is written.
        progress: Whether to show a progress bar.
    """
    seed = None if scene is None else seed_of("key", key)
    given, video = video, checked_video(video)
    times = video.times
    setup = Setup.of(
        model, guess, world, gripper=gripper, gripper_radius=gripper_radius, hold=hold, start=start,
        settle=settle, delay=delay, tolerance=tolerance, solver=solver,
    )  # fmt: skip
    experiment = setup.starting_at(times[0], times)
    if parameters is None:
        blown = ("wind", "heading") if wind_speed(experiment) else ()
        more = ("shear", *blown) if scene is None else blown[:1]
        parameters = ("stretch", "bending", *more)
    names = expanded(parameters, experiment)
    check_in_view(video, experiment.start.positions)
    if scene is None:
        if not edges:
            raise ValueError("edges=False is for the renderer, and so needs a scene.")
        problem = footage_problem(video, experiment, Drive(setup.grippers), names, known)
        held = [x.path for x in setup.grippers], setup.held
        inputs: Any = described(experiment), vars(video), problem.unknowns.names, held
        file = Checkpoint.of(checkpoint, inputs, experiment, before_checkpoint)
        solution = solve(problem, steps=steps, checkpoint=file, progress=progress)
        fit = _footage_fit(given, problem, solution)
        solution.warn(footage_troubles(fit.error))
        return fit

    if any(name.startswith("camera") for name in names):
        raise ValueError("With a scene the camera is taken as exact. To fit it, give no scene.")
    if video.masks is not None:
        raise ValueError("A scene is compared with frames or with masks. For both, give no scene.")
    assert key is not None
    counts = _checks.count("samples", samples), _checks.count("max_depth", max_depth)
    exposure = Exposure(*counts, bool(edges), masks=video.frames.ndim == 3)
    frames = _checked_frames(video, scene, experiment.start, exposure, key)

    problem = Problem(
        Unknowns(names, experiment), Replay(times, Drive(setup.grippers), times[0]), frames
    )
    inputs = _inputs(setup, frames) | {"names": names, "seed": seed, "times": times}
    file = Checkpoint.of(checkpoint, inputs, experiment, before_checkpoint)
    solution = solve(problem, steps=steps, checkpoint=file, progress=progress)

    first, last = solution.first, solution.last
    last = last if len(last.lags) == len(times) else problem.whole(last.point)
    error = max(frames.mean_square(last.misfit), 0) ** 0.5
    before, after = (
        x.misfit.pictures.mean(axis=0).reshape(video.frames.shape) for x in (first, last)
    )
    solution.warn(_unexplained(video, error))
    return VideoFit(
        **vars(replace(solution.fit, error=error, before=before, after=after)),
        losses=np.array(solution.progress.losses),
        positions=last.run.values,
    )


def _footage_fit(video: io.Video, problem: Problem, solution: Solution) -> FootageFit:
    last, experiment = solution.last, solution.fit.experiment
    last = last if len(last.lags) == len(video.frames) else problem.whole(last.point)
    mesh = geometry.triangle_mesh(experiment.model.rest_positions, experiment.model.faces)
    before, after = (viz.draw_on_video(video, mesh, x.run.values) for x in (solution.first, last))
    error, seen = problem.observations.mean_square(last.misfit) ** 0.5, video.camera
    cameras = [true_camera(experiment, x) for x in (seen if isinstance(seen, Sequence) else [seen])]
    return FootageFit(
        **vars(replace(solution.fit, error=error, before=before, after=after)),
        losses=np.array(solution.progress.losses),
        positions=unseen(experiment, last.run.values),
        camera=tuple(cameras) if isinstance(seen, Sequence) else cameras[0],
        nuisances=problem.nuisances,
    )


def _checked_frames(
    video: io.Video, scene: render.Scene, start: cloth.State, exposure: Exposure, key: Array
) -> Frames:
    assert isinstance(video.camera, tuple)
    if cloth_vertices(scene) != len(start.positions):
        raise ValueError(
            "The first of scene.objects must be the cloth: a mesh with the model's "
            f"{len(start.positions):,} vertices."
        )
    scene = render.checked_scene(scene, video.camera[0])[0]
    if not exposure.masks and not _is_lit(scene):
        raise ValueError("scene has no light, so it renders black. Add one, or fit masks.")
    cameras = tuple(map(render.checked_camera, video.camera))
    frames = video.frames.reshape(*video.frames.shape[:3], -1)
    return Frames(masked(scene) if exposure.masks else scene, cameras, frames, exposure, key)


def _is_lit(scene: render.Scene) -> bool:
    sources = [light.intensity for light in scene.lights] + [x.emission for x in scene.objects]
    sky = scene.environment and scene.environment.radiance
    return not all(map(known_zero, jax.tree.leaves([sources, sky])))


def _inputs(setup: Setup, frames: Frames) -> dict[str, Any]:
    """Stored checkpoints hold a digest of these, so their order and their types must stay."""
    experiment, wind = setup.experiment, setup.experiment.world.wind
    dtype = experiment.start.positions.dtype
    if wind is not None:
        wind = wind if isinstance(wind, cloth.Wind) else cloth.Wind(wind)
        wind = [x if callable(x) else np.asarray(x, dtype) for x in vars(wind).values()]
    softness = np.asarray(experiment.world.softness, dtype) if experiment.world.softness else None
    world = replace(experiment.world, wind=wind, softness=softness)
    grippers = (
        [x.path for x in setup.grippers],
        setup.held,
        experiment.gripper_radius,
        experiment.delay,
    )
    return vars(frames) | {
        "key": None,
        "rig": (described(experiment)["model"], experiment.fabric, world),
        "start": experiment.start,
        "tolerance": experiment.tolerance,
        "grippers": grippers if setup.grippers else None,
        "settle": experiment.settle or None,
    }


def _unexplained(video: io.Video, error: float) -> Iterator[str]:
    if error**2 > _UNEXPLAINED * (variance := float(video.frames.var(axis=0).mean())):
        yield (
            f"The fit misses a pixel by {error:.3g} (RMS), while the video only varies by "
            f"{variance**0.5:.3g} over time. Unless that is noise, check the camera, the pins, the "
            "frame rate and the lighting, or start from another guess."
        )
