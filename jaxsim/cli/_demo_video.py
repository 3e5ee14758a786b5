"""`jaxsim demo --video`: film a flag, and then run `jaxsim fit` on the files."""

import argparse
import math
import shlex
from functools import partial
from pathlib import Path

import jax
import numpy as np

from jaxsim import cloth, fitting, io, render
from jaxsim.cli import _fit, _fit_video, _flag
from jaxsim.cli._results import Results

# Several times the fit's, so that it cannot share the solver's error.
_SUBSTEPS, _SAMPLES = 1200, 16
_INPUTS = ("flag.obj", "flag.png", "pole.obj", "camera.json")


def run(options: argparse.Namespace) -> None:
    seed, masks = options.seed or 0, bool(options.masks)
    folder = Path(options.out)
    kinds = ("masks",) if masks else ("frames", "masks")
    # Another film also takes the place of the fit to the last one.
    results = Results.prepare(options.out, (*_INPUTS, *kinds, *_fit_video.FILES, _fit_video.CAMERA))
    print(
        f"Filming a cotton flag in the wind, at {_SUBSTEPS} substeps a frame.",
        flush=True,
    )
    clips = _film(seed, kinds, progress=not options.quiet)
    with results.writing(unless_same=True) as draft:
        _save(draft, clips, _flag.CAMERA if options.no_edges else _flag.ROUGH_CAMERA)

    random = np.random.default_rng(seed)
    stretch, bending, wind = random.uniform(2, 3, 3) ** random.choice([-1, 1], 3)
    fabric = _flag.FABRIC
    words = [folder / "flag.obj", folder / kinds[0], "--camera", folder / "camera.json"]
    given = {
        "fps": _flag.FPS,
        "pin": _flag.PINS,
        "stretch": stretch * fabric.stretch,
        "bending": bending * fabric.bending,
        "wind": wind * np.array(_flag.WIND),
    }
    words += ["--masks"] * masks
    if options.no_edges:
        # Only the renderer has edge terms to leave out, and it needs the whole scene.
        words += ["--no-edges", "--prop", folder / "pole.obj", "--ground=0", f"--seed={seed}"]
        if not masks:
            light = _flag.LIGHT
            given |= {
                "light": light.position,
                "intensity": light.intensity,
                "ambient": _flag.AMBIENT,
            }
            words += ["--texture", folder / "flag.png"]
    elif not masks:
        words += ["--with-masks", folder / "masks"]
    words += [f"--{name}=" + ",".join(f"{x:.4g}" for x in np.ravel(v)) for name, v in given.items()]
    # A path must not pass for an option.
    line = [f"./{x}" if isinstance(x, Path) and str(x)[0] == "-" else str(x) for x in words]
    print("Recovering stretch, bending and wind from 2–3× off, as by:")
    print(" ", shlex.join(["jaxsim", "fit", *line, f"--out={folder}"]))

    parser = argparse.ArgumentParser(add_help=False)
    _fit.add_arguments(parser)
    fit_options = parser.parse_args(line, argparse.Namespace(out=options.out, quiet=options.quiet))
    _fit_video.run(fit_options, vars(fabric) | {"wind": math.hypot(*_flag.WIND)})


def _save(folder: Path, clips: dict[str, np.ndarray], camera: render.Camera) -> None:
    """Write what a user would have: the meshes, the camera and folders of 8-bit frames."""
    io.save_mesh(folder / "flag.obj", _flag.mesh())
    io.save_image(folder / "flag.png", _flag.texture())
    io.save_mesh(folder / "pole.obj", _flag.pole())
    io.save_camera(folder / "camera.json", camera)
    for kind, pictures in clips.items():
        (folder / kind).mkdir()
        for number, picture in enumerate(pictures):
            io.save_image(folder / kind / f"{number:03}.png", picture, srgb=kind == "frames")


def _film(seed: int, kinds: tuple[str, ...], *, progress: bool) -> dict[str, np.ndarray]:
    mesh, scene = _flag.mesh(), _flag.scene()
    model = cloth.build(mesh, pinned=_flag.PINS)
    motion = cloth.rollout(
        model, _flag.FABRIC, cloth.World(wind=_flag.WIND), cloth.initial_state(model),
        frames=_flag.FRAMES, substeps=_SUBSTEPS, frame_dt=1 / _flag.FPS, solver="auto",
    )  # fmt: skip
    poses = np.concatenate([mesh.vertices[None], motion.positions])
    # The fit's seeds are not negative, so it never draws these numbers.
    film = partial(fitting.film, key=jax.random.key(~seed), samples=_SAMPLES, progress=progress)
    return {kind: film(scene, _flag.CAMERA, poses, masks=kind == "masks") for kind in kinds}
