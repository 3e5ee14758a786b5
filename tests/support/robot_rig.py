"""Synthetic takes of a sheet that one tool swings by two corners, with all of a real rig's faults.

The cloth follows pins at short frames, so it shares neither the fit's grip nor its time steps.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from jaxsim import cloth, geometry

SIZE, EPOCH = 0.3, 1_700_000_000 * 10**9
#: From y up to the robot's z up.
Z_UP = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
#: The tool points down, and so is half a turn from the base's axes.
AT_REST = Rotation.from_rotvec(np.pi * np.array([0.6, 0.8, 0]))
CAMERA = Rotation.from_euler("x", -1.6), np.array([0.1, -1.5, 0.2])


@dataclass(frozen=True)
class Rig:
    """The truth. Vectors are in the robot's axes, with the tool at rest."""

    side: int = 5
    fabric: cloth.Fabric = cloth.FABRICS["jersey"]
    air: float = 2.4
    delay: float = 0.43
    jitter: float = 0.0
    noise: float = 0.002
    grip: tuple = (-0.03, 0.01, -0.09)  # from the tool to the middle of the top edge
    heading: float = 0.2
    camera_turn: tuple = (0.03, 0.0, 0.0)  # about the cloth's middle


def tool(times, *, hertz=0.8, home=(0.0, -0.4, 0.35)):
    """Its positions and its turns from rest. It waits for half a second, and then swings."""
    t = np.maximum(times - 0.5, 0)
    ramp = 1 - np.exp(-((t / 0.5) ** 2))
    waves = ramp[:, None] * np.sin(2 * np.pi * hertz * t[:, None] * [0.7, 1.0, 1.3])
    return home + waves * [0.03, 0.09, 0.02], Rotation.from_rotvec(
        waves[:, ::-1] * [0.2, 0.05, 0.2]
    )


@cache
def motion(rig, seconds, **path):
    """The times, the positions and the faces, as a camera with the rig's error sees them."""
    flat = geometry.grid_mesh(rig.side, rig.side, size=(SIZE, SIZE))
    x, y, z = np.asarray(flat.vertices).T
    shape = Rotation.from_euler("z", rig.heading).apply(np.c_[x - SIZE / 2, y, -z]) + rig.grip
    times, corners = np.arange(-239, 120 * seconds + 1) / 120, [0, rig.side - 1]
    places, turns = tool(times, **path)
    pins = places[:, None] + shape[corners] @ turns.as_matrix().mT
    model = cloth.build(flat.with_vertices(places[0] + shape), pinned=corners)
    air = cloth.Wind((0, 0, 0), drag=rig.air, lift=rig.air / 1.2)
    world, state = cloth.World(gravity=(0, 0, -9.81), wind=air), cloth.initial_state(model)
    options = {"frame_dt": 1 / 120, "solver": "auto"}
    options["substeps"] = 2 * cloth.suggest_substeps(model, rig.fabric, **options)
    controls = cloth.Control(pin_positions=pins)
    found = cloth.rollout(
        model, rig.fabric, world, state, frames=len(times), controls=controls, **options
    )
    middle = tool(np.zeros(1))[0] + shape.mean(axis=0)
    seen = (np.asarray(found.positions) - middle) @ Rotation.from_rotvec(
        rig.camera_turn
    ).as_matrix().T
    return times, seen + middle, np.asarray(flat.faces)


def write_take(folder, name, rig, seconds, *, seed=0, **path):
    """Write `name_tcp.csv`, `name_mesh.csv` and `camera.csv`, as rostopic exports them."""
    random, header = np.random.default_rng(seed), "%time,field.header.seq,field.header.stamp"

    def write(file, columns, stamps, rows):
        lines = [f"{header},field.header.frame_id," + ",".join(f"field.{x}" for x in columns)]
        for number, (stamp, row) in enumerate(zip(stamps, rows, strict=True)):
            nanoseconds = EPOCH + round(1e9 * stamp)
            lines.append(f"{nanoseconds},{number},{nanoseconds},base," + ",".join(map(str, row)))
        Path(folder, file).write_text("\n".join(lines) + "\n")

    pose = [*(f"position.{x}" for x in "xyz"), *(f"orientation.{x}" for x in "xyzw")]
    write("camera.csv", pose, [0], [[*CAMERA[1], *CAMERA[0].as_quat()]])
    stamps = np.repeat(np.arange(20 * seconds + 1) / 20, 2)
    places, turns = tool(stamps, **path)
    write(
        f"{name}_tcp.csv",
        [f"pose.{x}" for x in pose],
        stamps,
        np.c_[places, (turns * AT_REST).as_quat()],
    )

    times, positions, faces = motion(rig, seconds, **path)
    stamps = np.cumsum(random.uniform(0.06, 0.12, 20 * seconds))
    stamps = stamps[(stamps < seconds) & (stamps - rig.delay < seconds - 0.1)]
    rows = []
    for time in stamps - rig.delay + random.normal(0, rig.jitter, len(stamps)):
        frame, share = divmod(np.interp(time, times, np.arange(len(times))), 1)
        here, then = positions[int(frame)], positions[min(int(frame) + 1, len(times) - 1)]
        corners = (here + share * (then - here))[random.choice(faces, 64)]
        points = np.einsum("pk,pkx->px", random.dirichlet(np.ones(3), 64), corners)
        points = CAMERA[0].inv().apply(points + random.normal(0, rig.noise, (64, 3)) - CAMERA[1])
        points[random.random(64) < 0.01] = np.nan
        rows.append([8, *points.T.ravel()])
    write(
        f"{name}_mesh.csv", ["size", *(f"{x}{i}" for x in "xyz" for i in range(64))], stamps, rows
    )
