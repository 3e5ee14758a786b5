"""Scenes with many knobs, so that many derivatives share one compiled program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import geometry, render
from jaxsim.geometry import compose, rotate, scale, translate

SIZE = 16
TERMS = ("interior", "primary_edge", "secondary_edge")


def level(centre, size):
    """The matrix of a flat shape that faces up."""
    return compose(translate(centre), rotate((1, 0, 0), -np.pi / 2), scale(size))


def overhead(centre, size):
    return compose(translate(centre), rotate((1, 0, 0), np.pi / 2), scale(size))


def cube():
    corners = np.array([[x, y, z] for x in (-1.0, 1) for y in (-1, 1) for z in (-1, 1)])
    quads = np.array(
        [[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]]
    )
    return geometry.triangle_mesh(corners, np.vstack([quads[:, :3], quads[:, [0, 2, 3]]]))


def doughnut(around=12, across=7):
    """A smooth, closed mesh whose UVs have a seam each way."""
    u, v = np.meshgrid(np.arange(around + 1) / around, np.arange(across + 1) / across)
    a, b = 2 * np.pi * u[:-1, :-1], 2 * np.pi * v[:-1, :-1]
    ring = 0.65 + 0.35 * np.cos(b)
    vertices = np.stack([ring * np.cos(a), 0.35 * np.sin(b), ring * np.sin(a)], axis=-1)
    uv_faces = np.asarray(geometry.grid_mesh(around + 1, across + 1).faces)
    row, column = divmod(uv_faces, around + 1)
    return geometry.triangle_mesh(
        vertices.reshape(-1, 3),
        row % across * around + column % around,
        uvs=np.stack([u, v], axis=-1).reshape(-1, 2),
        uv_faces=uv_faces,
        smooth=True,
    )


DOUGHNUT = doughnut()


@dataclass(frozen=True)
class Studio:
    """`build(**knobs)` gives a scene and a camera."""

    build: Callable
    defaults: dict
    max_depth: int

    def knobs(self, **changes):
        return {k: np.float32(v) for k, v in (self.defaults | changes).items()}

    def rates(self, **rates):
        return {k: v * 0 + np.float32(rates.get(k, 0)) for k, v in self.knobs().items()}

    def image(self, knobs, key, **options):
        return render.image(*self.build(**knobs), key=key, max_depth=self.max_depth, **options)

    @cached_property
    def picture(self):
        return jax.jit(lambda knobs, key: self.image(knobs, key, samples=1024))

    @cached_property
    def terms(self):
        """The three terms of the derivative along `rates`, each from a render of its own."""

        def terms(knobs, rates, key):
            def alone(knobs):
                counts = [{f"{k}_samples": 256 * (k == term) for k in TERMS} for term in TERMS]
                return jnp.stack([self.image(knobs, key, **count) for count in counts])

            return jax.jvp(alone, (knobs,), (rates,))[1]

        return jax.jit(terms)


def _yard(
    block, *, eye, target, up, fov, shift, box, turn, curl, road, lamp, glow, panel, tint, size
):
    """A box and an open, curled sheet, over a road that runs on behind the camera."""
    sheet = geometry.grid_mesh(7, 2)
    along, _, across = sheet.vertices.T
    angle = curl * along
    curled = jnp.stack([jnp.sin(angle) / curl * 2, (1 - jnp.cos(angle)) / curl * 2, across], axis=1)
    placed = [
        (block, compose(translate(box), rotate((1, 2, 0.5), turn), scale(0.25))),
        (sheet.with_vertices(curled), translate((0.1, 0.1, -0.6))),
    ]
    whole = scale(size)
    objects = [
        *(
            render.Object(m.transformed(compose(whole, at)), render.Diffuse(tint))
            for m, at in placed
        ),
        render.Object(
            geometry.Rectangle(compose(whole, level((0, 0, 3), jnp.stack([road, 5, 1])))),
            render.Diffuse(0.6),
        ),
        render.Object(
            geometry.Rectangle(compose(whole, overhead((0.5, 3, 0.5), 0.4))),
            render.Diffuse(0.0),
            emission=panel,
            two_sided=False,
        ),
    ]
    scene = render.Scene(objects, lights=[render.PointLight(lamp * size, glow * size**2)])
    return scene, render.Camera(eye * size, target * size, up, fov, SIZE, SIZE, shift=shift)


YARD = Studio(
    partial(_yard, cube()),
    {
        "eye": (-0.4, 1.6, 2.6),
        "target": (0, 0.2, 0),
        "up": (0.05, 1, 0),
        "fov": 0.8,
        "shift": (0, 0),
        "box": (-0.5, 0.5, 0.1),
        "turn": 0.5,
        "curl": 3.6,
        "road": 1.3,
        "lamp": (0.3, 2.2, -0.7),
        "glow": 8,
        "panel": 20,
        "tint": (0.9, 0.6, 0.3),
        "size": 1,
    },
    max_depth=2,
)
_CORNERS = np.asarray(cube().vertices)[np.ravel(cube().faces)]
#: The box's faces share no vertices.
LOOSE_YARD = replace(
    YARD, build=partial(_yard, geometry.triangle_mesh(_CORNERS, np.arange(36).reshape(12, 3)))
)


def _rounds(*, ball, stretch, disk, tilt, sun, radius, glow, sky):
    """An ellipsoid and a disk over a round floor, under a glowing ball and an even sky."""
    objects = [
        render.Object(
            geometry.Sphere(compose(translate(ball), rotate((1, 1, 1), 0.4), scale(stretch))),
            render.Diffuse((0.9, 0.3, 0.2)),
        ),
        render.Object(
            geometry.Disk(compose(translate(disk), rotate((1, 0.3, 0), tilt), scale(0.4))),
            render.Diffuse((0.1, 0.4, 0.9)),
        ),
        render.Object(geometry.Disk(level((0, 0, 0), 1.8)), render.Diffuse(0.6)),
        render.Object(
            geometry.Sphere(compose(translate(sun), scale(radius))),
            render.Diffuse(0.0),
            emission=glow,
        ),
    ]
    camera = render.Camera((0.2, 1.8, 2.8), (0, 0.3, 0), (0, 1, 0), 0.8, SIZE, SIZE)
    return render.Scene(objects, environment=render.Environment(sky)), camera


ROUNDS = Studio(
    _rounds,
    {
        "ball": (-0.5, 0.7, 0),
        "stretch": (0.45, 0.3, 0.35),
        "disk": (0.55, 0.6, 0.1),
        "tilt": -1.0,
        "sun": (0.1, 3, -1),
        "radius": 0.4,
        "glow": 30,
        "sky": 0.3,
    },
    max_depth=2,
)


def _gallery(*, offset, spin, bulge, texels, coat, ior, brush, heading, sky):
    """A textured plastic doughnut over brushed metal, under a map, with one more reflection."""
    mesh = DOUGHNUT.with_vertices(DOUGHNUT.vertices.at[:12, 0].multiply(bulge))
    mesh = mesh.transformed(
        compose(translate(offset), rotate((1, 0, 0), 0.5), rotate((0, 1, 0), spin))
    )
    paint = render.Plastic(render.Texture(texels, wrap="clamp"), coat, ior=ior)
    objects = [
        render.Object(mesh, paint),
        render.Object(
            geometry.Rectangle(level((0, 0, 0), 1.5)), render.Conductor(0.8, brush[0], brush[1])
        ),
    ]
    environment = render.Environment(sky, to_world=rotate((0.3, 1, 0), heading))
    camera = render.Camera((0.2, 1.8, 2.8), (0, 0.45, 0), (0, 1, 0), 0.8, SIZE, SIZE)
    return render.Scene(objects, environment=environment), camera


GALLERY = Studio(
    _gallery,
    {
        "offset": (0, 0.85, 0),
        "spin": -1.3,
        "bulge": 1,
        "texels": np.linspace(0.1, 0.9, 36).reshape(3, 3, 4).transpose(1, 2, 0)
        * np.linspace(0.1, 1, 4)[None, :, None],
        "coat": 0.3,
        "ior": 1.5,
        "brush": (0.25, 0.5),
        "heading": 0.3,
        "sky": 0.2 + 2 * np.random.default_rng(0).random((5, 8, 3)) ** 3,
    },
    max_depth=3,
)
