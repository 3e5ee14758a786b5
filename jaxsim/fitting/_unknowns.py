"""The parameters of a fit, as a vector that is 0 at the guess and counts factors of e."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from jaxsim import _checks, cloth
from jaxsim.cloth._materials import BENDINGS, MODULI, along_grain
from jaxsim.fitting._scaling import rescaled

#: A delay may have either sign, so it is linear in the vector, with this many seconds to a unit.
_DELAY_UNIT = 0.05
_ALONG_GRAIN = (*MODULI, *BENDINGS)
# Poisson's ratio and stiffening have either sign, and so no logarithm to search in.
NAMES = ("density", "stretch", "bending", "damping", *_ALONG_GRAIN, "drag", "friction", "delay")


class Scene(NamedTuple):
    """What one simulation is run with."""

    fabric: cloth.Fabric
    world: cloth.World
    lag: float  # the delay, less its guess


class Unknowns:
    """From the vector to values and scenes."""

    def __init__(
        self, names: Sequence[str], guess: cloth.Fabric, world: cloth.World, delay: float
    ) -> None:
        self.names = (names,) if isinstance(names, str) else tuple(names)
        if not self.names or len(set(self.names) & set(NAMES)) != len(self.names):
            raise ValueError(
                f"parameters must name one or more of {', '.join(NAMES)}, each once, but it is "
                f"{', '.join(map(str, self.names)) or 'empty'}."
            )
        self._guess, self._world, self._delay = guess, world, delay
        self._linear = np.array([name == "delay" for name in self.names])
        self._starts = np.array([self._start(name) for name in self.names])

    def _start(self, name: str) -> float:
        if name == "delay":
            return self._delay
        if name == "friction":
            frictions = {float(collider.friction) for collider in self._world.colliders}  # type: ignore[arg-type]
            if len(frictions) != 1:
                raise ValueError(
                    "To fit friction the world needs colliders, all with the same first guess, "
                    f"but they have {sorted(frictions) or 'none'}."
                )
            value: Any = frictions.pop()
        elif name in _ALONG_GRAIN:
            (value,) = along_grain(self._guess, name)
        else:
            value = getattr(self._world if name == "drag" else self._guess, name)
        _checks.floats(f"The first guess of {name}", value, (), sign="positive")
        return float(value)

    def values(self, point: np.ndarray) -> dict[str, float]:
        values = np.where(
            self._linear, self._starts + _DELAY_UNIT * point, self._starts * np.exp(point)
        )
        return dict(zip(self.names, values.tolist(), strict=True))

    def slopes(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each value."""
        return np.where(self._linear, _DELAY_UNIT, self._starts * np.exp(point))

    def scene(self, point: np.ndarray, *, number: Any = float) -> Scene:
        """The scene, in which each unknown is of the type `number`."""
        values = self.values(point)
        lag = values.pop("delay", self._delay) - self._delay
        numbers = {name: number(value) for name, value in values.items()}
        world = replace(self._world, drag=numbers.pop("drag", self._world.drag))
        if (friction := numbers.pop("friction", None)) is not None:
            colliders = tuple(replace(body, friction=friction) for body in world.colliders)
            world = replace(world, colliders=colliders)
        return Scene(rescaled(self._guess, **numbers), world, lag)
