"""Time images and their gradients beside Mitsuba 3, and measure a textured mesh's memory.

Both render the scenes of tests/reference/render, take turns, and are held against its pictures.
Mitsuba needs LLVM 19: set DRJIT_LIBLLVM_PATH if it finds another.
"""

import argparse
import ctypes.util
import itertools
import math
import multiprocessing
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from timing import machine, warm_seconds

from jaxsim import io, render

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests" / "render"))
from reference_scenes import Case, error, load  # noqa: E402

SAMPLES = Path(os.environ.get("JAXSIM_SAMPLES", ROOT.parent / "shared" / "samples"))


class Mitsuba:
    """A diffuse reference scene, and its one parameter."""

    def __init__(self, case: Case, size: int, integrator: str) -> None:
        if library := ctypes.util.find_library("LLVM-19"):
            os.environ.setdefault("DRJIT_LIBLLVM_PATH", library)
        import drjit
        import mitsuba

        mitsuba.set_variant("llvm_ad_rgb")
        self.dr, self.mi, self.case, self.seeds = drjit, mitsuba, case, itertools.count()
        camera = case.description["camera"]
        pose = mitsuba.ScalarTransform4f().look_at(camera["origin"], camera["target"], camera["up"])
        film = {"type": "hdrfilm", "width": size, "height": size, "rfilter": {"type": "box"}}
        sensor = {"type": "perspective", "fov": camera["fov_x_deg"], "to_world": pose, "film": film}
        depth = {} if integrator == "direct_projective" else {"max_depth": case.max_depth}
        meshes = {mesh["name"]: self._mesh(mesh) for mesh in case.description["meshes"]}
        self.scene = mitsuba.load_dict(
            {"type": "scene", "sensor": sensor, "integrator": {"type": integrator} | depth} | meshes
        )
        self.parameters = mitsuba.traverse(self.scene)

    def _mesh(self, mesh: dict) -> Any:
        mi, arrays = self.mi, self.case.arrays
        albedo = self.case.description["materials"][mesh["material"]]["albedo"]
        parts = mi.Properties()
        parts["bsdf"] = mi.load_dict(
            {"type": "diffuse", "reflectance": {"type": "rgb", "value": albedo}}
        )
        if mesh["emission"]:
            glow = {"type": "rgb", "value": mesh["emission"]}
            parts["emitter"] = mi.load_dict({"type": "area", "radiance": glow})
        vertices, faces = arrays[mesh["vertices"]], arrays[mesh["faces"]]
        shape = mi.Mesh(mesh["name"], len(vertices), len(faces), props=parts)
        buffers = mi.traverse(shape)
        buffers["vertex_positions"] = np.float32(vertices).ravel()
        buffers["faces"] = np.uint32(faces).ravel()
        buffers.update()
        return shape

    def _render(self, samples: int) -> Any:
        theta, parameter = self.mi.Float(0), self.case.description["parameter"]
        self.dr.enable_grad(theta)
        if parameter["kind"] == "albedo":
            name, rate = "left.bsdf.reflectance.value", self.mi.Color3f(1, 0, 0)
        else:
            name = f"{parameter['mesh']}.vertex_positions"
            rate = self.mi.Float(
                np.float32(self.case.arrays[f"{parameter['mesh']}_velocity"]).ravel()
            )
        self.parameters[name] = self.dr.detach(self.parameters[name]) + theta * rate
        self.parameters.update()
        return theta, self.mi.render(
            self.scene, self.parameters, spp=samples, seed=next(self.seeds)
        )

    def image(self, samples: int) -> np.ndarray:
        return np.asarray(self.mi.render(self.scene, spp=samples, seed=next(self.seeds)))

    def gradient(self, samples: int) -> float:
        theta, picture = self._render(samples)
        self.dr.backward(self.dr.mean(picture, axis=None))
        return self.dr.grad(theta)[0]

    def derivative(self, samples: int) -> np.ndarray:
        theta, picture = self._render(samples)
        self.dr.forward(theta)
        return np.asarray(self.dr.grad(picture))


def ours(case: Case, size: int, samples: int) -> dict[str, Callable[[], Any]]:
    """The same three jobs. Each call takes a new key, and each derivative comes with its image."""
    camera, seeds = replace(case.camera, width=size, height=size), itertools.count()

    def picture(seed: int, theta: jax.Array) -> jax.Array:
        settings = {"samples": samples, "max_depth": case.max_depth}
        return render.image(case.scene(theta), camera, key=jax.random.key(seed), **settings)

    jobs = {
        "image": picture,
        "gradient": jax.value_and_grad(lambda *args: picture(*args).mean(), argnums=1),
        "derivative": lambda seed, theta: jax.jvp(partial(picture, seed), (theta,), (theta + 1,)),
    }
    return {name: partial(lambda f: f(next(seeds), 0.0), jax.jit(f)) for name, f in jobs.items()}


