"""Colliders during one frame: how far each vertex is from them, and how their surfaces move.

Over a frame a collider turns at a steady rate about a fixed axis, and the rest of its form
changes linearly. `progress` runs from 0 to 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim.cloth import _rotations
from jaxsim.cloth._colliders import (
    BoxCollider,
    CapsuleCollider,
    Form,
    PlaneCollider,
    SdfCollider,
    Solid,
    SphereCollider,
)
from jaxsim.cloth._vectors import Vec, inverse_root, vec
from jaxsim.geometry import _distance
from jaxsim.geometry._vectors import V3, choose, greater, lesser
from jaxsim.interpolate import grid_sample

# In m²: a vector shorter than this has no direction that float32 could differentiate.
_POINT = 1e-18
# In m: the distance that stands for "no face is within reach".
FAR = 1e3
# A mesh is searched as far as a vertex would go at twice its speed and this much more, in m/s.
_SPURT = 2.0
# Soft contact is negligible beyond this many times the softness.
_CUSHION = 12.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Obstacle:
    """A solid at the frame's start, and its change over the frame, which is None at rest."""

    solid: Solid
    change: Form | None  # for "rotation", the turn that follows the starting one
    basis: Array | None
    skin: _distance.Skin | None


class Touch(NamedTuple):
    """An obstacle as each vertex sees it."""

    distance: Array  # negative inside
    normal: Vec
    travel: Vec | None  # of the surface, in a whole frame at its present velocity


def connect(solid: Solid) -> _distance.Connectivity | None:
    """The part of a mesh's preparation that serves every frame."""
    return None if solid.faces is None else _distance.connect(solid.form["vertices"], solid.faces)


def obstacle(
    solid: Solid, connectivity: _distance.Connectivity | None, start: Form, end: Form | None
) -> Obstacle:
    """`solid` on its way from one form to another."""
    change = None
    if end is not None:
        change = {key: end[key] - start[key] for key in start}
        change["rotation"] = (
            _rotations.aligning(start["normal"], end["normal"])
            if solid.kind is PlaneCollider
            else _rotations.between(start["rotation"], end["rotation"])
        )
    basis = _rotations.matrix(start["rotation"]) if "rotation" in start else None
    skin = None
    if connectivity is not None:
        travel = None if change is None else change["vertices"]
        skin = _distance.skin(connectivity, start["vertices"], travel)
    return Obstacle(replace(solid, form=start), change, basis, skin)


def find_faces(
    body: Obstacle,
    softness: Array | None,
    anchor: Array,
    velocities: Array,
    progress: Array,
    span: Array,
    frame_dt: Array,
) -> Array | None:
    """For a mesh, the face nearest to each vertex that may touch it within `span` seconds."""
    if body.skin is None:
        return None
    arm, basis = _placement(body, anchor, jnp.zeros_like(anchor), progress)
    speed = jnp.linalg.norm(velocities, axis=0)
    if body.change is not None:
        rigid = _rigid_travel(body, arm, 0.0)
        speed += (jnp.sqrt(rigid.dot(rigid)) + 2 * abs(body.change["vertices"]).max()) / frame_dt
    reach = 2 * body.solid.thickness + (2 * speed + _SPURT) * span
    if softness is not None:
        reach += _CUSHION * softness
    return _distance.nearest_faces(body.skin, V3(*_apply(basis.T, arm)), progress, reach)


def follow_faces(
    body: Obstacle, faces: Array | None, anchor: Array, offsets: Array, progress: Array
) -> Array | None:
    """`find_faces`, kept up to date from one substep to the next."""
    if body.skin is None or faces is None:
        return None
    arm, basis = _placement(body, anchor, offsets, progress)
    return _distance.follow_faces(
        body.skin, V3(*materialize(_apply(basis.T, arm))), progress, faces
    )


def touch(
    body: Obstacle,
    faces: Array | None,
    anchor: Array,
    offsets: Array,
    progress: Array,
    share: float,
) -> Touch:
    """`body` from the vertices at `anchor + offsets`. A substep is `share` of the frame."""
    if body.solid.kind is PlaneCollider:
        return _plane(body, anchor, offsets, progress, share)
    arm, basis = _placement(body, anchor, offsets, progress)
    local = materialize(_apply(basis.T, arm))
    if body.skin is None or faces is None:
        distance, normal, growth = _SHAPES[body.solid.kind](body, local, progress)
    else:
        distance, normal, growth = _mesh(body.skin, faces, local, progress)
    distance, normal, growth = materialize((distance, normal, growth))
    travel = None if growth is None else _rigid_travel(body, arm, share) + _apply(basis, growth)
    return materialize(Touch(distance, _apply(basis, normal), travel))


def _origin(form: Form) -> Array:
    return next(form[key] for key in ("point", "center", "position") if key in form)


def _now(body: Obstacle, key: str, progress: Array) -> Array:
    start = body.solid.form[key]
    return start if body.change is None else start + progress * body.change[key]


def _apply(matrix: Array, vectors: Vec) -> Vec:
    return Vec(*(vec(row).dot(vectors) for row in jnp.unstack(matrix)))


