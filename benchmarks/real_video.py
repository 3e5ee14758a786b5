"""Reconstruct a real cloth from one video, and score that against a depth camera's points.

The recording is scene R1 of φ-SfT (Kairanda and others, 2022), with the template of Stotko, Wandel
and Klein (2024). It is looked for in JAXSIM_SAMPLES. The other clips are rendered by Mitsuba.
"""

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import report
import video_clips
from scipy.spatial import KDTree

from jaxsim import fitting, geometry, io

SAMPLES = os.environ.get("JAXSIM_SAMPLES", Path(__file__).parents[2] / "shared" / "samples")
POINTS = 20_000
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no-edges": {"edges": False},
    "exact": {"derivative": "exact"},
}
CLIPS = ("blown-cloth", "curtain", "late", "droop")


class Case(NamedTuple):
    template: geometry.Mesh
    video: io.Video
    pinned: tuple[int, ...]
    clouds: dict[int, np.ndarray]  # the true surface in some frames

    def score(self, poses: np.ndarray) -> float:
        """The mean Chamfer distance in 10⁻⁴ m²: the mean squared distances, both ways, added."""
        scores = []
        for frame, cloud in self.clouds.items():
            ours = on_surface(poses[frame], self.template.faces)
            ways = KDTree(ours).query(cloud)[0], KDTree(cloud).query(ours)[0]
            scores.append(sum(np.mean(way**2) for way in ways))
        return 1e4 * float(np.mean(scores))


def on_surface(pose: np.ndarray, faces: Any) -> np.ndarray:
    corners, random = np.float64(pose)[np.asarray(faces)], np.random.default_rng(0)
    areas = np.linalg.norm(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1)), axis=1)
    chosen = random.choice(corners, POINTS, p=areas / areas.sum())
    return np.einsum("pk,pki->pi", random.dirichlet([1, 1, 1], POINTS), chosen)


def blown_cloth(samples: Path) -> Case:
    """Read as `jaxsim reconstruct` reads it."""
    folder = samples / "real" / "blown-cloth"
    files = {"camera": folder / "camera.json", "masks": folder / "masks"}
    video = io.load_video(folder / "frames", **files, fps=30, max_width=960)
    clouds = {int(path.stem): np.load(path) for path in sorted(folder.glob("clouds/*.npy"))}
    return Case(io.load_mesh(folder / "template.obj"), video, (0, 992), clouds)


def rendered(name: str, folder: Path) -> Case:
    shot = getattr(video_clips, name)()
    poses = video_clips.save(shot, folder)
    frames = np.linspace(0, len(poses) - 1, 6).round().astype(int)
    clouds = {i: on_surface(poses[i], shot.mesh.faces) for i in frames}
    video = io.load_video(folder / "clip.mp4", masks=folder / "masks")
    return Case(shot.mesh.with_vertices(poses[0]), video, shot.pinned, clouds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clips", nargs="+", choices=CLIPS, default=CLIPS)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    options = parser.parse_args()
    report.machine()
    report.table("Clip", "Run", "Score", "Left still", "Minutes", "Peak GB")
    for name in options.clips:
        with tempfile.TemporaryDirectory() as folder:
            real = name == CLIPS[0]
            case = blown_cloth(Path(SAMPLES)) if real else rendered(name, Path(folder))
        still = case.score(np.stack([case.template.vertices] * len(case.video.times)))
        for variant in options.variants if real else ["default"]:
            began = time.perf_counter()
            found = fitting.reconstruct(
                case.template, case.video, pinned=case.pinned, progress=False, **VARIANTS[variant]
            )
            minutes = (time.perf_counter() - began) / 60
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            score = case.score(found.positions)
            report.row(
                name, variant, f"{score:.2f}", f"{still:.0f}", f"{minutes:.1f}", f"{peak:.1f}"
            )


if __name__ == "__main__":
    main()
