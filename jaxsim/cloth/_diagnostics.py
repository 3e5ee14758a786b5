"""The report that comes with each result."""

from dataclasses import KW_ONLY, dataclass

import jax
from jaxtyping import Array, Bool, Float, Int


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diagnostics:
    """How a frame, or `settle`, went. From `rollout`, each field has one entry per frame.

    Attributes:
        finite: Whether every position and velocity is finite.
        residual: An estimate of the relative stiffness error at the frame's end: at 0.1 the
            cloth is about 10% softer than its material. It has no derivative. The global
            solver reports its share of added inertia, if that is more. From `settle`,
            it is the share of the load that is left unbalanced.
        contacts_needed: The `max_contacts` that self-collision needed, or 0 without it.
        overflow: Whether that was more than the model has, so that some pairs were ignored.
        inside: How many free vertices were inside a collider at the frame's start.
        pin_forces: The cloth's pull on each pin, in N, as a mean over the frame. It and the next
            two are None unless `report_forces` is set, or they come from `settle`.
        grasp_forces: Its pull on each gripper.
        grasp_torques: Its torque on each gripper, about the gripper's position, in N·m.
        converged: From `settle` alone: whether it found a stable rest.
        steps: From `settle` alone: how many steps it took.
    """

    finite: Bool[Array, "*frames"]
    residual: Float[Array, "*frames"]
    contacts_needed: Int[Array, "*frames"] = 0  # type: ignore[assignment]
    _: KW_ONLY
    overflow: Bool[Array, "*frames"] = False  # type: ignore[assignment]
    inside: Int[Array, "*frames"] = 0  # type: ignore[assignment]
    pin_forces: Float[Array, "*frames pins 3"] | None = None
    grasp_forces: Float[Array, "*frames grippers 3"] | None = None
    grasp_torques: Float[Array, "*frames grippers 3"] | None = None
    converged: Bool[Array, ""] | None = None
    steps: Int[Array, ""] | None = None
