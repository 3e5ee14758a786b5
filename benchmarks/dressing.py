"""Dress a body, walk in a skirt, check the drape's derivative, and refit a shirt.

The patterns and the still body are GarmentCode's (Korosteleva and others), and the walking one is
Cesium's. They are looked for in JAXSIM_SAMPLES.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import report

from jaxsim import cli, cloth, fitting, geometry, io, rays

SAMPLES = Path(os.environ.get("JAXSIM_SAMPLES", Path(__file__).parents[2] / "shared" / "samples"))
GARMENTS = ("shirt_mean", "dress_pencil", "js_mean_all")
COTTON = cloth.FABRICS["cotton"]
CHEST = 1.19  # m, just below the shirt's armholes


def skirt(waist: float, hem: float, length: float, top: tuple[float, ...], apart: float) -> dict:
    """A specification of two panels that are so wide, with the middle of the waist at `top`."""
    right = 100 * np.array([[hem / 2, -length], [waist / 2, 0]])
    vertices = np.r_[right, right[::-1] * [-1, 1]].tolist()
    edges = [{"endpoints": [i, (i + 1) % 4]} for i in range(4)]
    panels = {
        name: {
            "vertices": vertices, "edges": edges, "rotation": [0, turn, 0],
            "translation": (100 * np.add(top, [0, 0, side * apart / 2])).tolist(),
        }
        for name, side, turn in (("front", 1, 0), ("back", -1, 180))
    }  # fmt: skip
    seams = [[{"panel": "front", "edge": i}, {"panel": "back", "edge": 2 - i}] for i in (0, 2)]
    return {"pattern": {"panels": panels, "stitches": seams}, "properties": {"units_in_meter": 100}}


@jax.jit
def _trespass(body: geometry.Mesh, points: Any, edges: Any) -> tuple[Any, Any]:
    scene, way = rays.prepare(body), jnp.array([0.3, 0.1, 0.95])
    hit = rays.intersect(scene, rays.Ray(points, way))
    a, b, c = body.vertices[body.faces[hit.face].T]
    inside = hit.valid & (jnp.cross(b - a, c - a) @ way > 0)
    start, end = points[edges.T]
    return inside.sum(), rays.occluded(scene, rays.Ray(start, end - start, 1.0)).sum()


def edges_of(faces: np.ndarray) -> np.ndarray:
    return np.unique(np.sort(np.stack([faces, np.roll(faces, 1, 1)], 2).reshape(-1, 2)), axis=0)


def trespass(body: geometry.Mesh, points: np.ndarray, faces: np.ndarray) -> tuple[int, ...]:
    """The vertices that are inside a body, and the edges through its skin, by casting rays."""
    return tuple(map(int, _trespass(body, points, edges_of(faces))))


def dressed(pattern: Path, body: Path, out: Path, *options: str) -> tuple[io.Recording, int, float]:
    """What the command writes, the most crossings in a frame, and its minutes."""
    began = time.perf_counter()
    with contextlib.redirect_stdout(sys.stderr):
        assert not cli.main(["dress", str(pattern), str(body), "--out", str(out), *options])
    minutes, motion = (time.perf_counter() - began) / 60, io.load_trajectory(out / "trajectory.npz")
    model = cloth.build(
        geometry.triangle_mesh(motion.positions[0], motion.faces), self_collision=True
    )
    return motion, max(int(cloth.count_crossings(model, x)) for x in motion.positions), minutes


def garments(folder: Path, names: list[str]) -> None:
    report.table(
        "Pattern", "Vertices", "Median edge, cm", "From and to the height, m", "Inside",
        "Edges through the skin", "Crossings", "Minutes",
    )  # fmt: skip
    body = SAMPLES / "bodies" / "mean_all.obj"
    for name in names:
        pattern = SAMPLES / "patterns" / f"{name}_specification.json"
        motion, crossings, minutes = dressed(pattern, body, folder / name)
        pose, faces = motion.positions[-1], np.asarray(motion.faces)
        edge = np.median(np.linalg.norm(np.diff(pose[edges_of(faces)], axis=1), axis=2))
        report.row(
            f"`{name}`", f"{len(pose):,}", f"{100 * edge:.1f}",
            f"{pose[:, 1].min():.2f}, {pose[:, 1].max():.2f}",
            *trespass(io.load_mesh(body), pose, faces), crossings, f"{minutes:.1f}",
        )  # fmt: skip


def walk(folder: Path) -> None:
    pattern, body = folder / "skirt.json", SAMPLES / "bodies" / "CesiumMan.glb"
    pattern.write_text(json.dumps(skirt(0.32, 0.62, 0.36, (-0.02, 0.78, 0.0), 0.44)))
    motion, crossings, minutes = dressed(pattern, body, folder / "walk", "--cycles", "2")
    rig, faces = io.load_rig(body), np.asarray(motion.faces)
    names = np.array(rig.names)[np.asarray(rig.joints)[:, 0]][np.asarray(rig.mesh.faces)]
    legs = np.flatnonzero((np.char.find(names, "leg") >= 0).all(axis=1))
    counts = []
    for moment, pose in zip(motion.times, motion.positions, strict=True):
        now = rig.pose(moment)
        through = trespass(geometry.triangle_mesh(now.vertices, now.faces[legs]), pose, faces)[1]
        counts.append((*trespass(now, pose, faces), through))
    top, frames = motion.positions[[0, -1], :, 1].max(axis=1), np.count_nonzero(counts, axis=0)
    report.table("A skirt through two cycles of a walk", "")
    report.row("The waist's height before and after, m", f"{top[0]:.3f}, {top[1]:.3f}")
    kinds = "Vertices inside the body", "Edges through its skin", "Edges through a leg"
    for kind, most, some in zip(kinds, np.max(counts, axis=0), frames, strict=True):
        report.row(kind, f"At most {most}, in {some} of {len(counts)} frames")
    report.row("Crossings", crossings)
    report.row("Top speed, m/s", f"{np.linalg.norm(motion.velocities, axis=2).max():.1f}")
    report.row("Minutes", f"{minutes:.1f}")


def hem(folder: Path) -> None:
    """The trend is the slope of a parabola through whole drapes, each sewn anew."""
    (path := folder / "hem.json").write_text(
        json.dumps(skirt(0.47, 0.68, 0.45, (0, 1.03, 0), 0.44))
    )
    pattern = io.load_pattern(path)
    garment = cloth.sew(pattern.panels, pattern.seams, spacing=0.02)
    body = io.load_mesh(SAMPLES / "bodies" / "mean_all.obj")
    world, given = cloth.World(colliders=(cloth.MeshCollider(body),)), pattern.panels[0].points
    wider = np.array([[0, 0], [0.25, 0], [-0.25, 0], [0, 0]])
    low = np.unique(
        np.asarray(garment.mesh.faces)[
            np.asarray(garment.pattern[garment.unsewn.faces, 1]) < -0.449
        ]
    )

    @jax.jit
    @jax.grad
    def slope(more: Any, model: cloth.Model, state: cloth.State) -> Any:
        cut = replace(model, pattern=garment.pattern_for([given + more * wider] * 2))
        return cloth.settle(cut, COTTON, world, state)[0].positions[low, 1].mean()

    widths, heights, slopes = np.linspace(-0.015, 0.015, 7), [], {}
    for i, more in enumerate(widths):
        own = garment.with_points([given + more * wider] * 2)
        drape = cloth.dress(own, COTTON, world, progress=False)
        heights.append(float(drape.state.positions[low, 1].mean()))
        if 0 < i < len(widths) - 1:
            slopes[i] = float(slope(np.float32(more), drape.model, drape.state))
        print(more, heights[-1], slopes.get(i), file=sys.stderr, flush=True)
    trend = np.polynomial.Polynomial.fit(widths, heights, 2).deriv()(widths)
    report.table("Waist, cm", "Hem's height, cm", "Derivative", "Trend", "Ratio")
    for i, found in slopes.items():
        cells = 94 + 100 * widths[i], 100 * heights[i], found, trend[i], found / trend[i]
        report.row(*(f"{x:.2f}" for x in cells))


def shirt(folder: Path) -> None:
    """Ease is the cloth around the chest less the body's girth, and length is from top to hem."""
    pattern = io.load_pattern(SAMPLES / "patterns" / "shirt_mean_specification.json")
    garment = cloth.sew(pattern.panels, pattern.seams, spacing=0.02)
    torso = np.array(["torso" in x.name for x in pattern.panels])[garment.panel_of]
    heights = np.asarray(garment.pattern[garment.unsewn.faces, 1])[torso]
    corners = np.asarray(garment.mesh.faces)[torso]
    low, high = np.unique(corners[heights < 1e-4]), np.unique(corners[heights > 0.44])
    body = io.load_mesh(SAMPLES / "bodies" / "mean_all.obj")
    trunk = abs(np.asarray(body.vertices[body.faces, 0])).max(axis=1) < 0.2
    wide = body.transformed(geometry.scale((1.1, 1.0, 1.1)))

    def measures(body: geometry.Mesh) -> Any:
        def measure(mesh: geometry.Mesh) -> Any:
            around = fitting.girth(mesh, CHEST, faces=torso, flat=True)
            length = mesh.vertices[high, 1].mean() - mesh.vertices[low, 1].mean()
            return jnp.stack([around - fitting.girth(body, CHEST, faces=trunk), length])

        return measure

    world = cloth.World(colliders=(cloth.MeshCollider(body),))
    drape = cloth.dress(garment, COTTON, world, progress=False)
    targets = measures(body)(garment.mesh.with_vertices(drape.state.positions))
    began, world = time.perf_counter(), cloth.World(colliders=(cloth.MeshCollider(wide),))
    found = fitting.refit(garment, COTTON, world, measures(wide), targets)
    io.save_pattern(folder / "shirt.svg", found.pattern)
    seams = [abs(np.diff(x.seam_lengths())).max() for x in (garment, garment, found.garment)]
    names = "The first body", "10% wider and deeper", f"Refitted in {len(found.history) - 1} steps"
    report.table("Shirt", "Ease, cm", "Length, cm", "The most uneven seam, mm", "Minutes")
    minutes = "", "", f"{(time.perf_counter() - began) / 60:.1f}"
    rows = zip(names, (targets, found.history[0], found.measurements), seams, minutes, strict=True)
    for name, values, seam, spent in rows:
        report.row(name, *(f"{100 * x:.1f}" for x in values), f"{1e3 * seam:.2f}", spent)


def main() -> None:
    cases = {"walk": walk, "hem": hem, "refit": shirt}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--cases", nargs="+", choices=[*GARMENTS, *cases], default=[*GARMENTS, *cases]
    )
    parser.add_argument("--out", type=Path, help="a folder in which to keep what is written")
    options = parser.parse_args()
    report.machine()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.out or Path(scratch)).mkdir(exist_ok=True)
        if names := [x for x in options.cases if x in GARMENTS]:
            garments(folder, names)
        for name in (x for x in options.cases if x in cases):
            cases[name](folder)


if __name__ == "__main__":
    main()
