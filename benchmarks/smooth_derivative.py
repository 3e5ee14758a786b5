"""The exact and the smooth derivative of a pose after two seconds, beside the trend of 16 runs."""

import argparse
from itertools import chain

import fabric_scenes as scenes
import jax
import numpy as np
import report

from jaxsim import cloth

SCENES = {"Towel": scenes.shaken_towel, "T-shirt": scenes.swung_shirt, "Skirt": scenes.swung_skirt}
FACTORS = ("Pins", "Bending", "Air")


def compare(name: str, swing: scenes.Swing, preset: str) -> None:
    exact, smooth = (swing.last_pose(cloth.FABRICS[preset], way) for way in ("exact", "smooth"))
    derivatives = [jax.jit(jax.jacfwd(pose))(np.ones(3, np.float32)) for pose in (exact, smooth)]
    simulate = jax.jit(exact)
    for index, factor in enumerate(FACTORS):
        slope, error = scenes.trend(simulate, index)
        found = (scenes.agreement(each[..., index], slope) for each in derivatives)
        cells = ((report.number(size, 2), f"{cosine:.2f}") for size, cosine in found)
        moves = 1e2 * np.linalg.norm(slope) / len(slope) ** 0.5
        report.row(name, f"`{preset}`", factor, f"{moves:.1f}", f"{error:.0%}", *chain(*cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = [*SCENES] if scenes.SAMPLES.is_dir() else ["Towel"]
    parser.add_argument("--scenes", nargs="+", choices=known, default=known)
    parser.add_argument("--presets", nargs="+", choices=[*cloth.FABRICS], default=[*cloth.FABRICS])
    options = parser.parse_args()
    report.machine()
    report.table(
        "Scene", "Preset", "By", "Trend, mm for 10%", "Its error", "Exact size", "Exact cosine",
        "Smooth size", "Smooth cosine",
    )  # fmt: skip
    for name in options.scenes:
        for preset in options.presets:
            compare(name, SCENES[name](), preset)


if __name__ == "__main__":
    main()
