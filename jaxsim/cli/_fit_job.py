"""What `jaxsim fit` does in the same way for every kind of recording."""

import argparse
import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxsim import cloth, fitting, geometry, io
from jaxsim.cli import _capture, _contact, _fit_report, _meshes, _outputs, _scene, _values
from jaxsim.cli._ledger import CHECKPOINT
from jaxsim.cli._results import Results

#: Each is None unless it is given, and these go to the fitting function as they are.
_PASSED = ("gripper_radius", "delay", "settle", "parameters", "steps", "solver")
OPTIONS: dict[str, dict[str, Any]] = {
    "start": {"metavar": "MESH", "help": "the cloth's pose at the first frame (default: MESH)"},
    "settle": {
        "type": _values.number(0, 60, at_low=True), "metavar": "SECONDS",
        "help": "let the cloth come to rest for this long before the first frame (default: 0, or "
        "2 for clouds with --hold and no --start)",
    },
    **_capture.GRIPPER_OPTIONS,
    "gripper-radius": {
        "type": _values.number(0), "help": "a gripper's reach, in m (default: 0.02)",
    },
    "hold": {
        "action": "append", "metavar": "VERTICES",
        "help": "what the gripper holds, named as for --pin; one for each --gripper. For clouds, "
        "the cloth is hung from these where the first clouds show it, unless --start places it",
    },
    "delay": {
        "type": _values.number(),
        "help": "how much later the frames' times are than the gripper's, in s (default: 0)",
    },
}  # fmt: skip


@dataclass(frozen=True)
class Job:
    """The scene that the options describe, with y up."""

    options: argparse.Namespace
    chosen: _scene.Settings
    capture: _capture.Capture
    mesh: geometry.Mesh
    start: geometry.Mesh
    world: cloth.World
    grippers: list[io.GripperPath]

    @staticmethod
    def load(options: argparse.Namespace, recorded: _scene.Settings) -> "Job":
        """What the options leave unsaid comes from the `recorded` settings."""
        _values.check_names(named := options.parameters or (), fitting.PARAMETERS)
        _check_grippers(options)
        if "drag" in named and options.drag is None and not recorded.get("drag"):
            options.drag = 1.0
        if "air" in named and options.air is None:
            options.air = _scene.settings(options, recorded)["air"]
        options.solver = options.solver or recorded.get("solver")
        chosen, capture = _scene.settings(options, recorded), _capture.Capture.of(options)

        def turned(mesh: geometry.Mesh) -> geometry.Mesh:
            if capture.up == "y":
                return mesh
            return mesh.with_vertices(np.asarray(mesh.vertices) @ capture.upright.T)

        mesh = _meshes.load(options, chosen)
        mesh = start = mesh if _meshes.is_sheet(options.mesh) else turned(mesh)
        if options.start:
            start = turned(io.load_mesh(options.start, scale=chosen["scale"]))
            if len(start.vertices) != len(mesh.vertices):
                raise ValueError(
                    f"{options.start} has {len(start.vertices)} vertices, but {options.mesh} has "
                    f"{len(mesh.vertices)}. It must be the same mesh in another pose."
                )
        if options.wind:
            chosen["wind"] = (capture.upright @ options.wind).tolist()
        colliders = [turned(collider) for collider in _contact.load_colliders(options, chosen)]
        world, grippers = _scene.world(chosen, colliders), capture.grippers(options.gripper)
        return Job(options, chosen, capture, mesh, start, world, grippers)

    def model(self, usual_pins: Sequence[int] | np.ndarray = ()) -> cloth.Model:
        pinned = _values.pins(self.options.pin, self.start) if self.options.pin else usual_pins
        return _contact.build(self.options, self.mesh, np.asarray(pinned, int))

    def run(
        self,
        model: cloth.Model,
        fit: Callable[..., fitting.Fit],
        draw: Callable[[Path, Any], None],
        *,
        files: Sequence[str] = (),
        inputs: Sequence[str | None] = (),
        truth: Mapping[str, float] | None = None,
    ) -> None:
        """Fit, print and save.

        Args:
            model: The cloth.
            fit: A `fabric_from_*` function, with its recording bound by keyword.
            draw: Writes comparison.png, and any other pictures of the fit, into a folder.
            files: What is written beside the usual files.
            inputs: What was read beside the scene and the recording.
            truth: The values to print the errors from.
        """
        options = self.options
        held = [_values.pins(text, self.start, option="--hold") for text in options.hold or ()]
        files = [*_outputs.FIT_FILES, *files, *[CHECKPOINT] * bool(options.checkpoint)]
        files += _capture.SCENE_FILES * bool(self.grippers)
        inputs = [*inputs, options.recording, options.start, options.times, *_scene.files(options)]
        inputs += options.gripper or ()
        results = Results.prepare(options.out, files, inputs=inputs, resumes=CHECKPOINT in files)

        print(
            f"Fitting {len(self.mesh.vertices):,} vertices ({len(model.pinned):,} pinned, "
            f"{sum(map(len, held)):,} held) in {_scene.surroundings(self.chosen)}.",
            flush=True,
        )
        found = fit(
            model,
            _scene.fabric(self.chosen),
            self.world,
            gripper=self.grippers,
            hold=held or None,
            start=self.start.vertices if options.start else None,
            tolerance=options.tolerance,
            checkpoint=results.folder / CHECKPOINT if results.resumes else None,
            before_checkpoint=functools.cache(results.set_aside),
            progress=not options.quiet,
            **{key: value for key in _PASSED if (value := getattr(options, key)) is not None},
        )
        as_given = {name: self._as_given(each) for name, each in found.parameters.items()}
        found = replace(found, parameters=as_given)
        _fit_report.show(found, truth)
        with results.writing() as folder:
            _fit_report.save(folder, found)
            draw(folder, found)
            if _capture.SCENE_FILES[0] in files:
                scene, rig = (folder / name for name in _capture.SCENE_FILES)
                fitting.save_experiment(scene, found.experiment, self.mesh)
                self.capture.save(rig)
        if found.reason == "interrupted":
            if results.resumes:
                print("Run the same command again to go on.")
            raise KeyboardInterrupt

    def _as_given(self, found: fitting.FittedParameter) -> fitting.FittedParameter:
        """A vector in the axes of the user's files."""
        if not np.ndim(found.value) or self.capture.up == "y":
            return found
        upright = self.capture.upright
        return replace(
            found,
            value=found.value @ upright,
            uncertainty=found.uncertainty[..., abs(upright).argmax(axis=0)],
            history=found.history @ upright,
        )


def _check_grippers(options: argparse.Namespace) -> None:
    if not options.gripper:
        for name in ("gripper_scale", "gripper_radius", "delay", "hold"):
            if getattr(options, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} needs a path. Add --gripper CSV.")
        if unused := sorted(Path(options.recording).glob("*[Gg]ripper*")):
            warnings.warn(f"{unused[0]} is not used unless --gripper names it.", stacklevel=1)
    elif options.hold and len(options.hold) != len(options.gripper):
        raise ValueError(
            f"There must be one --hold for each --gripper, but there are {len(options.hold)} and "
            f"{len(options.gripper)}. For several vertices, write --hold 0,8."
        )
