"""A cloth in 3-D for every frame of one video."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import jax
import numpy as np

from jaxsim import _checks, cloth, geometry, io
from jaxsim._axes import UPRIGHT
from jaxsim._checks import Numbers
from jaxsim._files.errors import FilePath
from jaxsim._progress import progress_bar
from jaxsim.fitting._checkpoint import Checkpoint, described
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._footage.checks import check_in_view, check_masks, checked_video
from jaxsim.fitting._footage.pictures import pictures_of
from jaxsim.fitting._footage.sight import Sheet
from jaxsim.fitting._least_squares import Progress
from jaxsim.fitting._modes import Modes
from jaxsim.fitting._reconstruction.appearance import Look
from jaxsim.fitting._reconstruction.dynamics import Rig, Settings
from jaxsim.fitting._reconstruction.search import Search, cost, rounds

MOST_VERTICES, MOST_FRAMES = 10_000, 1_000
# Cloth that could shrink by wrinkling would look just like cloth that has moved away.
_GUESS = replace(cloth.FABRICS["cotton"], shear=20.0, wrinkles=False)
_SUBSTEPS_A_SECOND, _FEWEST_SUBSTEPS, _LONGEST_FRAME = 360, 4, 0.5
_GRAVITY = 9.81
_LOST = 0.5


@dataclass(frozen=True, kw_only=True)
class Reconstruction:
    """What `reconstruct` found, in the template's coordinates.

    Attributes:
        positions: `(frames, n, 3)`. The first pose is the template.
        velocities: The same, in m/s.
        times: Of those frames.
        fabric: The fitted fabric. The forces can make up for a wrong one, so it is no measurement.
        world: With gravity, and the fitted steady wind.
        forces: `(frames − 1, n, 3)`, in N: what else acts on each vertex until the next frame.
        misses: For each frame, from 0 for a cloth that looks just like it to about 1 for one that
            has nothing to do with it.
        reason: "completed", or "interrupted" by Ctrl-C. There are then only the frames so far.
        resumed: Whether it went on from a checkpoint.
    """

    positions: np.ndarray
    velocities: np.ndarray
    times: np.ndarray
    fabric: cloth.Fabric
    world: cloth.World
    forces: np.ndarray
    misses: np.ndarray
    reason: str
    resumed: bool


def reconstruct(
    template: geometry.Mesh,
    video: io.Video,
    *,
    pinned: Numbers,
    up: str | None = None,
    guess: cloth.Fabric | None = None,
    modes: int = 64,
    passes: int = 2,
    edges: bool = True,
    derivative: Literal["exact", "smooth"] = "smooth",
    checkpoint: FilePath | None = None,
    before_checkpoint: Callable[[], object] | None = None,
    progress: bool = True,
) -> Reconstruction:
    """Find a cloth's shape in every frame of a video, from its shape in the first.

    It simulates the cloth under smooth unknown forces, and fits those, the fabric and the wind by
    reverse mode, until the first frame's pattern and the masks' outline match in every frame. It
    warns of frames in which it has lost the cloth. Ctrl-C gives the result so far.

    Args:
        template: The cloth as it is in the first frame, in metres and in the camera file's world.
            It is also the rest shape.
        video: Colour frames, best with masks; or masks alone. Its camera is taken as exact.
        pinned: The vertices that are held still.
        up: The axis that points up, such as "y" or "-y". By default, `upwards(video)`.
        guess: Where the search for the fabric starts. By default, a cotton with no wrinkles.
        modes: In how many smooth shapes each frame's force may vary.
        passes: How often all frames are refined together, after they have been followed in turn.
        edges: If False, the outline is left out. That is for comparison.
        derivative: As in `cloth.rollout`.
        checkpoint: A file to which the progress is saved as it goes. If it is there already, the
            search goes on from it, and ends as if it had never stopped.
        before_checkpoint: Called each time before that file is written.
        progress: Whether to show a progress bar.
    """
    _checks.expect("template", template, geometry.Mesh, "io.load_mesh(path)")
    guess, video = _GUESS if guess is None else guess, checked_video(video)
    _checks.expect("guess", guess, cloth.Fabric, "cloth.Fabric(density, stretch, bending)")
    positions, seconds = np.asarray(template.vertices, np.float32), np.diff(video.times)
    _check_size(len(positions), seconds)
    plan = rounds(len(video.times), _checks.count("passes", passes, least=0))
    model = cloth.build(geometry.triangle_mesh(positions, template.faces), pinned=pinned)
    gravity = _gravity(upwards(video) if up is None else up)
    world = cloth.World(gravity=gravity, wind=cloth.Wind((0.0, 0.0, 0.0)))
    scene = Experiment(model=model, fabric=guess, world=world, start=cloth.initial_state(model))
    cloth.check_scene(model, guess, world, scene.start)
    check_in_view(video, positions)
    check_masks(video)

    pictures = pictures_of(video, positions)
    look = Look.of(Sheet.of(positions, model.faces), positions, pictures[0])
    look.check(positions, pictures[0], edges=edges)
    rig = jax.device_put(Rig(scene, Modes.of(model, _checks.count("modes", modes))))
    substeps = max(_FEWEST_SUBSTEPS, round(_SUBSTEPS_A_SECOND * np.median(seconds)))
    settings = Settings(substeps, derivative)
    search = Search(rig, settings, look, pictures, seconds.astype(np.float32), bool(edges))

    inputs = described(scene), vars(video), modes, passes, edges, derivative
    file = Checkpoint.of(checkpoint, inputs, scene, before_checkpoint)
    saved = Progress((search.packed(search.start()),))
    saved = saved if file is None else file.resume(saved, (), len(pictures))
    done = saved.stage
    motion, reason = search.unpacked(saved.points[0], min(done, len(seconds))), "completed"
    total, spent = (sum(map(cost, x)) for x in (plan, plan[:done]))
    with progress_bar(total, "gradient", shown=progress, done=spent) as bar:
        try:
            for number, own in enumerate(plan[done:], done + 1):
                bar.set_postfix_str("all frames" if own.whole else f"frame {own.last}")
                motion = search.improved(motion, own, bar.update)
                if file is not None:
                    finished = number == len(plan)
                    file.save(Progress((search.packed(motion),), stage=number, finished=finished))
        except KeyboardInterrupt:
            reason = "interrupted"

    poses, velocities = map(np.stack, zip(*motion.states, strict=True))
    misses = np.array([look.miss(*each) for each in zip(poses, pictures, strict=False)])
    for trouble in _troubles(misses, reason):
        warnings.warn(trouble, stacklevel=2)
    fabric, world = jax.device_get(rig.with_constants(motion.constants))
    forces = [rig.forces(push) for push in motion.pushes]
    return Reconstruction(
        positions=poses, velocities=velocities, times=video.times[: len(poses)],
        fabric=jax.tree.map(lambda x: x if np.ndim(x) else float(x), fabric), world=world,
        forces=np.reshape(forces, (-1, *positions.shape)), misses=misses, reason=reason,
        resumed=bool(done),
    )  # fmt: skip


def _check_size(vertices: int, seconds: np.ndarray) -> None:
    if vertices > MOST_VERTICES:
        raise ValueError(
            f"The template has {vertices:,} vertices, over the limit of {MOST_VERTICES:,}. About "
            "1,000 are enough."
        )
    if len(seconds) >= MOST_FRAMES:
        raise ValueError(
            f"The video has {len(seconds) + 1:,} frames, over the limit of {MOST_FRAMES:,}. "
            "Choose a shorter span."
        )
    if seconds.max() > _LONGEST_FRAME:
        raise ValueError(
            f"Two frames are {seconds.max():g} s apart, but cloth can only be followed over "
            f"{_LONGEST_FRAME:g} s. Check the frame rate, and that the times are in seconds."
        )


def upwards(video: io.Video) -> str:
    """The axis that is nearest to up in a video's first frame, such as "y" or "-y"."""
    camera = video.camera[0] if isinstance(video.camera, Sequence) else video.camera
    return max(UPRIGHT, key=lambda name: float(np.dot(UPRIGHT[name][1], np.asarray(camera.up))))


def _gravity(up: str) -> np.ndarray:
    if not isinstance(up, str) or up not in UPRIGHT:
        raise ValueError(f"up must be one of {', '.join(UPRIGHT)}, but it is {up!r}.")
    return -_GRAVITY * np.array(UPRIGHT[up][1], np.float32)


def _troubles(misses: np.ndarray, reason: str) -> Iterator[str]:
    if reason == "interrupted":
        yield "The reconstruction was interrupted."
    elif len(lost := np.flatnonzero(misses > _LOST)):
        yield (
            f"The cloth does not look like {len(lost)} of the {len(misses)} frames, from frame "
            f"{lost[0]}, so its shape there is a guess. It may be hidden, blurred or too fast. "
            "Also check the pins, the frame rate and which way is up."
        )
