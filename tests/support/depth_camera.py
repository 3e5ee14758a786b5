"""Synthetic recordings: a gripper shakes a sheet, and a depth camera watches from one side."""

import jax
import numpy as np
from newton_cloth import Sheet
from scipy.spatial.transform import Rotation

from jaxsim import cloth, geometry, io, rays

FABRIC = cloth.Fabric(density=0.3, stretch=200.0, bending=1e-4, damping=0.002, wrinkles=False)
DRAG, SIZE, RADIUS = 1.5, 0.24, 0.045
EPOCH = 1_790_000_000.0  # the Unix time at which each recording starts
CAMERA = np.array([0.25, 0.05, 0.8])


def hanging_sheet(side):
    """A square in the plane z = 0, with the middle of its top edge at the origin."""
    mesh = geometry.grid_mesh(side, side, size=(SIZE, SIZE))
    x, _, z = np.asarray(mesh.vertices).T
    return geometry.triangle_mesh(np.stack([x - SIZE / 2, -z, 0 * x], axis=1), mesh.faces)


def pose(t):
    """The gripper's position and rotation vector. It sways, nods and twists, from rest at t = 0."""
    t = np.maximum(t, 0)
    ramp = 1 - np.exp(-((t / 0.25) ** 2))
    sway, nod, twist = (ramp * np.sin(2 * np.pi * hertz * t) for hertz in (1.3, 0.8, 1.1))
    position = np.stack([0.01 * nod, 0.01 * twist, 0.03 * sway], axis=-1)
    return position, np.stack([0.5 * nod, 0.4 * twist, 0 * t], axis=-1)


def gripper_path(seconds):
    """The robot's log, at 125 Hz. It starts before the camera does, and ends after."""
    times = np.arange(-0.103, seconds + 0.1, 0.008)
    return io.GripperPath(EPOCH + times, *pose(times), np.ones(len(times), bool))


def frame_times(seconds):
    """About 30 frames a second, each up to 4 ms early or late."""
    times = np.linspace(0, seconds, round(30 * seconds) + 1)
    times[1:-1] += np.random.default_rng(0).uniform(-0.004, 0.004, len(times) - 2)
    return times


def true_motion(mesh, times, *, fabric=FABRIC, hung=0.0):
    """SciPy's motion of the sheet, after it has hung from the gripper for `hung` seconds."""
    sheet = Sheet(mesh.vertices, mesh.faces, fabric)
    held, start = np.linalg.norm(sheet.rest, axis=1) <= RADIUS, sheet.rest

    def carried(t):
        position, rotation = pose(t)
        return position + Rotation.from_rotvec(rotation).apply(sheet.rest[held])

    if hung:
        start = sheet.motion(start, [-hung, 0], 20.0, held, carried)[-1]
    return sheet.motion(start, times, DRAG, held, carried)


def hits(mesh, positions, times, *, pixels=80):
    """For each frame, where the camera's rays first hit the cloth, and where the gripper.

    The gripper is a ball around the fingers, and an arm that reaches in across the view.
    """
    forward = (0, -SIZE / 2, 0) - CAMERA
    forward /= np.linalg.norm(forward)
    right = np.cross(forward, (0, 1, 0))
    right /= np.linalg.norm(right)
    u, v = (x.reshape(-1, 1) for x in np.meshgrid(*[np.linspace(-0.25, 0.25, pixels)] * 2))
    ray = rays.Ray(CAMERA, forward + u * right + v * np.cross(right, forward))

    @jax.jit
    def look(vertices, position):
        hand = geometry.translate(position)
        arm = geometry.compose(
            geometry.translate((0.02, -0.03, 0.2)), geometry.scale((0.02, 0.02, 0.2))
        )
        ball = geometry.Sphere(geometry.compose(hand, geometry.scale(RADIUS)))
        shapes = [mesh.with_vertices(vertices), ball, geometry.Sphere(hand @ arm)]
        surface = rays.intersect(rays.prepare(shapes), ray)
        return surface.point, surface.shape

    seen = [jax.device_get(look(*each)) for each in zip(positions, pose(times)[0], strict=True)]
    return [(points[shape == 0], points[shape > 0]) for points, shape in seen]


def noisy_clouds(frames, times, *, seed, noise=0.002, outliers=0.05):
    """Gaussian noise on each coordinate, and a share of points thrown anywhere near the cloth."""
    random, clouds = np.random.default_rng(seed), []
    for index, (points, time) in enumerate(zip(frames, times, strict=True)):
        points = points + random.normal(0, noise, points.shape)
        stray = random.random(len(points)) < outliers
        points[stray] = random.uniform((-0.2, -0.3, -0.2), (0.2, 0.1, 0.2), (stray.sum(), 3))
        clouds.append(io.PointCloud(np.float32(points), 0, f"frame{index}.npy", EPOCH + time))
    return clouds
