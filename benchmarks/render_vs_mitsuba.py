"""Time images and their gradients beside Mitsuba 3, and measure a textured mesh's memory.

Both render the scenes of tests/reference/render, take turns, and are held against its pictures.
"""

import argparse
import itertools
import math
import multiprocessing
import os
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peers
import report
from timing import Program, timed, warm_seconds

from jaxsim import io, render

ROOT = Path(__file__).parent.parent
sys.path.append(str(ROOT / "tests" / "render"))
from reference_scenes import Case, error, load  # noqa: E402

SAMPLES = Path(os.environ.get("JAXSIM_SAMPLES", ROOT.parent / "shared" / "samples"))


class Mitsuba:
    """A diffuse reference scene, and its one parameter."""

    def __init__(self, case: Case, size: int, integrator: str) -> None:
        (drjit, _), mitsuba = peers.drjit(), peers.mitsuba()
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


def ours(case: Case, size: int, samples: int, work: str) -> Program:
    """One of the same three jobs. Each derivative comes with its image."""
    camera = replace(case.camera, width=size, height=size)

    def picture(seed: int, theta: jax.Array) -> jax.Array:
        settings = {"samples": samples, "max_depth": case.max_depth}
        return render.image(case.scene(theta), camera, key=jax.random.key(seed), **settings)

    jobs = {
        "image": picture,
        "gradient": jax.value_and_grad(lambda *args: picture(*args).mean(), argnums=1),
        "derivative": lambda seed, theta: jax.jvp(partial(picture, seed), (theta,), (theta + 1,)),
    }
    return Program(jobs[work], np.int32(0), np.float32(0))


def cornell(rounds: int) -> None:
    case = load("cornell")
    path, replay = Mitsuba(case, 128, "path"), Mitsuba(case, 128, "prb")
    image, gradient = (ours(case, 128, 16, work) for work in ("image", "gradient"))
    np.testing.assert_allclose(image().mean(), path.image(16).mean(), rtol=0.03)
    np.testing.assert_allclose(gradient()[1], replay.gradient(16), rtol=0.03)
    theirs = [partial(f, 16) for f in (path.image, path.gradient, replay.gradient)]
    forward, backward, *peer = warm_seconds([image, gradient, *theirs], 3 * rounds)
    report.versus("`cornell`", "Mitsuba", peer[0], forward, image)
    report.versus("`cornell`, gradient", "Mitsuba", min(peer[1:]), backward, gradient)


def shadow(rounds: int) -> None:
    """Each has the least power of two of samples that gives an error of about 12%."""
    case = load("shadow")
    truth, peer = case.arrays["derivative"], Mitsuba(case, 48, "direct_projective")
    jobs = [ours(case, 48, 32, work) for work in ("derivative", "gradient")]
    images = [jobs[0].compiled(np.int32(seed), np.float32(0))[1] for seed in range(8)]
    mine, theirs = np.mean([error(x, truth) for x in images]), error(peer.derivative(128), truth)
    assert max(mine, theirs) < 0.15, f"the errors are {mine:.1%} and {theirs:.1%}"
    others = [partial(f, 128) for f in (peer.derivative, peer.gradient)]
    for mode, job, other in zip(("forward", "reverse"), jobs, others, strict=True):
        work = f"`shadow`, {mode} mode, 32 samples ({mine:.1%} off)"
        seconds = warm_seconds([other, job], max(1, rounds // 3))
        report.versus(work, f"Mitsuba, 128 ({theirs:.1%} off)", *seconds, job)


def speed(rounds: int) -> None:
    report.comparison()
    cornell(rounds)
    shadow(rounds)


def guiding(rounds: int) -> None:
    """The guided render gets the time of the plain one, less the time to build its guide."""
    report.table("Derivative error at equal time", "s", "Plain", "Guided", "Building it, s")
    for name, passes in ("shadow", 8), ("indirect_shadow", 16):
        case = load(name)
        options = {"key": jax.random.key(0), "max_depth": case.max_depth}
        build = partial(render.build_guide, case.scene(0.0), case.camera, **options)
        run = partial(
            render.derivative_image, case.scene, case.camera, samples=64, progress=False, **options
        )
        guide = build()
        jobs = [build, partial(run, passes=passes), partial(run, passes=passes, guide=guide)]
        building, plain, guided = warm_seconds(jobs, max(1, rounds // 3))
        fewer = min(passes, math.floor(passes * (plain - building) / guided))
        errors = [
            error(job[1], case.arrays["derivative"])
            for job in (run(passes=passes), run(passes=fewer, guide=guide))
        ]
        report.row(f"`{name}`", f"{plain:.1f}", *(f"{x:.1%}" for x in errors), f"{building:.2f}")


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
    job = Program(jax.grad(loss, has_aux=True), *arguments)
    (gradients, image), seconds = timed(job)
    assert all(jnp.isfinite(gradient).all() and gradient.any() for gradient in gradients)
    if picture:
        io.save_image(picture, image)
    unit = 1 if sys.platform == "darwin" else 1024
    return job.compile_seconds, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def spot(picture: Path | None) -> None:
    if not SAMPLES.is_dir():
        print("\nSpot is skipped: set JAXSIM_SAMPLES to the folder of samples.")
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        compiling, running, peak = pool.submit(measure_spot, picture).result()
    print(
        f"\nSpot at 256² and 16 samples, with vertex and texture gradients: {compiling:.0f} s to "
        f"compile, {running:.1f} s to run, and {peak / 1e6:,.0f} MB for the whole process."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["spot", "speed", "guiding"])
    parser.add_argument("--picture", type=Path, help="where to save Spot")
    options = parser.parse_args()
    report.machine("mitsuba")
    # Spot goes first, because a new process starts from its parent's peak of memory.
    parts = {"spot": partial(spot, options.picture)}
    parts |= {part.__name__: partial(part, options.rounds) for part in (speed, guiding)}
    for name in [options.only] if options.only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
