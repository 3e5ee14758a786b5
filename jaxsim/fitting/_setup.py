"""The arguments that every fit to a motion shares: the cloth, its start and what holds it."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jax.typing import ArrayLike

from jaxsim import _checks, cloth
from jaxsim._checks import Numbers
from jaxsim.fitting._experiment import Experiment, Hold, Solver
from jaxsim.fitting._grippers import GripperSpline, Paths, checked_grippers, covered
from jaxsim.fitting._warnings import empty_grip


class Setup(NamedTuple):
    """Those arguments, checked."""

    experiment: Experiment  # with no holds yet
    grippers: tuple[GripperSpline, ...]
    held: list[np.ndarray]  # the vertices that each gripper holds from the start, if any are named

    @staticmethod
    def of(
        model: cloth.Model,
        guess: cloth.Fabric,
        world: cloth.World,
        *,
        gripper: Paths,
        gripper_radius: float,
        hold: Numbers | None,
        start: cloth.State | Numbers | None,
        settle: float,
        delay: float,
        tolerance: float,
        solver: Solver,
    ) -> "Setup":
        _checks.expect("model", model, cloth.Model, "cloth.build(mesh)")
        _checks.expect("guess", guess, cloth.Fabric, "cloth.Fabric(density, stretch, bending)")
        state = _checked_start(model, start)
        cloth.check_scene(model, guess, world, state)
        if world.bodies:
            raise ValueError(
                "A fit does not follow bodies, but the world has some. Differentiate cloth.rollout "
                "with a loss of your own, as with optimize.minimize."
            )
        _checks.floats("gripper_radius", gripper_radius, (), sign="positive")
        _checks.floats("settle", settle, (), sign="non-negative")
        _checks.floats("delay", delay, ())
        grippers = checked_grippers(gripper)
        experiment = Experiment(
            model=model, fabric=guess, world=world, start=state, holds=(None,) * len(grippers),
            gripper_radius=float(gripper_radius), settle=float(settle), delay=float(delay),
            solver=solver, tolerance=float(tolerance),
        )  # fmt: skip
        return Setup(experiment, grippers, _checked_held(hold, model, len(grippers)))

    def starting_at(self, time: float, times: np.ndarray) -> Experiment:
        """The experiment that starts at this time, on the clock of the frames' `times`."""
        experiment, grippers, held = self
        if outside := np.sum(~covered(times - experiment.delay, grippers)):
            warnings.warn(
                f"{outside} of the {len(times)} frames are from before or after the gripper's "
                "path, where it is taken to stand still.",
                stacklevel=3,
            )
        if held:
            experiment = holding(experiment, grippers, held, time - experiment.delay)
        if fault := empty_grip(experiment, grippers, time - experiment.delay):
            raise ValueError(fault)
        return experiment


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


def _checked_held(hold: Any, model: cloth.Model, grippers: int) -> list[np.ndarray]:
    """The vertices that each gripper holds from the start."""
    if hold is None:
        return []
    nested = isinstance(hold, tuple | list) and any(np.ndim(each) for each in hold)
    groups = hold if nested else [hold]
    if len(groups) != grippers:
        raise ValueError(
            f"hold must list vertices for each of the {grippers} grippers, but it has "
            f"{len(groups)} such lists."
        )
    count = len(model.rest_positions)
    held = [_checks.indices("hold", x, count, of=("vertex", "vertices")).ravel() for x in groups]
    taken = np.concatenate([*held, np.asarray(model.pinned)])
    if not all(map(len, held)) or len(np.unique(taken)) < len(taken):
        raise ValueError(
            "hold must give each gripper one or more vertices that nothing else holds or pins, "
            f"but it is {[x.tolist() for x in held]}."
        )
    return held


def holding(
    experiment: Experiment,
    grippers: Sequence[GripperSpline],
    held: Sequence[np.ndarray],
    begin: float,
) -> Experiment:
    """The experiment in which the grippers hold these vertices of its start at `begin`."""
    positions = np.asarray(experiment.start.positions)
    each = zip(held, grippers, strict=True)
    return replace(
        experiment, holds=tuple(Hold.of(x, positions, *y.at(begin)[:2]) for x, y in each)
    )


def first_edges(model: cloth.Model, positions: ArrayLike) -> np.ndarray:
    """The length of each face's first edge."""
    corners = np.asarray(positions)[np.asarray(model.faces)]
    return np.linalg.norm(corners[:, 0] - corners[:, 1], axis=1)


def check_edges(name: str, model: cloth.Model, positions: ArrayLike) -> None:
    """Refuse a pose that no cloth would stretch or shrink to."""
    ratio = np.median(first_edges(model, positions) / first_edges(model, model.rest_positions))
    if not 2 / 3 < ratio < 3 / 2:
        raise ValueError(
            f"{name}'s edges are {ratio:.4g} times as long as the mesh's. "
            "Check the mesh's scale, and that the vertices are in the same order."
        )
