"""One frame of a cloth under smooth unknown forces, and its adjoint.

A force moves all later frames, by the square of the time, which makes for a narrow valley. So the
search does not vary forces but *detours* from the last motion, and a feedback law finds the forces
that follow them, as in iterative LQR. The motions that can be reached are the same.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim import cloth
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._modes import Modes
from jaxsim.fitting._unknowns import TABLE, varied

_STIFFNESSES = tuple((name, TABLE[name]) for name in ("stretch", "shear", "bending"))
#: The logarithm of a factor for each of those, and the wind in m/s.
CONSTANTS = len(_STIFFNESSES) + 3
# The feedback's shares of a miss in position and in velocity that one frame's force would make up.
_SPRING, _DAMPER = 0.35, 0.7
_product = partial(jnp.matmul, precision="highest")


class Rig(NamedTuple):
    """What does not change during the search."""

    scene: Experiment  # with the guess, in still air
    modes: Modes

    def with_constants(self, constants: Any) -> tuple[cloth.Fabric, cloth.World]:
        factors, wind = jnp.split(constants, [len(_STIFFNESSES)])
        fabric = varied(_STIFFNESSES, self.scene, factors).fabric
        return fabric, replace(self.scene.world, wind=cloth.Wind(wind))

    def forces(self, push: Any) -> Array:
        masses = self.modes.areas * jnp.mean(jnp.asarray(self.scene.fabric.density))
        return _product(self.modes.shapes, push) * masses[:, None]


class Kinematics(NamedTuple):
    positions: Any
    velocities: Any


class Reference(NamedTuple):
    """One frame of the last motion."""

    start: Kinematics
    push: Any  # (modes, 3), the acceleration that the unknown forces give
    seconds: Any


class Settings(NamedTuple):
    substeps: int
    derivative: Any


@partial(jax.jit, static_argnames="settings")
def advance(
    start: Kinematics,
    detours: Array,
    constants: Array,
    rig: Rig,
    reference: Reference,
    settings: Settings,
) -> tuple[Kinematics, Array]:
    """The frame's end and its push. The `detours` are at its start, and a frame either side."""
    shapes, areas = rig.modes
    position, velocity = (
        _product(shapes.T, (x - y) * (areas / areas.sum())[:, None])
        for x, y in zip(start, reference.start, strict=True)
    )
    (before, now, after), dt = detours, reference.seconds
    lead = (after - 2 * now + before) + _SPRING * (now - position)
    push = reference.push + (lead + _DAMPER * (now - before - velocity * dt)) / dt**2

    fabric, world = rig.with_constants(constants)
    end = cloth.step(
        rig.scene.model, fabric, world, cloth.State(*start, jnp.zeros_like(dt)),
        substeps=settings.substeps, frame_dt=dt, control=cloth.Control(forces=rig.forces(push)),
        solver="global", derivative=settings.derivative, check=False,
    )[0]  # fmt: skip
    return Kinematics(end.positions, end.velocities), push


@partial(jax.jit, static_argnames="settings")
def pull_back(
    slopes: tuple[Kinematics, Array],
    start: Kinematics,
    detours: Array,
    constants: Array,
    rig: Rig,
    reference: Reference,
    settings: Settings,
) -> tuple[Kinematics, Array, Array]:
    """From the slopes by `advance`'s results to those by its first three arguments."""
    frame = partial(advance, rig=rig, reference=reference, settings=settings)
    return jax.vjp(frame, start, detours, constants)[1](slopes)
