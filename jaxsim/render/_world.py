"""A checked scene and camera as the tables that the estimators read."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim import _checks
from jaxsim._shapes.tables import primitive_count
from jaxsim._vectors import Vec3
from jaxsim.geometry import Mesh
from jaxsim.render._camera import Camera, View
from jaxsim.render._lights import Lights
from jaxsim.render._materials import Materials
from jaxsim.render._scene import Conductor, Object, Scene, Texture
from jaxsim.render._search import Search
from jaxsim.render._surfaces import Surfaces, as_mesh, tabulate


class Traits(NamedTuple):
    """What makes each object's edges matter, with a last entry for a miss.

    Attributes:
        edges: Whether the user wants them.
        textured: Whether its look jumps at UV seams.
        grained: Whether it jumps wherever the direction of u does.
    """

    edges: Array
    textured: Array
    grained: Array


class World(NamedTuple):
    """Each table has a derivative only if something in it does."""

    view: View
    surfaces: Surfaces
    materials: Materials
    lights: Lights
    search: Search
    traits: Traits

    @staticmethod
    def of(scene: Scene, camera: Camera, backend: str) -> "World":
        dtype, objects = jnp.asarray(camera.origin).dtype, scene.objects
        shapes = {
            i: as_mesh(
                jax.tree.map(lambda x: x.astype(dtype) if _checks.is_float(x) else x, item.shape)
            )
            for i, item in enumerate(objects)
            if primitive_count(item.shape)
        }
        meshes = {i: shape for i, shape in shapes.items() if isinstance(shape, Mesh)}
        rounds = {i: shape for i, shape in shapes.items() if i not in meshes}
        ranges, start = {}, 0
        for i, shape in (meshes | rounds).items():
            ranges[i] = range(start, start := start + primitive_count(shape))

        textured = [_is_textured(item) for item in objects]
        metal = any(isinstance(item.material, Conductor) for item in objects)
        surfaces = tabulate(meshes, rounds, len(objects), dtype, uvs=any(textured), tangents=metal)
        flags = [item.edges for item in objects], textured, [_is_grained(o) for o in objects]
        return World(
            View.of(camera),
            surfaces,
            Materials.of(objects, dtype),
            Lights.of(scene, surfaces, ranges),
            Search.of([*meshes.values()], [*rounds.values()], surfaces, backend),
            Traits(*(jnp.array([*flag, False]) for flag in flags)),
        )

    @property
    def dtype(self) -> Any:
        return self.surfaces.frames.dtype

    def bounds(self) -> tuple[Vec3, Vec3]:
        """The lower and upper corner of a box around all primitives."""
        lower, upper = lax.stop_gradient(self.surfaces).boxes()
        return Vec3.of(lower.min(axis=0)), Vec3.of(upper.max(axis=0))


def _is_textured(item: Object) -> bool:
    values = (*vars(item.material).values(), item.emission)
    return any(isinstance(value, Texture) for value in values)


def _is_grained(item: Object) -> Any:
    if not isinstance(item.material, Conductor):
        return False
    u, v = item.material.alpha_u, item.material.alpha_v
    return isinstance(u, Texture) or isinstance(v, Texture) or jnp.any(u != v)
