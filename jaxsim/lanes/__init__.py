"""Branches, loops, reads and writes in which each lane of an array goes its own way."""

from jaxsim.lanes._branch import cond, switch
from jaxsim.lanes._extrema import reduce_max, reduce_min, scatter_max, scatter_min
from jaxsim.lanes._indexing import gather, scatter, scatter_add
from jaxsim.lanes._loop import Loop, while_loop

__all__ = [
    "Loop",
    "cond",
    "gather",
    "reduce_max",
    "reduce_min",
    "scatter",
    "scatter_add",
    "scatter_max",
    "scatter_min",
    "switch",
    "while_loop",
]
