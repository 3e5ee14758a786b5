"""Parsers for the values of options."""

import math
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np

from jaxsim import _checks, geometry


def number(
    low: float = -math.inf, high: float = math.inf, *, at_low: bool = False
) -> Callable[[str], float]:
    """A parser of numbers strictly between `low` and `high`; with `at_low`, `low` too."""
    limits = [f"{'at least' if at_low else 'above'} {low:g}"] * math.isfinite(low)
    limits += [f"below {high:g}"] * math.isfinite(high)

    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (low < value < high or (at_low and value == low)):
            wanted = " ".join(["a finite number", " and ".join(limits)]).strip()
            raise ArgumentTypeError(f"must be {wanted}, but it is {text!r}")
        return value

    return parse


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,18}", text) or not least <= int(text) <= most:
            raise ArgumentTypeError(
                f"must be a whole number from {least} to {most}, but it is {text!r}"
            )
        return int(text)

    return parse


def vector(text: str) -> list[float]:
    """Three finite numbers, such as `3,0,-1`."""
    try:
        x, y, z = map(number(), text.strip("[]()").split(","))
    except (ValueError, ArgumentTypeError):
        raise ArgumentTypeError(
            f"must be three finite numbers, such as 3,0,-1, but it is {text!r}"
        ) from None
    return [x, y, z]


def span(text: str) -> tuple[float, float]:
    """A time and a later one, such as `1.5,3`."""
    with suppress(ValueError, ArgumentTypeError):
        start, end = map(number(0, at_low=True), text.split(","))
        if start < end:
            return start, end
    raise ArgumentTypeError(f"must be a time and a later one, such as 1.5,3, but it is {text!r}")


def colour(text: str) -> list[float]:
    """Red, green and blue, or one number for all three. None is negative."""
    try:
        parts = [*map(number(0, at_low=True), text.strip("[]()").split(","))]
        red, green, blue = parts * 3 if len(parts) == 1 else parts
    except (ValueError, ArgumentTypeError):
        raise ArgumentTypeError(
            f"must be one or three numbers from 0 up, such as 0.8,0.1,0.1, but it is {text!r}"
        ) from None
    return [red, green, blue]


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def check_names(listed: Sequence[str] | None, known: Collection[str]) -> None:
    if listed and len(set(listed) & set(known)) != len(listed):
        raise ValueError(
            f"--parameters: must list some of {','.join(known)}, each once, but it is "
            f"{','.join(listed)!r}."
        )


def join_vector(arguments: Sequence[str], option: str) -> list[str]:
    """Tie `option` to up to three numbers after it. argparse would take `-3,0,0` for an option."""
    joined: list[str] = []
    for argument in arguments:
        last = joined[-1] if joined else ""
        numeric = re.fullmatch(r"[-+.]*[0-9][-+.,0-9eE]*", argument)
        if numeric and last == option:
            joined[-1] += "=" + argument
        elif numeric and last.startswith(option + "=") and last.rstrip(",").count(",") < 2:
            joined[-1] = last.rstrip(",") + "," + argument
        else:
            joined.append(argument)
    return joined


def join_axis(arguments: Sequence[str], option: str) -> list[str]:
    """Tie `option` to a negative axis after it, such as `-y`."""
    joined: list[str] = []
    for argument in arguments:
        if joined[-1:] == [option] and argument in ("-x", "-y", "-z"):
            joined[-1] += "=" + argument
        else:
            joined.append(argument)
    return joined


def pins(text: str, mesh: geometry.Mesh, *, option: str = "--pin") -> np.ndarray:
    """The vertices that a `--pin` value names. A share counts only those that are in a face."""
    vertices, used = np.asarray(mesh.vertices), np.unique(mesh.faces)
    if text == "none":
        return np.zeros(0, int)
    if text == "top-corners":
        heights = vertices[used, 1]
        if np.ptp(heights) < 0.1 * np.ptp(vertices[used], axis=0).max():
            raise ValueError(f"{option} top-corners needs an upright mesh, but this one lies flat.")
        level = vertices[used][:, ::2]
        across = level @ np.linalg.eigh(np.cov(level.T))[1][:, 1]
        return np.unique(used[[(heights + across).argmax(), (heights - across).argmax()]])
    if top := re.fullmatch(r"top(?::([0-9]*\.?[0-9]+)%)?", text):
        percent = float(top[1] or 2.5)
        if not 0 < percent <= 100:
            raise ValueError(
                f"{option} {text} must name above 0% and at most 100% of the vertices."
            )
        highest = used[np.argsort(-vertices[used, 1], kind="stable")]
        return np.sort(highest[: math.ceil(len(used) * percent / 100)])

    chosen = []
    for part in text.split(","):
        span = re.fullmatch(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*", part)
        if not span or int(span[1]) > int(span[2] or span[1]):
            raise ValueError(
                f"{option} must be none, top, a share such as top:5%, top-corners, or vertices "
                f"such as 0,15,20-30, but it holds {part!r}."
            )
        first, last = int(span[1]), int(span[2] or span[1])
        _checks.indices(option, [last], len(vertices), of=("vertex", "vertices"))
        chosen.append(np.arange(first, last + 1))
    return np.unique(np.concatenate(chosen))
