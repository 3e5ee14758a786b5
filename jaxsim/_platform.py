"""How much work to do at a time."""

import jax


def sized(*, cpu: int, accelerator: int) -> int:
    """The size for JAX's default backend. Either is right anywhere, up to rounding.

    Choosing by the platform that is lowered for would trace and differentiate the work twice.
    """
    return cpu if _on_cpu() else accelerator


def _on_cpu() -> bool:
    return jax.default_backend() == "cpu"
