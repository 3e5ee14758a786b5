"""The fields of a collider or a grasp that a control changes, and how each is checked."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jax import Array

from jaxsim import _checks


class Field(NamedTuple):
    """One array of a pose or a size.

    Attributes:
        shape: In one frame. An axis of None takes any length.
        sign: Of each number.
        read: What checks it in place of `_checks.floats`, as `read(label, value, shape, dtype)`.
        path: Where its owner keeps it, if that is not the attribute of its name.
    """

    shape: tuple[int | None, ...]
    sign: _checks.Sign | None = None
    read: Callable[[str, Any, tuple[int, ...], Any], Array] | None = None
    path: str | None = None

    def checked(self, label: str, value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
        if self.read is not None:
            return self.read(label, value, shape, dtype)
        return _checks.floats(label, value, shape, dtype=dtype, sign=self.sign)

    def by_frame(
        self, label: str, value: Any, shape: tuple[int, ...], frames: int | None, dtype: Any
    ) -> Array:
        """`value` for one frame's `shape`. With `frames`, it gets an axis of that length or 1."""
        if frames is not None and len(shape_of(value)) > len(shape):
            return self.checked(label, value, (frames, *shape), dtype)
        array = self.checked(label, value, shape, dtype)
        return array if frames is None else array[None]

    def shape_for(self, value: Any) -> tuple[int, ...]:
        """`shape`, with each free axis as long as it is in `value`."""
        found = (0,) * len(self.shape) + shape_of(value)
        return tuple(size or found[axis - len(self.shape)] for axis, size in enumerate(self.shape))


def shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value), *(shape_of(value[0]) if value else ()))
    return np.shape(value)


def _rotation(name: str, value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    found = shape_of(value)
    if found != shape and found[-2:] in ((3, 3), (4, 4)):
        raise ValueError(
            f"{name} must have shape {shape}, but its shape is {found}. A rotation is not a "
            "matrix here: give the axis times the angle in radians."
        )
    return _checks.floats(name, value, shape, dtype=dtype)


VECTOR, ROTATION, LENGTH = Field((3,)), Field((3,), read=_rotation), Field((), "positive")
