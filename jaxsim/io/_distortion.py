"""Lens distortion by OpenCV's model: where a calibration file gives it, and undoing it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsim._files.errors import ContentError

#: In OpenCV's order: radial, tangential, the radial denominator, and the thin prism's.
_NAMES = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "s1", "s2", "s3", "s4")
#: Keys and models, in lower case and without punctuation.
_LIST = re.compile(
    "(lens|cam|camera)?(dist(ortions?)?)?(coeff?s?|coefficients)?|dist(ortion)?param(eter)?s|d|kc"
)
_MODEL = re.compile("(lens|cam|camera|dist|distortion|projection)?(model|type)(name)?")
_OPENCV = re.compile(
    "(distortion)?(|none|plumbbob|rationalpolynomial|rational|brown|brownconrady|radtan|"
    "radialtangential|opencv|fullopencv|(simple)?(pinhole|radial)|perspective)"
)
_NO_PINHOLE = re.compile("fisheye|equi|kannala|theta|omni|spher|^(fov|eucm|ucm|mei|ds)$")
_STEPS = 30


@dataclass(frozen=True)
class Distortion:
    """It acts on x + iy, the place in the plane z = 1 in front of the camera."""

    coefficients: tuple[float, ...]

    def apply(self, place: np.ndarray) -> np.ndarray:
        k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4 = self.coefficients
        x, y, r2 = place.real, place.imag, place.real**2 + place.imag**2
        radial = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        dx = 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
        dy = p1 * (r2 + 2 * y * y) + 2 * p2 * x * y + r2 * (s3 + s4 * r2)
        return place * radial + dx + 1j * dy

    def undo(self, seen: np.ndarray) -> np.ndarray:
        """The places that appear at `seen`, by Newton's method. NaN where the model has none."""
        place, nudge = seen, 1e-7
        with np.errstate(all="ignore"):
            for _ in range(_STEPS):
                here = self.apply(place)
                along, down = ((self.apply(place + h) - here) / nudge for h in (nudge, nudge * 1j))
                miss, area = seen - here, (along.conj() * down).imag
                if not (np.abs(miss) > 1e-12).any():
                    break
                place = place + ((miss.conj() * down).imag + 1j * (along.conj() * miss).imag) / area
            # Far out, a polynomial folds back over the picture.
            sound = (np.abs(miss) < 1e-9) & (area > 0) & ((place.conj() * seen).real >= 0)
        return np.where(sound, place, np.nan)


def to_plane(matrix: np.ndarray, width: int, height: int) -> np.ndarray:
    """x + iy in the plane z = 1 for the centre of each pixel of a pinhole camera."""
    (fx, skew, cx), (_, fy, cy), _ = matrix
    y = (np.arange(height)[:, None] - cy) / fy
    return (np.arange(width) - cx - skew * y) / fx + 1j * y


def to_pixels(matrix: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The row and the column of each place, on a leading axis."""
    (fx, skew, cx), (_, fy, cy), _ = matrix
    return np.stack([fy * place.imag + cy, fx * place.real + skew * place.imag + cx])


def find_distortion(fields: dict[str, Any]) -> Distortion | None:
    """What a calibration says of its lens, or None for a pinhole."""
    entries = list(_entries(fields))
    models = {key: str(x) for key, x in entries if _MODEL.fullmatch(_plain(key)) and x is not None}
    models |= {key: "fisheye" for key, x in entries if "fisheye" in _plain(key) and x is True}
    found = {*filter(any, _candidates(entries))}
    for key, model in models.items():
        if _NO_PINHOLE.search(_plain(model)) or (found and not _OPENCV.fullmatch(_plain(model))):
            raise ContentError(
                f"its {key} is {model!r}, but the only lens model that is known is OpenCV's "
                "standard one, also called plumb_bob. Undistort the images, and remove the model "
                "and its coefficients."
            )
    if len(found) > 1:
        raise ContentError("it gives several different lens distortions. Keep this camera's.")
    return Distortion(found.pop()) if found else None


def _plain(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _entries(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key and value at any depth. ROS and OpenCV wrap a matrix's numbers as `data`."""
    for key, value in fields.items():
        if isinstance(value, dict) and "data" not in value:
            yield from _entries(value)
            if re.search("distort|coeff", _plain(key)):
                # Whatever else it holds is a coefficient, known or not.
                known = (*_NAMES, "rows", "cols")
                rest = {name: x for name, x in value.items() if _plain(name) not in known}
                yield from (
                    (f"distortion.{name}", x)
                    for name, x in rest.items()
                    if not any(p.fullmatch(_plain(name)) for p in (_LIST, _MODEL))
                )
        else:
            yield key, value["data"] if isinstance(value, dict) else value


def _candidates(entries: list[tuple[str, Any]]) -> Iterator[tuple[float, ...]]:
    """All twelve coefficients, from each list of them and from those with keys of their own."""
    named: dict[str, float] = {}
    for key, value in entries:
        name = _plain(key)
        if value is None or isinstance(value, bool) or _MODEL.fullmatch(name):
            continue
        if name in _NAMES and np.ndim(value) == 0:
            if named.setdefault(name, float(value)) != float(value):
                raise ContentError(f"it gives {key} twice. Keep this camera's.")
        elif name in ("radialdistortion", "tangentialdistortion"):
            names = ("k1", "k2", "k3") if name[0] == "r" else ("p1", "p2")
            named |= zip(names[: np.size(value)], np.ravel(value).astype(float), strict=True)
        elif name and _LIST.fullmatch(name):
            yield _padded(key, value)
        elif "distort" in name and not isinstance(value, str) and np.any(value):
            raise ContentError(f"{key!r} is not understood. Give 'distortion' in OpenCV's order.")
    if named.get("k4") and not named.keys() >= {"k5", "k6"}:
        raise ContentError("k4 without k5 and k6 is a fisheye's model, which is not known.")
    yield _padded("k1", [named.get(name, 0.0) for name in _NAMES])


def _padded(key: str, value: Any) -> tuple[float, ...]:
    numbers = np.ravel(np.array(value, float))
    listed = np.ndim(value) and len(numbers) in (1, 2, 4, 5, 8, 12, 14)
    if numbers.any() and not (listed and np.isfinite(numbers).all() and not numbers[12:].any()):
        raise ContentError(
            f"{key!r} must list 4, 5, 8 or 12 coefficients of distortion in OpenCV's order, k1, "
            f"k2, p1, p2, k3 and so on, with no tilt. It is {value!r}."
        )
    return tuple(np.pad(numbers, (0, 12))[:12].tolist())
