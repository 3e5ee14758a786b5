"""What a fit found."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxsim import cloth, io
from jaxsim._files.errors import FilePath
from jaxsim.fitting._experiment import Experiment


@dataclass(frozen=True, kw_only=True)
class FittedParameter:
    """One parameter of a `Fit`, in its own unit. The grip's and the camera's are vectors.

    Attributes:
        value: The best fit. If it is not `determined`, it is one of many that fit as well.
        uncertainty: One standard deviation of each number, or infinity if the recording sets no
            bound.
        determined: Whether the recording rules out both half and twice the value, by two
            standard deviations. For the delay that is 70 ms either way; for the grip, 14 mm of
            offset and 7 mm of span; for the camera, 7 mm and 1.2°; and for the heading, 40°.
        history: The guess, and the value after each step.
        unit: Such as "N/m", or "" for a pure number.
    """

    value: Any
    uncertainty: Any
    determined: bool
    history: np.ndarray
    unit: str = ""


@dataclass(frozen=True, kw_only=True)
class Fit:
    """What every `fabric_from_*` function finds.

    Attributes:
        experiment: The whole fitted scene, for `predict` and `save_experiment`.
        parameters: A `FittedParameter` for each name, in the order given.
        error: The size of the misfit. Each kind of fit says what it measures.
        initial_error: The same for the guess, over the whole recording.
        errors: The error for each entry of a `history`, over the part of the recording then in use.
        reason: "converged", "completed" if it took all its steps, or "interrupted" by Ctrl-C.
        resumed: How many of the steps were read from the checkpoint.
        substeps: The substeps between typical frames.
        residual: The solver's median relative stiffness error.
        before: What the guess predicts of the recording.
        after: What the fit predicts.
    """

    experiment: Experiment
    parameters: Mapping[str, FittedParameter]
    error: float
    initial_error: float
    errors: np.ndarray
    reason: str
    resumed: int
    substeps: int
    residual: float
    before: np.ndarray
    after: np.ndarray

    @property
    def fabric(self) -> cloth.Fabric:
        """The guess, with the fitted values."""
        return self.experiment.fabric

    @property
    def world(self) -> cloth.World:
        """The world, with the fitted air, wind, drag and friction."""
        return self.experiment.world

    def save(self, path: FilePath) -> None:
        """Write the fabric for `io.load_fabric`, with each parameter's uncertainty under "fit"."""
        io.save_fabric(path, self.fabric, details=self._details())

    def _details(self) -> dict[str, Any]:
        parameters = {
            name: {
                "value": found.value,
                "uncertainty": np.where(np.isfinite(found.uncertainty), found.uncertainty, None),
                "determined": found.determined,
                "unit": found.unit,
            }
            for name, found in self.parameters.items()
        }
        wind = getattr(self.world.wind, "velocity", self.world.wind)
        return {
            "rms_error": self.error,
            "reason": self.reason,
            "substeps": self.substeps,
            "residual": self.residual,
            "parameters": parameters,
            "wind": None if wind is None or callable(wind) else np.asarray(wind),
        }
