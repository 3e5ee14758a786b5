"""The report that comes with each result."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsim import _checks

#: At this residual, cloth stretches twice as far as its material would.
FAR_SOFTER = 0.5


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
        forced: How many pairs pins or grippers drove through each other in one substep, at most.
        collider_forces: What the cloth and the bodies put on each collider, in N, as a mean over
            the frame. It and the next are None unless `report_forces` is set.
        collider_torques: About each collider's centre, position or point, in N·m.
        pin_forces: The cloth's pull on each pin, in N, as a mean over the frame. It and the next
            two are None unless `report_forces` is set, or they come from `settle`.
        grasp_forces: Its pull on each gripper.
        grasp_torques: Its torque on each gripper, about the gripper's position, in N·m.
        converged: From `settle` alone: whether it found a stable rest.
        steps: From `settle` alone: how many steps it took.
        crossings: From `settle` alone: the `count_crossings` of its result, with self-collision.
    """

    finite: Bool[Array, "*#frames"]
    residual: Float[Array, "*#frames"]
    contacts_needed: Int[Array, "*#frames"] = 0  # type: ignore[assignment]
    _: KW_ONLY
    overflow: Bool[Array, "*#frames"] = False  # type: ignore[assignment]
    inside: Int[Array, "*#frames"] = 0  # type: ignore[assignment]
    forced: Int[Array, "*#frames"] = 0  # type: ignore[assignment]
    collider_forces: Float[Array, "*frames colliders 3"] | None = None
    collider_torques: Float[Array, "*frames colliders 3"] | None = None
    pin_forces: Float[Array, "*frames pins 3"] | None = None
    grasp_forces: Float[Array, "*frames grippers 3"] | None = None
    grasp_torques: Float[Array, "*frames grippers 3"] | None = None
    converged: Bool[Array, ""] | None = None
    steps: Int[Array, ""] | None = None
    crossings: Int[Array, ""] | None = None

    @staticmethod
    def of(**facts: Any) -> "Diagnostics":
        """A report of just these fields, to ask for their `problems`. The others are sound."""
        return Diagnostics(**{"finite": True, "residual": 0.0, **facts})

    def problems(self, *, tolerance: float = FAR_SOFTER) -> list[str]:
        """What went wrong in any frame or member of a batch, each with its remedy.

        It runs on the host. An empty list means that nothing did.

        Args:
            tolerance: The largest residual that is no problem. At the default, the cloth is half
                as stiff as its material.
        """
        if _checks.is_traced(self):
            raise TypeError(
                "Diagnostics.problems runs on the host, but these are traced. Return them from "
                "the transformed function, as with has_aux=True, and call it outside."
            )
        report, found = jax.device_get(self), []
        residual = np.fmax.reduce(np.ravel(report.residual), initial=0)
        if inside := np.max(np.atleast_1d(report.inside)[..., 0], initial=0):
            found.append(
                f"The cloth starts inside a collider, at {inside:,} of its vertices. They are "
                "eased out by the nearest side, which may be the wrong one: start it outside."
            )
        elif inside := np.max(report.inside, initial=0):
            found.append(
                f"Up to {inside:,} vertices were inside a collider. Leave the cloth room between "
                "colliders."
            )
        if not np.all(report.finite):
            found.append("The cloth's state is not finite. Check the units of mesh and material.")
        elif crossings := report.crossings is not None and np.max(report.crossings):
            counted = f"{crossings:,} crossings of an edge and a face"
            found.append(
                f"The cloth starts through itself, with {counted}. Self-collision does not undo "
                "them: move the layers apart."
                if report.converged is None
                else f"The cloth came to rest with {counted}. Start with its layers apart, and "
                'not with method="newton", which has no self-collision.'
            )
        elif report.converged is not None and not np.all(report.converged):
            found.append(
                f"settle did not converge in {np.max(np.asarray(report.steps)):,} steps: "
                f"{residual:.2g} of the load is unbalanced. Raise max_steps, or start nearer to "
                "rest. Is it held? Cloth that has too little friction slides off."
            )
        elif residual > tolerance:
            found.append(
                f"The solver's residual is {min(residual, 1):.0%}, so the cloth was that much "
                "softer than its material. Use more substeps; cloth.suggest_substeps says how many."
            )
        if np.any(report.forced):
            found.append(
                "Pins or grippers may have forced the cloth through itself, as count_crossings can "
                "tell. Leave more room around their paths, or hold fewer vertices."
            )
        if np.any(report.overflow):
            needed = int(np.max(report.contacts_needed))
            found.append(
                f"Self-collision needed room for {needed:,} contacts, so the cloth may have passed "
                f"through itself. Try a max_contacts of {2 * needed}."
            )
        return found
