"""The smooth derivative: a viscosity that acts on the derivative and not on the motion.

An exact derivative explodes because a small change buckles at the scale of the mesh, and grows
faster than any real change could before it saturates. So after each block of substeps, the hinges
damp the rate at which a change of the velocities would turn them. That is linear, and so has a
transpose. It takes energy and never adds it, and leaves alone any change that is rigid or in the
cloth's plane. A wave feels it as the fourth power of its wavenumber.

As Smagorinsky's viscosity does in a fluid, it follows the motion: a hinge that snaps or flutters
is damped hard, and where the cloth is calm the derivative stays nearly exact.
"""

import math
from functools import partial, reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3
from jaxsim.cloth._elasticity.flat import FlatElement
from jaxsim.cloth._elasticity.hinge import flat_hinges
from jaxsim.cloth._elasticity.rest import lay_flat
from jaxsim.cloth._elasticity.system import System
from jaxsim.cloth._kernels import TINY, pack, reciprocal, stage_vectors
from jaxsim.cloth._model import Model

# The shortest waves of a derivative decay at `_CALM + _TURNING · ω + _SNAPPING · ω²` per second,
# in a hinge that turns at ω rad/s.
_CALM, _TURNING, _SNAPPING = 10.0, 300.0, 3.0
# A sheet that cannot wrinkle buckles even while it is calm.
_LOCKED = 1000.0
# Each pass is an explicit step. Past this gain it would reverse a velocity, and with it the spring
# of the hinge's dashpot.
_MOST_GAIN = 1.0
# A frame has this many passes, unless it has more blocks, or under three substeps for each.
_PASSES = 16


class Smoothing(NamedTuple):
    """The hinges, at unit stiffness, whether or not the material resists bending."""

    hinges: FlatElement
    inverse_mass: Array
    rates: Array  # the decay's three coefficients

    @staticmethod
    def of(model: Model, system: System) -> "Smoothing | None":
        colouring = model._tables.hinges
        if not colouring.active.size:
            return None
        edge, unit = jnp.sqrt(2 * lay_flat(model).area.mean()), jnp.ones_like(system.dt)
        lengths = jnp.broadcast_to(edge, len(model._tables.cut.sides))
        hinges = FlatElement.of(flat_hinges(colouring, lengths, system.inverse_mass, unit), system)
        calm = _LOCKED if system.elements[0].wrinkling is None else _CALM
        rates = jnp.asarray([calm, _TURNING, _SNAPPING], unit.dtype)
        return lax.stop_gradient(Smoothing(hinges, system.inverse_mass, rates))

    def damped(self, positions: Array, velocities: Array, substeps: int, share: float) -> Array:
        """`velocities`, with the derivative damped for `substeps`, each the `share` of a frame."""
        passes = max(1, min(math.ceil(_PASSES * substeps * share), substeps // 3))
        return _damped(self, lax.stop_gradient(positions), velocities, substeps, passes)


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def _damped(
    smoothing: Smoothing, positions: Array, velocities: Array, substeps: int, passes: int
) -> Array:
    return velocities


@_damped.defjvp
def _damped_jvp(substeps: int, passes: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    (hinges, inverse_mass, rates), positions, velocities = primals
    edges = hinges.vectors(hinges.anchored(positions))
    # The angle's gradient by each edge, which is zero in idle slots.
    slopes = stage_vectors(
        *hinges.element.explicit_stress(hinges.terms, edges).pull((hinges.terms.stiffness,))
    )

    def turning(velocities: Array) -> Array:
        each = zip(slopes, hinges.vectors(hinges.edges(velocities)), strict=True)
        return materialize(reduce(jnp.add, (slope.dot(rate) for slope, rate in each)))

    speed = abs(turning(lax.stop_gradient(velocities)))
    gain = (rates[0] + (rates[1] + rates[2] * speed) * speed) * (hinges.dt * (substeps / passes))
    ratio = hinges.element.stiffness_ratio(hinges.terms, edges)
    viscosity = materialize(jnp.minimum(gain, _MOST_GAIN) * reciprocal(ratio + TINY))

    def damp(change: Array, _: None) -> tuple[Array, None]:
        moment = viscosity * turning(change)
        pulls: list[Vec3] = [slope * moment for slope in slopes]
        pushes = hinges.at_vertices(pack(sum(pulls[1:], pulls[0]) * -1.0, *pulls))
        return change - pushes * inverse_mass[None], None

    return _damped(*primals, substeps, passes), lax.scan(damp, tangents[2], length=passes)[0]
