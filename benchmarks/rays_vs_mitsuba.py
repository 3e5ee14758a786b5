"""Time incoherent closest hits beside Mitsuba 3 and a plain `vmap`, and measure builds and memory.

All get the same mesh and rays, take turns, and are checked to find the same distances.
"""

import argparse
import itertools
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import peers
import report
from jax import lax
from timing import Job, Program, median_seconds, warm_seconds

from jaxsim import geometry, rays
from jaxsim._spatial.bvh import arrange

BACKENDS = ("embree", "xla")
RAYS = 2**17


def dented(points: np.ndarray, faces: np.ndarray) -> geometry.Mesh:
    radius = 1 + 0.2 * np.prod(np.sin(points * [5, 4, 6]), axis=1, keepdims=True)
    return geometry.triangle_mesh(np.float32(points * radius), faces)


def ball() -> geometry.Mesh:
    """81,920 triangles."""
    import trimesh  # here, to keep it out of the process whose memory is measured

    sphere = trimesh.creation.icosphere(6)
    return dented(np.asarray(sphere.vertices), sphere.faces)


def large_ball() -> geometry.Mesh:
    """1,002,528 triangles."""
    grid = geometry.grid_mesh(709, 709, size=(2 * np.pi, np.pi))
    around, _, down = np.asarray(grid.vertices).T
    points = [np.sin(down) * np.cos(around), np.sin(down) * np.sin(around), np.cos(down)]
    return dented(np.stack(points, axis=1), np.asarray(grid.faces))


def scattered_rays(count: int) -> rays.Ray:
    """From anywhere in the ball's box towards anywhere in it."""
    start, end = np.random.default_rng(0).uniform(-1.2, 1.2, (2, count, 3)).astype("f")
    direction = (end - start) / np.linalg.norm(end - start, axis=1, keepdims=True)
    return rays.Ray(jnp.asarray(start), jnp.asarray(direction))


def mitsuba_jobs(mesh: geometry.Mesh, ray: rays.Ray) -> tuple[Job, Job]:
    """Jobs for the hit alone and for the whole surface. Each returns the distances."""
    (dr, _), mi = peers.drjit(), peers.mitsuba()
    shape = mi.Mesh("ball", len(mesh.vertices), len(mesh.faces))
    parameters = mi.traverse(shape)
    parameters["vertex_positions"] = np.array(mesh.vertices).ravel()
    parameters["faces"] = np.array(mesh.faces, np.uint32).ravel()
    parameters.update()
    scene = mi.load_dict({"type": "scene", "ball": shape})
    theirs = mi.Ray3f(mi.Point3f(np.array(ray.origin).T), mi.Vector3f(np.array(ray.direction).T))
    dr.eval(theirs)

    def hit() -> np.ndarray:
        found = scene.ray_intersect_preliminary(theirs, coherent=False)
        dr.eval(found.t, found.prim_index)
        return found.t.numpy()

    def surface() -> np.ndarray:
        found = scene.ray_intersect(theirs, ray_flags=mi.RayFlags.All, coherent=False)
        dr.eval(found.t, found.p, found.n, found.sh_frame.n, found.uv, found.dp_du, found.dp_dv)
        return found.t.numpy()

    return hit, surface


