"""What drives a cloth, and what the state remembers of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim.cloth._contact.colliders.base import CheckedCollider, Collider, Form, checked_forms
from jaxsim.cloth._grasp import Grasp, checked_grasp, holds, new_grip, operate
from jaxsim.cloth._model import Model, State


@register_distinct
@dataclass(frozen=True, kw_only=True)
class Control:
    """What drives a cloth during one frame. For `rollout`, each array has a leading frame axis.

    A field of a collider or a grasp may go without that axis, and then holds for every frame.

    Attributes:
        pin_positions: `(pins, 3)`, where the pins are at the end of the frame, in the order of
            `model.pinned`. They go there at a steady speed. With None they stay put.
        forces: `(n, 3)`, in N, on each vertex throughout the frame.
        colliders: For each of `world.colliders`, None, or a collider of the same kind with the
            pose and size to reach by the frame's end. Friction and thickness stay the world's.
        grasps: A `Grasp` for each gripper. With None, grippers stay as the state has them.
    """

    pin_positions: Numbers | None = None
    forces: Numbers | None = None
    colliders: Sequence[Collider | None] | None = None
    grasps: Sequence[Grasp] | Grasp | None = None


@register_distinct
@dataclass(frozen=True)
class Policy:
    """Controls that are chosen as a rollout goes.

    Attributes:
        fn: `fn(carry, state, frame) -> (carry, Control)`. It sees the state at the start of the
            frame, which it counts from 0, and gives a control without a frame axis.
        carry: The first carry: any pytree of arrays, such as a network's weights, or None.
    """

    fn: Callable[[Any, State, Array], tuple[Any, Control]]
    carry: Any


class CheckedControl(NamedTuple):
    """A `Control` with each value validated and made an array."""

    pin_positions: Array | None = None
    forces: Array | None = None
    colliders: tuple[Form | None, ...] | None = None
    grasps: tuple[Grasp, ...] | None = None


def checked_control(
    name: str,
    control: Control | None,
    model: Model,
    solids: tuple[CheckedCollider, ...],
    frames: int | None,
) -> CheckedControl:
    """With `frames`, each array has a leading axis of that length or 1."""
    if control is None:
        return CheckedControl()
    if not isinstance(control, Control):
        wanted = "a Control" if frames is None else "a Control or a Policy(fn, carry)"
        raise TypeError(f"{name} must be {wanted}, but it is a {type(control).__name__}.")
    dtype, leading = model.rest_positions.dtype, () if frames is None else (frames,)

    def vectors(field: str, rows: int) -> Array | None:
        value = getattr(control, field)
        if value is None:
            return None
        return _checks.floats(f"{name}.{field}", value, (*leading, rows, 3), dtype=dtype)

    forms = None
    if control.colliders is not None:
        listed = isinstance(control.colliders, tuple | list)
        if not listed or len(control.colliders) != len(solids):
            found = (
                f"has {len(control.colliders)}"
                if listed
                else f"is a {type(control.colliders).__name__}"
            )
            raise ValueError(
                f"{name}.colliders must be a tuple with an entry for each of the world's "
                f"{len(solids)} colliders, but it {found}. Give None for one that stays put."
            )
        forms = tuple(
            None if moved is None else checked_forms(f"{name}.colliders[{i}]", moved, solid, frames)
            for i, (moved, solid) in enumerate(zip(control.colliders, solids, strict=True))
        )
    given: Any = () if control.grasps is None else control.grasps
    grasps = tuple(
        checked_grasp(f"{name}.grasps[{i}]", grasp, frames, dtype)
        for i, grasp in enumerate(given if isinstance(given, tuple | list) else (given,))
    )
    pins = vectors("pin_positions", len(model.pinned))
    return CheckedControl(pins, vectors("forces", len(model.rest_positions)), forms, grasps or None)


def checked_policy(policy: Policy) -> Policy:
    """`policy` as a pytree that `jit` accepts."""
    if not callable(policy.fn):
        raise TypeError(
            f"controls.fn must be a function fn(carry, state, frame), but it is {policy.fn!r}."
        )
    return policy if isinstance(policy.fn, Partial) else replace(policy, fn=Partial(policy.fn))


def call_policy(
    policy: Policy,
    carry: Any,
    state: State,
    frame: Array,
    model: Model,
    solids: tuple[CheckedCollider, ...],
) -> tuple[Any, CheckedControl]:
    """The policy's next carry, and its control for this frame."""
    result = policy.fn(carry, state, frame)
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise TypeError(
            f"controls.fn must return a pair (carry, Control), but it returned a "
            f"{type(result).__name__}."
        )
    return result[0], checked_control("The policy's control", result[1], model, solids, None)


def ready_for(control: CheckedControl, state: State, solids: tuple[CheckedCollider, ...]) -> State:
    """`state` with a place for each collider and gripper that `control` moves."""
    if state.colliders is not None:
        shapes = [jax.tree.map(jnp.shape, solid.form) for solid in solids]
        if len(state.colliders) != len(solids) or any(
            form is not None and jax.tree.map(jnp.shape, form) != shape
            for form, shape in zip(state.colliders, shapes, strict=True)
        ):
            raise ValueError(
                "state.colliders records where controls left the colliders of another world. To "
                "start from this world's, use dataclasses.replace(state, colliders=None)."
            )
    if control.colliders is not None:
        left = state.colliders or (None,) * len(solids)
        forms = tuple(
            solid.form if form is None and moved is not None else form
            for solid, form, moved in zip(solids, left, control.colliders, strict=True)
        )
        state = replace(state, colliders=forms)
    if control.grasps is not None:
        grips = state.grips or tuple(new_grip(state.positions) for _ in control.grasps)
        if len(grips) != len(control.grasps):
            raise ValueError(
                f"The control has {len(control.grasps)} grasps, but state.grips has {len(grips)}. "
                "Give one for each, or let all go with dataclasses.replace(state, grips=None)."
            )
        state = replace(state, grips=grips)
    return state


class Targets(NamedTuple):
    """Where pins and grippers take their vertices."""

    pinned: Array
    pins: Array | None
    held: Array | None  # which vertices a gripper holds
    carried: Array | None  # and where

    def placed(self, others: Array, start: Array, at: Callable[[Array, Array], Array]) -> Array:
        """`others`, but with `at(target, start)` for each vertex that has a target."""
        if self.held is not None and self.carried is not None:
            others = jnp.where(self.held[:, None], at(self.carried, start), others)
        if self.pins is not None:
            pins = at(self.pins, start[self.pinned])
            others = others.at[self.pinned].set(pins, unique_indices=True)
        return others

    def reached(self, positions: Array) -> Array:
        return self.placed(positions, positions, lambda target, _: target)


def apply_control(control: CheckedControl, state: State, model: Model) -> tuple[State, Targets]:
    """`state` with its grippers and colliders where `control` leaves them. The cloth stays."""
    if state.grips and control.grasps:
        free = model._tables.free[: len(state.positions)]
        each = zip(state.grips, control.grasps, strict=True)
        state = replace(state, grips=tuple(operate(*x, state.positions, free) for x in each))
    if state.colliders and control.colliders:
        moves = zip(state.colliders, control.colliders, strict=True)
        state = replace(state, colliders=tuple(end or start for start, end in moves))
    held, carried = holds(state.grips) if state.grips else (None, None)
    return state, Targets(model.pinned, control.pin_positions, held, carried)