def cornell(rounds: int) -> None:
    case = load("cornell")
    path, replay, jobs = Mitsuba(case, 128, "path"), Mitsuba(case, 128, "prb"), ours(case, 128, 16)
    np.testing.assert_allclose(jobs["image"]().mean(), path.image(16).mean(), rtol=0.03)
    np.testing.assert_allclose(jobs["gradient"]()[1], replay.gradient(16), rtol=0.03)
    theirs = [partial(f, 16) for f in (path.image, path.gradient, replay.gradient)]
    image, gradient, *peer = warm_seconds([jobs["image"], jobs["gradient"], *theirs], 3 * rounds)
    print("| `cornell`, 128², 16 samples, depth 5 | jaxsim | Mitsuba | Speed |\n|---|---|---|---|")
    for name, a, b in ("Image", image, peer[0]), ("With the gradient", gradient, min(peer[1:])):
        print(f"| {name} | {1e3 * a:.0f} ms | {1e3 * b:.0f} ms | {b / a:.2f}× |")


def shadow(rounds: int) -> None:
    """Each takes the least power of two of samples that gives 12%, or else 128."""
    case = load("shadow")
    truth, peer = case.arrays["derivative"], Mitsuba(case, 48, "direct_projective")
    theirs = np.mean([error(peer.derivative(128), truth) for _ in range(2)])
    for samples in 16, 32, 64, 128:
        jobs = ours(case, 48, samples)
        if (found := np.mean([error(jobs["derivative"]()[1], truth) for _ in range(8)])) <= 0.12:
            break
    timed = [
        jobs["derivative"],
        jobs["gradient"],
        *(partial(f, 128) for f in (peer.derivative, peer.gradient)),
    ]
    forward, reverse, *times = warm_seconds(timed, 1 + rounds // 3)
    print("| `shadow` | Samples | Derivative error | Forward mode | Reverse mode |")
    print("|---|---|---|---|---|")
    print(f"| jaxsim | {samples} | {found:.1%} | {forward:.3f} s | {reverse:.3f} s |")
    print(f"| `direct_projective` | 128 | {theirs:.1%} | {times[0]:.2f} s | {times[1]:.2f} s |")
    print(f"| Sooner by | | | {times[0] / forward:.0f}× | {times[1] / reverse:.0f}× |")


def guiding(rounds: int) -> None:
    """The guided render gets the time of the plain one, less the time to build its guide."""
    print("| Derivative error at equal time | Time | Plain | Guided | Building |")
    print("|---|---|---|---|---|")
    for name, passes in ("shadow", 8), ("indirect_shadow", 16):
        case = load(name)
        options = {"key": jax.random.key(0), "max_depth": case.max_depth}
        build = partial(render.build_guide, case.scene(0.0), case.camera, **options)
        run = partial(
            render.derivative_image, case.scene, case.camera, samples=64, progress=False, **options
        )
        guide = build()
        jobs = [build, partial(run, passes=passes), partial(run, passes=passes, guide=guide)]
        building, plain, guided = warm_seconds(jobs, 1 + rounds // 3)
        fewer = min(passes, math.floor(passes * (plain - building) / guided))
        errors = [
            error(job[1], case.arrays["derivative"])
            for job in (run(passes=passes), run(passes=fewer, guide=guide))
        ]
        print(
            f"| `{name}` | {plain:.1f} s | {errors[0]:.1%} | {errors[1]:.1%} | {building:.2f} s |"
        )


def measure_spot(picture: Path | None) -> tuple[float, float, float]:
    (spot,) = io.load_objects(SAMPLES / "closed" / "spot.obj")
    sky = render.Environment(io.load_image(SAMPLES / "env" / "sunrise_256x128.exr"))
    camera = render.Camera((2.2, 0.8, -2.2), (0, 0.1, 0.1), (0, 1, 0), 0.65, 256, 256)

    def loss(parameters: tuple[jax.Array, jax.Array], key: jax.Array) -> Any:
        shape = spot.shape.with_vertices(parameters[0])
        material = render.Diffuse(render.Texture(parameters[1]))
        scene = render.Scene([replace(spot, shape=shape, material=material)], environment=sky)
        image = render.image(scene, camera, key=key)
        return jnp.mean(jnp.minimum(image, 1) ** 2), image

    arguments = (spot.shape.vertices, jnp.asarray(spot.material.albedo.data)), jax.random.key(0)
    began = time.perf_counter()
    compiled = jax.jit(jax.grad(loss, has_aux=True)).lower(*arguments).compile()
    middle = time.perf_counter()
    gradients, image = jax.block_until_ready(compiled(*arguments))
    ended = time.perf_counter()
    assert all(jnp.isfinite(gradient).all() and gradient.any() for gradient in gradients)
    if picture:
        io.save_image(picture, image)
    unit = 1 if sys.platform == "darwin" else 1024
    return middle - began, ended - middle, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def spot(picture: Path | None) -> None:
    if not SAMPLES.is_dir():
        print("Spot is skipped: set JAXSIM_SAMPLES to the folder of samples.")
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        compiling, running, peak = pool.submit(measure_spot, picture).result()
    print(
        f"Spot at 256² and 16 samples, with vertex and texture gradients: {compiling:.0f} s to "
        f"compile, {running:.1f} s to run, and {peak / 1e6:.0f} MB for the whole process."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["spot", "cornell", "shadow", "guiding"])
    parser.add_argument("--picture", type=Path, help="where to save Spot")
    options = parser.parse_args()
    print(machine())
    # Spot goes first, because a new process starts from its parent's peak of memory.
    parts = {"spot": partial(spot, options.picture)}
    parts |= {part.__name__: partial(part, options.rounds) for part in (cornell, shadow, guiding)}
    for name in [options.only] if options.only else parts:
        print()
        parts[name]()


if __name__ == "__main__":
    main()
