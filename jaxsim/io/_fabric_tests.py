"""A fabric's strip tests, from the U3M physics format."""

import os
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsim._files.errors import ContentError, FilePath, errors_with_path, warn
from jaxsim._files.json import parsed
from jaxsim._files.limits import read_bytes

MAX_BYTES = 16 * 2**20
_DIRECTIONS = {"L": "warp", "W": "weft", "B": "bias"}
_TESTS = ("S1", "S2", "D1", "D2", "U1")
_CENTIMETRE, _GRAM, _GRAM_FORCE = 1e-2, 1e-3, 9.80665e-3


@dataclass(frozen=True)
class Curve:
    """The pull on a strip's clamps, in N, at each distance between them, in m."""

    distances: np.ndarray
    forces: np.ndarray


@dataclass(frozen=True, kw_only=True)
class StripTest:
    """One strip between two clamps, moved back and forth several times.

    Attributes:
        length: The distance at which it is just taut, in m.
        width: In m.
        loading: Each move away from the start: a pull, or the closing of a loop.
        relaxing: Each move back.
        offset: What the sensor read while a stretch test's strip was slack, in N. It has been
            taken off the forces. A loop test has no such reading, and so 0.
    """

    length: float
    width: float
    loading: tuple[Curve, ...]
    relaxing: tuple[Curve, ...]
    offset: float = 0.0


@dataclass(frozen=True)
class FabricTests:
    """What was measured of one fabric.

    Attributes:
        density: In kg/m².
        strips: By direction and test, as in `strips["warp", "S2"]`. The directions are "warp",
            "weft" and "bias". "S1" and "S2" stretch about 2 and 8 cm of the strip; "U1" and "D1"
            bend 2 cm into a loop, upwards and downwards, and "D2" 8 cm.
    """

    density: float
    strips: Mapping[tuple[str, str], StripTest]


def load_fabric_tests(path: FilePath) -> FabricTests:
    """Read a U3M 1.1 physics file, in SI units. Its thickness test and vendor data are not read.

    Raises:
        ValueError: If the file has no measurements, or a fault, which it names.
    """
    with errors_with_path(path):
        if (size := os.stat(path).st_size) > MAX_BYTES:
            raise ContentError(f"it takes {size:,} bytes, but the limit is {MAX_BYTES >> 20} MiB.")
        raw = _raw_data(_parse(read_bytes(path)))
        strips = {}
        for letter, direction in _DIRECTIONS.items():
            tests = _object(raw.get(letter), f"raw_data.{letter}")
            for name in _TESTS:
                where = f"raw_data.{letter}.{name}"
                if strip := _strip(_object(tests.get(name), where), where, tests, name[0] == "S"):
                    strips[direction, name] = strip
        if not strips:
            raise ContentError("it has no measurements: no strip test in raw_data has samples.")
        density = _positive(raw.get("M"), "raw_data.M, the mass,") * _GRAM
    for (direction, name), strip in strips.items():
        if name[0] == "S" and not _slack(strip.loading[0], strip.length).size:
            warn(
                f"{os.fspath(path)}: the {direction} strip of {name} starts taut, so the sensor's "
                "offset is unknown, and is left in its forces."
            )
    return FabricTests(density, strips)


def _parse(data: bytes) -> Any:
    if not data.strip():
        raise ContentError("it is empty, so it has no measurements.")
    if data.startswith(b"PK"):
        raise ContentError("it is not valid JSON. A .u3ma archive must be unpacked first.")
    return parsed(data)


def _raw_data(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or "raw_data" not in document:
        raise ContentError(
            "it has no raw_data, and so no measurements. Give a U3M material's physics file, and "
            "not the .u3m file that names it."
        )
    if str(version := document.get("schema", "1.1")).partition(".")[0] != "1":
        raise ContentError(f"its schema is {reprlib.repr(version)}, but only 1.x can be read.")
    if not document["raw_data"]:
        raise ContentError(
            "it has no measurements: its raw_data is empty. Any values under custom are a "
            "vendor's own, in units that the format does not give."
        )
    return _object(document["raw_data"], "raw_data")


def _strip(
    test: dict[str, Any], where: str, direction: dict[str, Any], stretches: bool
) -> StripTest | None:
    tree = test.get("samplesTree") or []
    if not isinstance(tree, list) or not all(isinstance(moves, list) for moves in tree):
        raise ContentError(f"{where}.samplesTree must be a list of lists of numbers.")
    curves = [_curve(moves, f"{where}.samplesTree[{i}]") for i, moves in enumerate(tree)]
    loading, relaxing = ([c for c in curves[first::2] if c.forces.size] for first in (0, 1))
    if not loading:
        return None
    length = _positive(test.get("length"), f"{where}.length") * _CENTIMETRE
    width = _positive(test.get("width", direction.get("width")), f"{where}.width") * _CENTIMETRE
    slack = _slack(loading[0], length)
    offset = float(np.median(slack)) if stretches and slack.size else 0.0
    loading, relaxing = (
        [Curve(c.distances, c.forces - offset) for c in x] for x in (loading, relaxing)
    )
    return StripTest(
        length=length, width=width, loading=tuple(loading), relaxing=tuple(relaxing), offset=offset
    )


def _slack(pull: Curve, length: float) -> np.ndarray:
    return pull.forces[pull.distances < length]


def _curve(moves: list[Any], where: str) -> Curve:
    if len(moves) % 2:
        raise ContentError(
            f"{where} has {len(moves)} numbers, but it must have pairs of a distance and a force."
        )
    values = np.array([_number(value, f"{where}[{i}]") for i, value in enumerate(moves)])
    return Curve(values[::2] * _CENTIMETRE, values[1::2] * _GRAM_FORCE)


def _object(value: Any, where: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ContentError(f"{where} must be an object, but it is {reprlib.repr(value)}.")
    return value or {}


def _number(value: Any, where: str) -> float:
    """Some exporters write their numbers as strings."""
    try:
        number = np.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = np.nan
    if not abs(number) < 1e30:
        found = "missing" if value is None else reprlib.repr(value)
        raise ContentError(f"{where} must be a finite number, but it is {found}.")
    return number


def _positive(value: Any, where: str) -> float:
    if (number := _number(value, where)) <= 0:
        raise ContentError(f"{where} must be positive, but it is {number:g}.")
    return number
