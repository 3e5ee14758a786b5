"""The smooth derivative of a pose after contact with friction, beside the trend of 16 runs."""

import fabric_scenes as scenes
import jax
import numpy as np
import report

from jaxsim import cloth

SCENES = {
    "A fold, 1.5 s": scenes.folded_towel,
    "Dragged onto a box, 1.5 s": scenes.dragged_towel,
    "Dragged on until it slips off, 2 s": lambda: scenes.dragged_towel(120),
}
FACTORS = ("Path", "Bending", "Friction")
#: A derivative is noisy, so it is taken with all three factors at each of these.
PLACES = (0.98, 1.0, 1.01)


def main() -> None:
    report.machine()
    report.table("Scene", "By", "The trend's error", "Sizes", "Cosines")
    for name, scene in SCENES.items():
        pose = scene().last_pose(cloth.FABRICS["cotton"], "smooth")
        simulate, differentiate = jax.jit(pose), jax.jit(jax.jacfwd(pose))
        derivatives = [differentiate(np.full(3, x, np.float32)) for x in PLACES]
        for index, factor in enumerate(FACTORS):
            slope, error = scenes.trend(simulate, index)
            found = np.transpose([scenes.agreement(x[..., index], slope) for x in derivatives])
            cells = (", ".join(f"{x:.2f}" for x in row) for row in found)
            report.row(name, factor, f"{error:.0%}", *cells)


if __name__ == "__main__":
    main()
