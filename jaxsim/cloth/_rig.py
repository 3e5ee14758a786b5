"""A skinned body, and its animation."""

from dataclasses import KW_ONLY, dataclass, field, replace

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int

from jaxsim import _checks
from jaxsim.cloth import _rotations
from jaxsim.geometry import Mesh


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Rig:
    """A mesh that follows a tree of joints by linear blend skinning, as in glTF.

    Every float can be differentiated: change one with `dataclasses.replace`, and then `pose`.

    Attributes:
        mesh: As it was bound to the joints.
        joints: For each vertex, the joints that it follows.
        weights: How far it follows each. They add up to 1.
        parents: Each joint's, which comes before it, or −1.
        bind_matrices: From the mesh to each joint's own frame: glTF's inverse bind matrices.
        times: Of the keyframes, in s, increasing. A body that stands still has one.
        translations: In each keyframe, where each joint is in its parent's frame.
        rotations: How it is turned there, as the axis times the angle in radians.
        scales: How it is scaled along its own axes.
        names: Of the joints.
    """

    mesh: Mesh
    _: KW_ONLY
    joints: Int[Array, "n influences"]
    weights: Float[Array, "n influences"]
    parents: tuple[int, ...] = field(metadata={"static": True})
    bind_matrices: Float[Array, "joints 4 4"]
    times: Float[Array, " keys"]
    translations: Float[Array, "keys joints 3"]
    rotations: Float[Array, "keys joints 3"]
    scales: Float[Array, "keys joints 3"]
    names: tuple[str, ...] = field(default=(), metadata={"static": True})

    @property
    def duration(self) -> Float[Array, ""]:
        """The time of the last keyframe."""
        return self.times[-1]

    def pose(self, time: ArrayLike) -> Mesh:
        """The body at a time in s. After its `duration` the animation starts again.

        For `(frames,)` times the mesh has a frame axis, as a `Control`'s collider may.
        """
        if (axes := jnp.ndim(jnp.asarray(time))) > 1:
            raise ValueError(f"time must be one number or a list of them, but it has {axes} axes.")
        times = _checks.floats("time", time, jnp.asarray(time).shape, dtype=self.weights.dtype)
        vertices = (_frames if axes else _vertices)(self._checked(), times)
        mesh = replace(self.mesh, normals=None)
        return replace(mesh, vertices=vertices) if axes else mesh.with_vertices(vertices)

    def _checked(self) -> "Rig":
        count, keys = len(self.parents), len(self.times)
        if any(not -1 <= parent < i for i, parent in enumerate(self.parents)):
            raise ValueError(
                f"Each parent must come before its joint, but they are {self.parents}."
            )
        shapes = dict.fromkeys(("translations", "rotations", "scales"), (keys, count, 3))
        shapes |= {"bind_matrices": (count, 4, 4), "times": (keys,)}  # type: ignore[dict-item]
        shapes["weights"] = (len(self.mesh.vertices), jnp.shape(self.joints)[-1])  # type: ignore[assignment]
        arrays = {
            name: _checks.floats(
                f"rig.{name}", getattr(self, name), shape, dtype=self.weights.dtype
            )
            for name, shape in shapes.items()
        }
        return replace(self, **arrays)  # type: ignore[arg-type]


@jax.jit
def _vertices(rig: Rig, time: Array) -> Array:
    local = _local_matrices(rig, time)
    placed: list[Array] = []
    for own, parent in zip(jnp.unstack(local), rig.parents, strict=True):
        placed.append(own if parent < 0 else _times(placed[parent], own))
    matrices = _times(jnp.stack(placed), rig.bind_matrices)[:, :3]
    blended = jnp.sum(rig.weights[..., None, None] * matrices[rig.joints], axis=1)
    return jnp.sum(blended[..., :3] * rig.mesh.vertices[:, None], axis=2) + blended[..., 3]


_frames = jax.jit(jax.vmap(_vertices, (None, 0)))


def _local_matrices(rig: Rig, time: Array) -> Array:
    times, duration = rig.times, jnp.where(rig.duration > 0, rig.duration, 1)
    again = time > duration
    time = jnp.where(again, time - duration * (jnp.ceil(time / duration) - 1), time)
    after = jnp.minimum(jnp.sum(times <= time, dtype=jnp.int32), len(times) - 1)
    # The time before the first keyframe leads on from the last, but not in the first cycle.
    before = jnp.where(after > 0, after - 1, jnp.where(again, len(times) - 1, 0))
    start = jnp.where(after > 0, times[before], 0)
    span = times[after] - start
    share = (time - start) / jnp.where(span > 0, span, 1)

    def blend(keys: Array) -> Array:
        return keys[before] + share * (keys[after] - keys[before])

    def turned(one: Array, other: Array) -> Array:
        turn = _rotations.matrix(share * _rotations.between(one, other))
        return _rotations.times(turn, _rotations.matrix(one))

    linear = jax.vmap(turned)(rig.rotations[before], rig.rotations[after])
    rows = jnp.concatenate(
        [linear * blend(rig.scales)[:, None], blend(rig.translations)[..., None]], 2
    )
    return jnp.concatenate([rows, jnp.zeros_like(rows[:, :1]).at[..., 3].set(1)], axis=1)


def _times(one: Array, other: Array) -> Array:
    return jnp.matmul(one, other, precision="highest")