def _placement(body: Obstacle, anchor: Array, offsets: Array, progress: Array) -> tuple[Vec, Array]:
    """The vertices relative to the body's origin, and the matrix of its rotation."""
    assert body.basis is not None
    basis, moved = body.basis, vec(offsets)
    if body.change is not None:
        turn = _rotations.matrix(progress * body.change["rotation"])
        basis = materialize(_rotations.times(turn, basis))
        moved -= vec(progress * _origin(body.change))
    return vec(anchor) - vec(_origin(body.solid.form)) + moved, basis


def _rigid_travel(body: Obstacle, arm: Vec, share: float) -> Vec:
    assert body.change is not None
    spin = vec(body.change["rotation"])
    swing = spin.cross(arm)
    # Along the substep's chord. The tangent would let held cloth spiral outward.
    return vec(_origin(body.change)) + swing + spin.cross(swing) * (share / 2)


def _plane(body: Obstacle, anchor: Array, offsets: Array, progress: Array, share: float) -> Touch:
    normal = vec(body.solid.form["normal"])
    far, near, travel = vec(anchor) - vec(body.solid.form["point"]), vec(offsets), None
    if body.change is not None:
        normal = materialize(_apply(_rotations.matrix(progress * body.change["rotation"]), normal))
        near -= vec(progress * body.change["point"])
        travel = _rigid_travel(body, far + near, share)
    return Touch(far.dot(normal) + near.dot(normal), normal, travel)


def _length_and_direction(vectors: Vec, otherwise: Vec) -> tuple[Array, Vec]:
    square = vectors.dot(vectors)
    over = inverse_root(greater(square, _POINT))
    return square * over, choose(square > _POINT, vectors * over, otherwise)


def _rounded(body: Obstacle, local: Vec, progress: Array) -> Touch:
    """A sphere, or a capsule."""
    axial = None
    if "length" in body.solid.form:
        half = _now(body, "length", progress) / 2
        foot = lesser(greater(local.y, -half), half)
        local, axial = local._replace(y=local.y - foot), foot / greater(2 * half, _POINT**0.5)
    length, normal = _length_and_direction(local, vec(jnp.eye(3, dtype=local.x.dtype)[0]))
    growth = None
    if body.change is not None:
        growth = normal * body.change["radius"]
        if axial is not None:
            growth = growth._replace(y=growth.y + axial * body.change["length"])
    return Touch(length - _now(body, "radius", progress), normal, growth)


def _box(body: Obstacle, local: Vec, progress: Array) -> Touch:
    half = vec(_now(body, "size", progress) / 2)
    x, y, z = excess = Vec(*map(jnp.abs, local)) - half
    deepest = greater(x, greater(y, z))
    first, second = (x >= y) & (x >= z), (y > x) & (y >= z)
    exit_face = Vec(*(axis.astype(x.dtype) for axis in (first, second, ~(first | second))))
    length, normal = _length_and_direction(Vec(*(greater(e, 0) for e in excess)), exit_face)
    normal = Vec(*(jnp.where(p < 0, -n, n) for p, n in zip(local, normal, strict=True)))
    growth = None
    if body.change is not None:
        axes = zip(local, half, vec(body.change["size"] / 2), strict=True)
        growth = Vec(*(lesser(greater(p / h, -1), 1) * change for p, h, change in axes))
    return Touch(jnp.where(deepest > _POINT**0.5, length, deepest), normal, growth)


def _grid(body: Obstacle, local: Vec, progress: Array) -> Touch:
    lower, upper = (_now(body, key, progress)[:, None] for key in ("lower", "upper"))
    grids = [form["values"] for form in (body.solid.form, body.change) if form is not None]
    cells = jnp.asarray(np.array(grids[0].shape) - 1, lower.dtype)[:, None]
    place = (jnp.stack(local) - lower) / (upper - lower)
    within = lesser(greater(place, 0), 1)

    # A difference across one cell is continuous, where the blend's own slope jumps between cells.
    stencil = jnp.asarray(np.vstack([np.zeros(3), np.eye(3), -np.eye(3)]), lower.dtype)
    points = (2 * within - 1).T[None] + (stencil / cells.T)[:, None]
    samples, *changes = (
        grid_sample(grid[None, None], points[None, None, ..., ::-1], "bilinear", "border", True)[
            0, 0, 0
        ]
        for grid in grids
    )
    if changes:
        samples += progress * changes[0]
    slope = vec((samples[1:4] - samples[4:]) * cells / (upper - lower))
    up = vec(jnp.eye(3, dtype=lower.dtype)[1])
    normal = _length_and_direction(slope, up)[1]
    outside = _length_and_direction(vec((place - within) * (upper - lower)), up)[0]
    growth = None
    if body.change is not None:
        low, high = (body.change[key][:, None] for key in ("lower", "upper"))
        growth = vec(low + within * (high - low)) - normal * changes[0][0]
    return Touch(samples[0] + outside, normal, growth)


def _mesh(skin: _distance.Skin, faces: Array, local: Vec, progress: Array) -> Touch:
    distance, normal, travel = _distance.measure(
        skin, V3(*local), progress, lax.max(faces, np.int32(0))
    )
    growth = None if travel is None else Vec(*travel.parts)
    return Touch(jnp.where(faces < 0, FAR, distance), Vec(*normal.parts), growth)


_SHAPES: dict[type, Callable[[Obstacle, Vec, Array], Touch]] = {
    SphereCollider: _rounded,
    CapsuleCollider: _rounded,
    BoxCollider: _box,
    SdfCollider: _grid,
}
