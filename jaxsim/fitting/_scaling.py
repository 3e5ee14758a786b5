"""Changing a fabric's stretch or bending without changing the character of its weave."""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxsim import cloth

_FOLLOWERS = {"stretch": ("warp", "weft", "shear"), "bending": ("warp_bending", "weft_bending")}
ALONG_GRAIN = (*_FOLLOWERS["stretch"], *_FOLLOWERS["bending"])


def followers(fabric: cloth.Fabric, leader: str) -> list[str]:
    """The values along the grain that keep their ratio to `leader`.

    A shear that is given with no warp or weft, as a preset's is, is a value of its own.
    """
    given = [name for name in _FOLLOWERS.get(leader, ()) if getattr(fabric, name) is not None]
    return [] if given == ["shear"] else given


def rescaled(fabric: cloth.Fabric, **values: Any) -> cloth.Fabric:
    """`dataclasses.replace`, after which a weave has the same character as before.

    Its `warp`, `weft` and `shear` keep their ratio to `stretch`, and its two bendings theirs to
    `bending`, unless they are given too. A `shear` with no `warp` or `weft` stays as it is.
    """
    others = {
        name: value * (np.asarray(getattr(fabric, name)) / getattr(fabric, leader))
        for leader, value in values.items()
        for name in followers(fabric, leader)
    }
    return replace(fabric, **others | values)
