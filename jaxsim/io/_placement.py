"""From a file's coordinates to the world's: metres, with y up."""

import math
from dataclasses import dataclass

import numpy as np

from jaxsim import _checks
from jaxsim._axes import UPRIGHT
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError

#: Rounding to float32 may move a point by this many metres, or this much of its object's size.
_ROUNDING, _RELATIVE_ROUNDING = 1e-4, 1e-5


@dataclass(frozen=True)
class Placement:
    """A change of unit, and then a rigid motion, all in float64."""

    scale: float
    rotation: np.ndarray
    offset: np.ndarray

    @staticmethod
    def of(scale: float, up: str, to_world: Numbers | None) -> "Placement":
        _checks.floats("scale", scale, (), sign="positive")
        axis = up.lower().removeprefix("+") if isinstance(up, str) else None
        if axis not in UPRIGHT:
            raise ValueError(f"up must be one of {', '.join(UPRIGHT)}, but it is {up!r}.")
        pose = np.eye(4) if to_world is None else _rigid(to_world)
        moved = np.array(UPRIGHT[axis]) @ pose[:3]
        return Placement(float(scale), moved[:, :3], moved[:, 3])

    def positions(self, points: np.ndarray, unit: float | None) -> np.ndarray:
        """Place points. `unit` is in metres, or None if their file states none."""
        if (
            unit is not None
            and self.scale != 1
            and not math.isclose(unit, self.scale, rel_tol=1e-6)
        ):
            raise ContentError(
                f"its unit is {unit:g} m, but scale is {self.scale:g}. Leave scale out, and if "
                "that unit is wrong, correct the header or, for a depth image, pass depth_unit."
            )
        return self.turned(points * (unit or self.scale)) + self.offset

    def turned(self, vectors: np.ndarray) -> np.ndarray:
        return vectors @ self.rotation.T


def rounding_error(points: np.ndarray) -> float:
    """How far float32 would move a point, in metres, or 0 if that is too little to matter."""
    lost = float(np.abs(points.astype(np.float32) - points).max(initial=0))
    matters = lost > _ROUNDING and lost > _RELATIVE_ROUNDING * np.ptp(points, axis=0).max()
    return lost if matters else 0.0


def is_rigid(pose: np.ndarray) -> bool:
    """Whether a 4×4 matrix is a rotation and a translation, to the digits that people type."""
    turn = pose[:3, :3]
    is_rotation = np.allclose(turn @ turn.T, np.eye(3), atol=5e-3) and np.linalg.det(turn) > 0
    return bool(is_rotation and np.allclose(pose[3], (0, 0, 0, 1), atol=1e-6))


def _rigid(to_world: Numbers) -> np.ndarray:
    _checks.floats("to_world", to_world, (4, 4))
    pose = np.asarray(to_world, np.float64)
    if not is_rigid(pose):
        raise ValueError(
            "to_world must be a rotation and a translation, with a last row of (0, 0, 0, 1), but "
            f"it is {pose.round(4).tolist()}. Is it transposed or mirrored? Units go in scale."
        )
    return pose
