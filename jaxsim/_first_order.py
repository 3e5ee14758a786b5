"""Derivative rules that may not be differentiated again."""

from functools import partial
from typing import Any

import jax


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def first_order_only(tree: Any, refusal: str) -> Any:
    """The identity, for the inputs of such a rule."""
    return tree


@first_order_only.defjvp
def _refuse(refusal: str, primals: Any, tangents: Any) -> Any:
    raise NotImplementedError(refusal)