def plain_vmap_job(mesh: geometry.Mesh, ray: rays.Ray) -> Job:
    """The usual first attempt: a stackless walk of a binary tree for one ray, under `vmap`.

    Its tree splits the triangles as jaxsim's does, and has four in each leaf.
    """
    corners = np.asarray(mesh.vertices)[np.asarray(mesh.faces)]
    corners = corners[np.asarray(jax.jit(arrange)(corners.min(axis=1), corners.max(axis=1)))]
    nodes = []  # in depth-first order: a box, the node after its subtree, and its leaf or −1

    def add(start: int, size: int) -> None:
        while size > 4 and start + size // 2 >= len(corners):
            size //= 2
        points = corners[start : start + size].reshape(-1, 3)
        node = [points.min(axis=0), points.max(axis=0), 0, start // 4 if size == 4 else -1]
        nodes.append(node)
        if size > 4:
            add(start, size // 2)
            add(start + size // 2, size // 2)
        node[2] = len(nodes)

    add(0, 1 << (len(corners) - 1).bit_length())
    tree = [jnp.asarray(np.array(column)) for column in zip(*nodes, strict=True)]

    def walk(tree: list[jax.Array], leaves: jax.Array, o: jax.Array, d: jax.Array) -> jax.Array:
        def step(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            node, best = state
            lower, upper, after, leaf = (column[node] for column in tree)
            near, far = (lower - o) / d, (upper - o) / d
            enter = jnp.maximum(jnp.minimum(near, far).max(), 0)
            inside = enter <= jnp.minimum(jnp.maximum(near, far).min(), best)
            a, b, c = jnp.unstack(leaves[leaf], axis=1)
            p, q = jnp.cross(d, c - a), jnp.cross(o - a, b - a)
            u, v, t = (
                (x * y).sum(axis=1) / (p * (b - a)).sum(axis=1)
                for x, y in ((o - a, p), (d, q), (c - a, q))
            )
            hit = inside & (leaf >= 0) & (u >= 0) & (v >= 0) & (u + v <= 1) & (t > 0)
            return jnp.where(inside, node + 1, after), jnp.where(hit, t, best).min(initial=best)

        return lax.while_loop(lambda state: state[0] < len(nodes), step, (0, jnp.inf))[1]

    job = jax.jit(jax.vmap(walk, (None, None, 0, 0)))
    return partial(job, tree, jnp.asarray(corners.reshape(-1, 4, 3, 3)), ray.origin, ray.direction)


def speed(rounds: int) -> None:
    mesh, ray = ball(), scattered_rays(RAYS)
    scenes = {backend: rays.prepare(mesh, backend=backend) for backend in BACKENDS}
    (hit, surface), plain = mitsuba_jobs(mesh, ray), plain_vmap_job(mesh, ray)
    report.comparison()
    for peer, query in (hit, rays.find_hit), (surface, rays.intersect):
        jobs = [Program(query, scene, ray) for scene in scenes.values()]
        theirs, *times = warm_seconds([peer, *jobs], 5 * rounds)
        for backend, job, ours in zip(scenes, jobs, times, strict=True):
            report.versus(f"`{query.__name__}`, `{backend}`", "Mitsuba", theirs, ours, job)
    for t, found in itertools.product([hit(), plain()], (job() for job in jobs)):
        # The peers are not watertight, so a few rays may differ.
        share = np.mean(~np.isclose(t, np.where(found.valid, found.t, np.inf), 1e-3, 1e-4))
        assert share < 1e-4, f"{share:.2%} of the rays differ"
    seconds = median_seconds([plain, jobs[-1]], 1)
    report.versus("`intersect`, `xla`", "A plain `vmap` of a walk", *seconds, jobs[-1])


def builds(rounds: int) -> None:
    report.table("Triangles", "`xla` build, ms", "`xla` refit, ms", "`embree` build, ms")
    for mesh in (ball(), large_ball()):
        build = jax.jit(partial(rays.prepare, backend="xla"))
        factors = (1 + k / 1000 for k in itertools.count())

        def embree(mesh: geometry.Mesh = mesh) -> rays.Hit:
            """Embree builds at the first query of geometry that it has not seen."""
            moved = mesh.with_vertices(mesh.vertices * next(factors))  # noqa: B023
            return rays.find_hit(rays.prepare(moved, backend="embree"), scattered_rays(1))

        jobs = [partial(build, mesh), partial(jax.jit(rays.refit), build(mesh), mesh), embree]
        times = (report.number(1e3 * taken) for taken in median_seconds(jobs, rounds))
        report.row(f"{len(mesh.faces):,}", *times)


def peak_bytes(backend: str, mesh: geometry.Mesh, ray: rays.Ray) -> int:
    """The most that this process held, after two gradients for a million rays and triangles."""
    mesh, ray = jax.device_put((mesh, ray))

    @jax.jit
    @jax.grad
    def gradient(vertices: jax.Array, mesh: geometry.Mesh, ray: rays.Ray) -> jax.Array:
        surface = rays.intersect(rays.prepare(mesh.with_vertices(vertices), backend=backend), ray)
        return jnp.sum(surface.t**2) + jnp.sum(surface.point * surface.normal)

    for size in (1.0, 1.01):
        assert np.isfinite(gradient(size * mesh.vertices, mesh, ray)).all()
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def memory() -> None:
    report.table("A million rays at a million triangles, with the gradient", "Process, MB")
    inputs = jax.device_get((large_ball(), scattered_rays(1_000_000)))
    for backend in BACKENDS:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(peak_bytes, backend, *inputs).result()
        report.row(f"`{backend}`", f"{peak / 1e6:,.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["memory", "speed", "builds"])
    options = parser.parse_args()
    report.machine("mitsuba", "embreex")
    # Memory goes first, because a new process starts from its parent's peak.
    parts = {
        "memory": memory,
        "speed": partial(speed, options.rounds),
        "builds": partial(builds, options.rounds),
    }
    for name in [options.only] if options.only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
