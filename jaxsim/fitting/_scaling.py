"""Changing a fabric's stretch or bending without changing the character of its weave."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxsim import cloth
from jaxsim.cloth._materials import BENDINGS, MODULI

_FOLLOWERS = {"stretch": MODULI, "bending": BENDINGS}


def rescaled(fabric: cloth.Fabric, **values: Any) -> cloth.Fabric:
    """`replace`, after which the other values along the grain keep their ratio to their leader."""
    followers = {
        name: values[leader] * (np.asarray(given) / float(getattr(fabric, leader)))
        for leader, names in _FOLLOWERS.items()
        for name in names
        if leader in values and (given := getattr(fabric, name)) is not None
    }
    return replace(fabric, **followers | values)


def multiplied(fabric: cloth.Fabric, **factors: Any) -> cloth.Fabric:
    """The named values times their factors, and with them those along the grain. It traces."""
    products = {
        name: jnp.asarray(given) * factor
        for leader, factor in factors.items()
        for name in (leader, *_FOLLOWERS.get(leader, ()))
        if (given := getattr(fabric, name)) is not None
    }
    return replace(fabric, **products)
