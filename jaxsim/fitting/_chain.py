"""From parameters to pixels, a frame at a time, with the derivative for each parameter.

With few parameters forward mode is the quickest, keeps one frame in memory however long the video
is, and gives the whole Jacobian, and so the curvature as well as the gradient.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jaxsim import cloth, render
from jaxsim.cloth._materials import known_zero
from jaxsim.fitting._scaling import multiplied
from jaxsim.fitting._trajectory import CHUNK

#: Each is searched for as the logarithm of a factor on its guess, but `heading` as an angle.
NAMES = ("stretch", "bending", "wind", "heading", "density", "damping", "drag")


class Rig(NamedTuple):
    """A cloth and its surroundings, as they were guessed. `world.wind` is None or a `Wind`."""

    model: cloth.Model
    fabric: cloth.Fabric
    world: cloth.World
    solver: Any = "auto"


class Moving(NamedTuple):
    """A state, and the derivatives of its positions and velocities as `(parameters, n, 3)`."""

    state: cloth.State
    rates: tuple[Array, Array]


class Exposure(NamedTuple):
    """How a frame is rendered."""

    samples: int
    max_depth: int
    edges: bool
    masks: bool


def varied(rig: Rig, names: tuple[str, ...], point: Any) -> tuple[cloth.Fabric, cloth.World]:
    """The fabric and the world at a point of the search, which is 0 at the guess."""
    offsets = dict(zip(names, point, strict=True))
    heading = offsets.pop("heading", None)
    factors = {name: jnp.exp(offset) for name, offset in offsets.items()}
    world, speed = rig.world, factors.pop("wind", None)
    if "drag" in factors:
        world = replace(world, drag=world.drag * factors.pop("drag"))
    if speed is not None or heading is not None:
        assert isinstance(world.wind, cloth.Wind)
        flow = world.wind.velocity
        change = 1.0 if speed is None else speed, 0.0 if heading is None else heading
        flow = Partial(_blown, flow, *change) if callable(flow) else _turned(flow, *change)
        world = replace(world, wind=replace(world.wind, velocity=flow))
    return multiplied(rig.fabric, **factors), world


def _turned(velocity: Any, factor: Array | float, angle: Array | float) -> Array:
    """`velocity`, times `factor` and turned about y."""
    x, y, z = jnp.asarray(velocity)
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return factor * jnp.stack([cos * x + sin * z, y, cos * z - sin * x])


def _blown(flow: Any, factor: Array, angle: Array, point: Array, time: Array) -> Array:
    return _turned(flow(point, time), factor, angle)


def at_rest(state: cloth.State, parameters: int) -> Moving:
    """A start that does not depend on the parameters."""
    zeros = jnp.zeros((parameters, *state.positions.shape), state.positions.dtype)
    return Moving(state, (zeros, zeros))


def advance(
    rig: Rig, names: tuple[str, ...], point: Array, before: Moving, duration: float, chunks: int
) -> tuple[Moving, tuple[Array, Array]]:
    """The next frame, its residual and its contacts. A change of `chunks` compiles nothing."""
    # Under `jit` a zero is no longer known to be one, and would be paid for.
    idle = tuple(name for name in ("bending", "damping") if known_zero(getattr(rig.fabric, name)))
    return _advance(
        rig[:3], point, before, duration / chunks, chunks, names=names, idle=idle, solver=rig.solver
    )


@partial(jax.jit, static_argnames=("names", "idle", "solver"))
def _advance(
    scene: tuple[cloth.Model, cloth.Fabric, cloth.World],
    point: Array,
    before: Moving,
    chunk_dt: Array,
    chunks: Array,
    *,
    names: tuple[str, ...],
    idle: tuple[str, ...],
    solver: Any,
) -> tuple[Moving, tuple[Array, Array]]:
    zeros: dict[str, Any] = dict.fromkeys(idle, 0.0)
    rig = Rig(scene[0], replace(scene[1], **zeros), scene[2])

    def frame(point: Array, positions: Array, velocities: Array) -> tuple[tuple, tuple]:
        fabric, world = varied(rig, names, point)

        def chunk(_: Array, carry: tuple) -> tuple[cloth.State, tuple[Array, Array]]:
            state, report = cloth.step(
                rig.model, fabric, world, carry[0],
                substeps=CHUNK, frame_dt=chunk_dt, solver=solver, check=False,
            )  # fmt: skip
            return state, (report.residual, jnp.maximum(carry[1][1], report.contacts_needed))

        state = cloth.State(positions, velocities, before.state.time)
        first = state, (jnp.zeros_like(state.time), jnp.int32(0))
        state, report = lax.fori_loop(0, chunks, chunk, first)
        return (state.positions, state.velocities), (state, report)

    def along(direction: Array, rates: tuple[Array, Array]) -> tuple:
        here = point, before.state.positions, before.state.velocities
        return jax.jvp(frame, here, (direction, *rates), has_aux=True)[1:]

    directions = jnp.eye(len(names), dtype=point.dtype)
    rates, (state, report) = jax.vmap(along, out_axes=(0, None))(directions, before.rates)
    return Moving(state, rates), report


def masked(scene: render.Scene) -> render.Scene:
    """The scene in which the cloth alone shines, so that its image is the cloth's mask."""
    black = render.Diffuse(0.0)
    cloth_, *props = scene.objects
    shining = render.Object(cloth_.shape, black, emission=1.0)
    return render.Scene([shining, *(render.Object(p.shape, black, edges=p.edges) for p in props)])


@partial(jax.jit, static_argnames="exposure")
def photograph(
    scene: render.Scene, camera: render.Camera, positions: Array, key: Array, exposure: Exposure
) -> Array:
    """`(height, width, channels)`, with the scene's first object at `positions`."""
    first, *props = scene.objects
    posed = replace(first, shape=first.shape.with_vertices(positions))  # type: ignore[union-attr]
    edges = None if exposure.edges else 0
    picture = render.image(
        replace(scene, objects=[posed, *props]),
        camera,
        key=key,
        samples=exposure.samples,
        max_depth=1 if exposure.masks else exposure.max_depth,
        interior_samples=0 if exposure.masks else None,
        primary_edge_samples=edges,
        secondary_edge_samples=0 if exposure.masks else edges,
    )
    return picture[..., :1] if exposure.masks else picture


@partial(jax.jit, static_argnames="exposure")
def slopes(
    scene: render.Scene, camera: render.Camera, moving: Moving, key: Array, exposure: Exposure
) -> Array:
    """The derivative of `photograph` for each parameter, on a leading axis."""

    def along(rate: Array) -> Array:
        shoot = partial(photograph, scene, camera, key=key, exposure=exposure)
        return jax.jvp(shoot, (moving.state.positions,), (rate,))[1]

    return jax.vmap(along)(moving.rates[0])
