"""Printing and saving what a fit found."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from jaxsim import fitting, viz
from jaxsim.cli import _outputs

_TAKEN_AS_KNOWN = {
    "density": "kg/m²",
    "stretch": "N/m",
    "shear": "N/m",
    "bending": "N·m",
    "damping": "s",
}


def show(fit: fitting.Fit, truth: Mapping[str, float] | None = None) -> None:
    print(
        f"{'':19}{'guess':>11}{'fitted':>11}" + f"{'true':>11}{'error':>9}" * bool(truth),
        " uncertainty",
    )
    nuisances = fit.nuisances if isinstance(fit, fitting.FootageFit) else ()
    for name, found in fit.parameters.items():
        if name not in nuisances:
            print(*_rows(name, found, (truth or {}).get(name), bool(truth)), sep="\n")
    if nuisances:
        print(f"Also fitted, and listed in fabric.json: {', '.join(nuisances)}.")
    known = [(name, getattr(fit.fabric, name), unit) for name, unit in _TAKEN_AS_KNOWN.items()]
    listed = ", ".join(
        f"{name} {np.mean(value):g} {unit}"
        for name, value, unit in [*known, ("drag", fit.world.drag or None, "1/s")]
        if name not in fit.parameters and value is not None
    )
    print(
        "Uncertainties are one standard deviation"
        + f", and take as known: {listed}" * bool(listed)
        + "."
    )

    label, unit, scale = _measure(fit)
    before, after = (f"{scale * error:.3g}{unit}" for error in (fit.initial_error, fit.error))
    remark = " (RMS)."
    if isinstance(fit, fitting.CloudFit):
        remark = f", with noise of {1e3 * fit.noise:.3g} mm and {1 - fit.inliers:.0%} outliers."
        remark += f" The clouds' times jitter by {1e3 * fit.jitter:.2g} ms." * bool(fit.jitter)
    resumed = f" ({fit.resumed} of them from an earlier run)" * bool(fit.resumed)
    print(
        f"{label.capitalize()}: {before} before and {after} after{remark} "
        f"{fit.reason.capitalize()} after {len(fit.errors) - 1} steps{resumed}, at "
        f"{fit.substeps:,} substeps a frame."
    )


def save(folder: Path, fit: fitting.Fit) -> None:
    report, losses, _ = (folder / name for name in _outputs.FIT_FILES)
    fit.save(report)
    curves = {
        _label(name, x): x.history for name, x in fit.parameters.items() if x.history.ndim == 1
    }
    label, unit, scale = _measure(fit)
    title = label + f", {unit.strip()}" * bool(unit)
    viz.plot_losses(scale * fit.errors, label=title, parameters=curves).save(losses)


def _measure(fit: fitting.Fit) -> tuple[str, str, float]:
    """What its error is, the unit to show it in, and the factor to that unit."""
    if isinstance(fit, fitting.FootageFit):
        return "miss in the picture", "% of the cloth's size", 100.0
    if isinstance(fit, fitting.VideoFit):
        return "miss of a pixel", "", 1.0
    source = "points" if isinstance(fit, fitting.CloudFit) else "recording"
    return f"distance from the {source}", " mm", 1e3


def _rows(
    name: str, found: fitting.FittedParameter, true: float | None, compared: bool
) -> Iterator[str]:
    """One for each number of a parameter."""
    axes = np.ndim(found.value)
    relative = not (axes or name in ("delay", "heading") or name.endswith("stiffening"))
    # A delay may be as large as a Unix time.
    style = "10.4f" if axes or name == "delay" else "10.4g"
    numbers = map(np.ravel, (found.history[0], found.value, found.uncertainty))
    for i, (guess, value, deviation) in enumerate(zip(*numbers, strict=True)):
        doubt = f"± {deviation:.2g}" + (f" ({deviation / value:.1%})" if relative else "")
        if not found.determined:
            doubt = "not determined" + f" ({doubt})" * bool(not relative and deviation < math.inf)
        axis = f" {'xyz'[i % 3]}" * (axes > 0) + str(i // 3 + 1) * (axes > 1)
        error = f" {true:{style}}{value / true - 1:+9.1%}" if true else " " * 20 * compared
        yield f"{_label(name + axis, found):19} {guess:{style}} {value:{style}}{error}  {doubt}"


def _label(name: str, found: fitting.FittedParameter) -> str:
    return f"{name}, {found.unit}".removesuffix(", ")
