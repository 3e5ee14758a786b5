"""The dynamic solvers. One file a solver, behind the interface in `base`."""

from typing import Literal, TypeAlias

from jaxsim import _checks
from jaxsim.cloth._solvers.base import Solver
from jaxsim.cloth._solvers.explicit import Explicit
from jaxsim.cloth._solvers.mass_scaled import MassScaled
from jaxsim.cloth._solvers.xpbd import Xpbd

SolverName: TypeAlias = Literal["xpbd", "explicit", "global", "auto"]

_SOLVERS: dict[str, type[Solver]] = {
    "xpbd": Xpbd,
    "explicit": Explicit,
    "global": MassScaled,
    "auto": Explicit,
}


def named_solver(name: str, *, iterations: int = 1) -> Solver:
    if not isinstance(name, str) or name not in _SOLVERS:
        *others, last = (f'"{each}"' for each in _SOLVERS)
        raise ValueError(f"solver must be {', '.join(others)} or {last}, but it is {name!r}.")
    return _SOLVERS[name](_checks.count("iterations", iterations))
