"""A depth camera's calibration, from an argument or from Open3D's or RealSense's JSON."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path
from jaxsim._files.json import read_object
from jaxsim.io._distortion import Distortion, find_distortion


@dataclass(frozen=True, eq=False)
class Intrinsics:
    """OpenCV's matrix and, where known, the image's (width, height) and the metres in a level."""

    matrix: np.ndarray
    size: tuple[int, int] | None = None
    depth_unit: float | None = None
    distortion: Distortion | None = None


def as_intrinsics(given: Numbers | FilePath) -> Intrinsics:
    if isinstance(given, str | os.PathLike):
        with errors_with_path(given):
            return _from_json(given)
    return Intrinsics(matrix_of(given))


def matrix_of(given: Any) -> np.ndarray:
    shape = np.shape(np.asarray(given, object))
    if shape not in ((4,), (3, 3)):
        raise ValueError(f"intrinsics must be (fx, fy, cx, cy) or 3×3, but its shape is {shape}.")
    _checks.floats("intrinsics", given, shape)
    k = np.asarray(given, np.float64)
    if shape == (4,):
        k = np.array([[k[0], 0, k[2]], [0, k[1], k[3]], [0, 0, 1]])
    if min(k[0, 0], k[1, 1]) <= 0 or k[1, 0] or k[2].tolist() != [0, 0, 1]:
        raise ValueError(
            "intrinsics must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]] with positive fx and fy, "
            f"but it is {k.tolist()}. Is it transposed?"
        )
    return k


def _from_json(path: FilePath) -> Intrinsics:
    fields = read_object(path)
    try:
        matrix = matrix_of(pinhole(fields))
        size = (int(fields["width"]), int(fields["height"])) if "width" in fields else None
        unit = _depth_unit(fields)
        distortion = find_distortion(fields)
    except ContentError:
        raise
    except KeyError as error:
        raise ContentError(
            f"it has no {error}. It needs Open3D's 'intrinsic_matrix', or RealSense's 'fx', 'fy', "
            "'ppx' and 'ppy', and either both 'width' and 'height' or neither."
        ) from None
    except (TypeError, ValueError, OverflowError) as error:
        raise ContentError(f"a value is wrong: {error}") from None
    return Intrinsics(matrix, size, unit, distortion)


def pinhole(fields: dict[str, Any]) -> np.ndarray:
    if "intrinsic_matrix" in fields:
        matrix = np.array(fields["intrinsic_matrix"], float).reshape(3, 3)
        # Open3D lists it by columns, and other programs by rows.
        return matrix.T if matrix[2, :2].any() else matrix
    keys = ("fx", "fy", "cx", "cy") if "cx" in fields else ("fx", "fy", "ppx", "ppy")
    return np.array([fields[key] for key in keys], float)


def _depth_unit(fields: dict[str, Any]) -> float | None:
    if "depth_scale" not in fields:
        return None
    scale = float(fields["depth_scale"])
    _checks.floats("depth_scale", scale, (), sign="positive")
    # Open3D means levels per metre, and RealSense metres per level.
    return min(scale, 1 / scale)
