"""`jaxsim demo --video`: film a flag, and then run `jaxsim fit` on the files."""

import argparse
import math
import shlex
from pathlib import Path

import jax
import numpy as np

from jaxsim import cloth, fitting, io
from jaxsim.cli import _fit, _fit_video, _flag
from jaxsim.cli._results import Results

# Many times the fit's, so that it can share neither the solver's error nor the renderer's noise.
_SUBSTEPS, _SAMPLES = 480, 64
_INPUTS = ("flag.obj", "flag.png", "pole.obj", "camera.json")


def run(options: argparse.Namespace) -> None:
    seed, masks = options.seed or 0, bool(options.masks)
    folder = Path(options.out)
    frames = folder / ("masks" if masks else "frames")
    # Another film also takes the place of the fit to the last one.
    results = Results.prepare(options.out, (*_INPUTS, frames.name, *_fit_video.FILES))
    print(
        f"Filming a flag in the wind, at {_SUBSTEPS} substeps a frame and {_SAMPLES} samples a "
        "pixel.",
        flush=True,
    )
    pictures = _film(seed, masks, progress=not options.quiet)
    with results.writing(unless_same=True) as draft:
        _save(draft, frames.name, pictures, masks)

    random = np.random.default_rng(seed)
    stretch, bending, wind = random.uniform(2, 3, 3) ** random.choice([-1, 1], 3)
    fabric = _flag.FABRIC
    words = [folder / "flag.obj", frames, "--camera", folder / "camera.json"]
    given = {
        "fps": _flag.FPS,
        "pin": _flag.PINS,
        "density": fabric.density,
        "damping": fabric.damping,
        "shear": fabric.shear,
        "ground": 0,
        "stretch": stretch * fabric.stretch,
        "bending": bending * fabric.bending,
        "wind": wind * np.array(_flag.WIND),
    }
    if not masks:
        light = _flag.LIGHT
        given |= {"light": light.position, "intensity": light.intensity, "ambient": _flag.AMBIENT}
    words += [f"--{name}=" + ",".join(f"{x:.4g}" for x in np.ravel(v)) for name, v in given.items()]
    words += ["--masks"] if masks else ["--texture", folder / "flag.png"]
    words += ["--prop", folder / "pole.obj", f"--seed={seed}"]
    words += ["--no-edges"] * bool(options.no_edges)
    # A path must not pass for an option.
    line = [f"./{x}" if isinstance(x, Path) and str(x)[0] == "-" else str(x) for x in words]
    print("Recovering stretch, bending and wind from 2–3× off, as by:")
    print(" ", shlex.join(["jaxsim", "fit", *line, f"--out={folder}"]))

    parser = argparse.ArgumentParser(add_help=False)
    _fit.add_arguments(parser)
    fit_options = parser.parse_args(line, argparse.Namespace(out=options.out, quiet=options.quiet))
    truth = {"stretch": fabric.stretch, "bending": fabric.bending, "wind": math.hypot(*_flag.WIND)}
    _fit_video.run(fit_options, truth)  # type: ignore[arg-type]


def _save(folder: Path, name: str, pictures: np.ndarray, masks: bool) -> None:
    """Write what a user would have: the meshes, the camera and a folder of 8-bit frames."""
    io.save_mesh(folder / "flag.obj", _flag.mesh())
    io.save_image(folder / "flag.png", _flag.texture())
    io.save_mesh(folder / "pole.obj", _flag.pole())
    io.save_camera(folder / "camera.json", _flag.CAMERA)
    (folder / name).mkdir()
    for number, picture in enumerate(pictures):
        io.save_image(folder / name / f"{number:03}.png", picture, srgb=not masks)


def _film(seed: int, masks: bool, *, progress: bool) -> np.ndarray:
    mesh, scene = _flag.mesh(), _flag.scene()
    model = cloth.build(mesh, pinned=_flag.PINS)
    motion = cloth.rollout(
        model, _flag.FABRIC, cloth.World(wind=_flag.WIND), cloth.initial_state(model),
        frames=_flag.FRAMES, substeps=_SUBSTEPS, frame_dt=1 / _flag.FPS, solver="auto",
    )  # fmt: skip
    poses = np.concatenate([mesh.vertices[None], motion.positions])
    # The fit's seeds are not negative, so it never draws these numbers.
    return fitting.film(
        scene, _flag.CAMERA, poses,
        key=jax.random.key(~seed), samples=_SAMPLES, masks=masks, progress=progress,
    )  # fmt: skip
