"""U3M physics documents for made-up fabrics, whose forces have closed forms."""

import numpy as np
from scipy.integrate import quad

GRAM_FORCE = 9.80665e-3


def strip(length, moves):
    """`length` in cm, and each move as distances in cm and forces in N."""
    tree = [np.c_[distances, forces / GRAM_FORCE].ravel().tolist() for distances, forces in moves]
    return {"length": length, "width": 5, "samplesTree": tree}


def stretch_test(length, modulus, beta, offset):
    """Two pulls of a strip with no Poisson's ratio, and their weaker returns."""
    moves = []
    for most in 1.05, 1.1:
        ratio = np.linspace(0.98, most, 13)
        e = np.maximum(ratio**2 - 1, 0) / 2
        force = 0.05 * ratio * modulus * e * (1 + beta * e**2)
        moves += [
            (length * ratio, force + offset),
            (length * ratio[::-1], force[::-1] / 2 + offset),
        ]
    return strip(length, moves)


def loop_test(length, rigidity, offset, friction):
    """A clamped elastica is four swings of a pendulum, each from its greatest angle to none."""
    distances, pushes = [], []
    for greatest in np.linspace(0.5, 1.3, 6):
        m = np.sin(greatest / 2) ** 2
        swing = quad(lambda t, m=m: (1 - m * np.sin(t) ** 2) ** -0.5, 0, np.pi / 2)[0]
        cosines = quad(
            lambda t, m=m: (1 - 2 * m * np.sin(t) ** 2) * (1 - m * np.sin(t) ** 2) ** -0.5,
            0,
            np.pi / 2,
        )[0]
        distances.append(length * cosines / swing)
        pushes.append(0.05 * rigidity * (4 * swing / (length / 100)) ** 2)
    distances, forces = np.array(distances), offset - np.array(pushes)
    return strip(
        length, [(distances, forces - friction), (distances[::-1], forces[::-1] + friction)]
    )


def document(*, modulus=400.0, beta=0.0, rigidities=(4e-6, 9e-6, 6e-6), zero=0.0):
    """`zero` is the sensor's error in the loop tests, in N."""
    raw = {"M": 150}
    for letter, rigidity in zip("LWB", rigidities, strict=True):
        raw[letter] = {
            "S1": stretch_test(2.0, modulus, beta, offset=-0.01),
            "S2": stretch_test(8.0, modulus, beta, offset=0.03),
            "U1": loop_test(2.0, rigidity, zero + 0.003, friction=0.002),
            "D1": loop_test(2.0, rigidity, zero - 0.003, friction=0.002),
            "D2": loop_test(8.0, rigidity, zero, friction=0.0),
        }
    return {"schema": "1.1", "custom": None, "raw_data": raw}
