"""How surfaces reflect: each lobe beside its sampler and its density."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3, choose, combine, greater, lesser, rows_at
from jaxsim.render._sampling import Pair, at_height, basis, circle, fraction
from jaxsim.render._scene import Conductor, Diffuse, Object, Plastic
from jaxsim.render._surfaces import Spot
from jaxsim.render._textures import Atlas

_KINDS = (Diffuse, Conductor, Plastic)
_LEAST_ALPHA = 1e-3
_LEAST_COSINE = 1e-4
#: Light's cosine to a shading normal counts for at most this many times its cosine to the face.
#: So it fades out at the face's horizon, where a jump would need an edge term of its own.
_HORIZON = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Materials:
    """The material of each object, and a last black one for a miss.

    Attributes:
        colour: The albedo or reflectance.
        gloss: α along u, α along v and the index of refraction, as far as any object has them.
        flags: Twice the place of its class in `kinds`, and one more if it is two-sided.
        kinds: The classes that occur, so that no lane pays for the formulas of another.
    """

    colour: Atlas
    gloss: tuple[Atlas, ...]
    flags: Array
    kinds: tuple[type, ...] = field(metadata={"static": True})

    @staticmethod
    def of(objects: Sequence[Object], dtype: Any) -> "Materials":
        classes = [type(item.material) for item in objects]
        kinds = tuple(kind for kind in _KINDS if kind in classes) or (Diffuse,)
        one = jnp.ones(1, dtype)

        def values(material: Any) -> tuple[Any, ...]:
            if isinstance(material, Conductor):
                return material.reflectance, material.alpha_u, material.alpha_v, one
            if isinstance(material, Plastic):
                return material.albedo, material.alpha, material.alpha, material.ior
            return material.albedo, one, one, one

        rows = [values(m) for m in (*(o.material for o in objects), Diffuse(jnp.zeros(3, dtype)))]
        used = 4 if Plastic in kinds else 3 if Conductor in kinds else 1
        colour, *gloss = (Atlas.of([row[k] for row in rows]) for k in range(used))
        flags = [2 * kinds.index(type(item.material)) + item.two_sided for item in objects]
        return Materials(colour, tuple(gloss), jnp.array([*flags, 0], jnp.int32), kinds)

    def faces(self, spot: Spot, towards: Vec3) -> Array:
        """Whether the side of `spot` that `towards` leaves from reflects and emits."""
        return (spot.normal.dot(towards) > 0) | (rows_at(self.flags, spot.owner) & 1 == 1)

    def at(self, spot: Spot, towards: Vec3) -> "Bsdf":
        """The reflection on the side of `spot` that `towards` leaves from."""
        normal = shading = facing(spot.normal, towards)
        if spot.shading_normal is not None:
            shading = facing(spot.shading_normal, normal)
        normal, shading = materialize((normal, shading))
        frame = basis(shading)
        if spot.tangent is not None:
            along = spot.tangent.unit(otherwise=frame[0])
            along = materialize(along - shading * shading.dot(along))
            along = materialize(choose(along.size() < 1e-4, frame[0], along)).unit()
            frame = along, shading.cross(along), shading
        gloss = [atlas.at(spot.owner, spot.uv)[0] for atlas in self.gloss]
        floors = _LEAST_ALPHA, _LEAST_ALPHA, 1
        return Bsdf(
            self.kinds,
            rows_at(self.flags, spot.owner) >> 1,
            normal,
            materialize(frame) if gloss else frame,
            Vec3(*self.colour.at(spot.owner, spot.uv)),
            [jnp.where(x < least, least, x) for x, least in zip(gloss, floors, strict=False)],
        )


def facing(normal: Vec3, towards: Vec3) -> Vec3:
    return choose(normal.dot(towards) < 0, -normal, normal)


class Bsdf(NamedTuple):
    """One side of a surface. Directions are unit vectors in the world, which point away from it."""

    kinds: tuple[type, ...]
    kind: Array
    normal: Vec3
    frame: tuple[Vec3, Vec3, Vec3]
    colour: Vec3
    gloss: Sequence[Array]

    def evaluate(self, view: Vec3, light: Vec3) -> Vec3:
        """The BSDF, times the cosine of `light`."""
        cosine = lesser(self.frame[2].dot(light), _HORIZON * self.normal.dot(light))
        cosine = greater(cosine, 0)
        if not self.gloss:
            return self.colour * materialize(cosine * (1 / math.pi))
        i, o = self._local(view), self._local(light)
        glossy = self._facets(i + o) * self._exposure(i) * self._exposure(o)

        def plastic() -> Pair:
            ior = self.gloss[2]
            # Kulla and Conty's fit to the mean of F keeps the base from losing that share twice.
            passing = 1 - (ior - 1) / (4.08567 + 1.00071 * ior)
            base = (1 - fresnel(i.z, ior)) * (1 - fresnel(o.z, ior)) / (math.pi * passing)
            return base, glossy * fresnel(jnp.sqrt((i + o).dot(i + o)) / 2, ior)

        tinted, white = self._by_kind(lambda: (1 / math.pi, 0), lambda: (glossy, 0), plastic)
        tinted, white = materialize((tinted * cosine, white * cosine))
        return self.colour * tinted + Vec3(white, white, white)

    def sample(self, view: Vec3, bits: Pair) -> Vec3:
        """A direction for the light, with no derivative. It may be below the surface."""
        bsdf, view = self._detached(), lax.stop_gradient(view)
        u, v = (fraction(word, view.x.dtype) for word in bits)
        around = circle(v)
        if not self.gloss:
            return materialize(combine(bsdf.frame, cosine_weighted(u, around)))
        i = bsdf._local(view)
        share = bsdf._glossy_share(i)
        glossy = u < share
        u = jnp.where(glossy, u, u - share) / jnp.where(glossy, share, 1 - share)
        local = choose(glossy, bsdf._reflect(i, u, around), cosine_weighted(u, around))
        return materialize(combine(bsdf.frame, materialize(local)))

    def density(self, view: Vec3, light: Vec3) -> Array:
        """Of `sample`, per solid angle above the surface, with no derivative."""
        bsdf, (view, light) = self._detached(), lax.stop_gradient((view, light))
        matte = greater(bsdf.frame[2].dot(light), 0) * (1 / math.pi)
        if not self.gloss:
            return matte
        i, o = bsdf._local(view), bsdf._local(light)
        glossy = bsdf._facets(i + o) * bsdf._exposure(i) / 2
        return materialize(matte + bsdf._glossy_share(i) * (glossy - matte))

    @property
    def _alphas(self) -> Vec3:
        return Vec3(self.gloss[0], self.gloss[1], 1)

    def _detached(self) -> "Bsdf":
        arrays: Any = self[1:]
        return Bsdf(self.kinds, *lax.stop_gradient(arrays))

    def _local(self, direction: Vec3) -> Vec3:
        """A direction in the frame. One below the shading horizon counts as on it."""
        x, y, z = (axis.dot(direction) for axis in self.frame)
        local = materialize(Vec3(x, y, greater(z, _LEAST_COSINE)))
        return materialize(local * lax.rsqrt(local.dot(local)))

    def _facets(self, half: Vec3) -> Array:
        """GGX's density D of facet normals, for a vector of any length."""
        au, av = self.gloss[:2]
        stretched = Vec3(half.x / au, half.y / av, half.z)
        return (half.dot(half) / stretched.dot(stretched)) ** 2 / (math.pi * au * av)

    def _exposure(self, w: Vec3) -> Array:
        """Smith's G₁ over twice the cosine, which stays finite at the horizon."""
        squeezed = w.times(self._alphas)
        return 1 / (w.z + jnp.sqrt(squeezed.dot(squeezed)))

    def _reflect(self, i: Vec3, u: Array, around: Pair) -> Vec3:
        """`i` mirrored in a facet that it sees, by the caps of Dupuy and Benyoub (2023)."""
        alphas = self._alphas
        seen = materialize(i.times(alphas).unit())
        half = (seen + at_height((1 - u) * (1 + seen.z) - seen.z, around)).times(alphas)
        half = materialize(materialize(half).unit(otherwise=Vec3(0, 0, 1)))
        return half * (2 * half.dot(i)) - i

    def _glossy_share(self, i: Vec3) -> Array:
        def plastic() -> Array:
            coat = fresnel(i.z, self.gloss[2])
            return jnp.clip(coat / (coat + (1 - coat) * self.colour.size() + 1e-6), 0.15, 0.85)

        return self._by_kind(lambda: jnp.zeros_like(i.z), lambda: jnp.ones_like(i.z), plastic)

    def _by_kind(self, *formulas: Any) -> Any:
        first, *others = (formulas[_KINDS.index(kind)]() for kind in self.kinds)
        for code, other in enumerate(others, start=1):
            first = choose(self.kind == code, other, first)
        return first


def cosine_weighted(u: Array, around: Pair) -> Vec3:
    """A direction with the density z / π."""
    radius = jnp.sqrt(u)
    return Vec3(radius * around[0], radius * around[1], jnp.sqrt(greater(1 - u, 0)))


def fresnel(cosine: Array, ior: Array) -> Array:
    """The share of unpolarised light that a dielectric reflects, for a positive cosine."""
    inner = jnp.sqrt((ior - 1) * (ior + 1) + cosine * cosine)
    across = (cosine - inner) / (cosine + inner)
    along = (ior * ior * cosine - inner) / (ior * ior * cosine + inner)
    return (across * across + along * along) / 2
