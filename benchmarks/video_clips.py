"""Videos of a known motion, as a phone would take them: rendered by Mitsuba, and saved as H.264.

The cloth is printed, and hangs before a mottled wall. A hand passes in front of it.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import av
import jax.numpy as jnp
import numpy as np
from scipy.ndimage import gaussian_filter

from jaxsim import cloth, geometry, io, render

FPS, SIZE = 30, 0.5


class Shot(NamedTuple):
    mesh: geometry.Mesh
    pinned: tuple[int, ...]
    fabric: cloth.Fabric
    wind: Any
    camera: render.Camera
    skipped: int  # frames before the camera starts
    frames: int

    def motion(self) -> np.ndarray:
        model = cloth.build(self.mesh, pinned=self.pinned)
        poses = cloth.rollout(
            model, self.fabric, cloth.World(wind=self.wind), cloth.initial_state(model),
            frames=self.skipped + self.frames - 1, frame_dt=1 / FPS, solver="auto",
        ).positions  # fmt: skip
        return np.concatenate([self.mesh.vertices[None], poses])[self.skipped :]


def sheet(side: int) -> geometry.Mesh:
    """Upright, with its first row on top."""
    flat = geometry.grid_mesh(side, side, size=(SIZE, SIZE))
    return flat.transformed(geometry.rotate((1, 0, 0), np.pi / 2))


def _camera(origin: tuple[float, ...]) -> render.Camera:
    return render.Camera(origin, (0.25, -0.24, 0.0), (0, 1, 0), 0.85, 400, 300)


#: The mean wind of `late`, in m/s.
WIND = np.array([0.5, 0.0, -1.5])


def late() -> Shot:
    """Cotton on two corners in a wind that varies by a fifth. It moves before the camera starts."""

    def wind(_: Any, time: Any) -> Any:
        return WIND * (1 + 0.2 * jnp.sin(np.pi * time))

    return Shot(
        sheet(24), (0, 23), cloth.FABRICS["cotton"], wind, _camera((0.7, -0.1, 1.1)), 11, 61
    )


def curtain() -> Shot:
    """Silk on a rail, with waves that travel along it and blow it towards the camera."""

    def wind(x: Any, time: Any) -> Any:
        wave = jnp.sin(9 * x[0] - 6 * time)
        return jnp.minimum(2 * time, 1) * jnp.array([0.3, 0.0, 0.7 + 0.5 * wave])

    pins = (*range(25),)
    return Shot(sheet(25), pins, cloth.FABRICS["silk"], wind, _camera((0.1, -0.2, 1.3)), 0, 41)


def droop() -> Shot:
    """Denim that is held along half its top. The other half droops into a fold, in a side wind."""
    wind, pins = (-1.0, 0.0, -1.5), (*range(13),)
    return Shot(sheet(25), pins, cloth.FABRICS["denim"], wind, _camera((0.5, 0.0, 1.2)), 0, 41)


def mottled(seed: int, blur: float) -> np.ndarray:
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(256, 256, 3)), (blur, blur, 0))
    return np.float32(0.42 + 0.33 * np.tanh(2 * noise / noise.std()))


def _rendered(shot: Shot, poses: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    import mitsuba as mi

    mi.set_variant("scalar_rgb")
    place, camera = mi.ScalarTransform4f, shot.camera

    def painted(texture: np.ndarray) -> dict[str, Any]:
        colour = {"type": "bitmap", "bitmap": mi.Bitmap(texture), "raw": True}
        return {"type": "twosided", "bsdf": {"type": "diffuse", "reflectance": colour}}

    properties = mi.Properties()
    properties["bsdf"] = mi.load_dict(painted(mottled(0, 3.0)))
    mesh = mi.Mesh("cloth", len(poses[0]), len(shot.mesh.faces), properties, True, True)
    buffers = mi.traverse(mesh)
    buffers["faces"] = np.uint32(shot.mesh.faces).ravel()
    buffers["vertex_texcoords"] = np.asarray(shot.mesh.uvs).ravel()
    film = {"type": "hdrfilm", "width": camera.width, "height": camera.height}
    sensor = {
        "type": "perspective",
        "fov": np.degrees(camera.fov_x),
        "to_world": place().look_at(camera.origin, camera.target, camera.up),
        "film": film | {"rfilter": {"type": "box"}, "pixel_format": "rgba"},
        "sampler": {"type": "multijitter"},
    }
    wall = {"type": "rectangle", "to_world": place().translate([0, 0, -1.0]).scale(2.5)}
    stage = {
        "type": "scene",
        "sensor": sensor,
        "cloth": mesh,
        "wall": wall | {"bsdf": painted(mottled(1, 1.5))},
        "lamp": {"type": "point", "position": [-0.8, 0.9, 1.8], "intensity": _grey(12.0)},
        "fill": {"type": "directional", "direction": [-0.4, 0.1, -1], "irradiance": _grey(1.0)},
    }
    for number, pose in enumerate(poses):
        buffers["vertex_positions"] = pose.ravel()
        buffers.update()
        along = np.array([1.6 * number / len(poses) - 0.5, -0.24, 0.45])
        hand = {"type": "sphere", "center": along.tolist(), "radius": 0.045}
        scene = mi.load_dict(stage | {"hand": hand}, optimize=False)
        direct = mi.load_dict({"type": "direct", "emitter_samples": 2, "bsdf_samples": 0})
        colours = np.array(mi.render(scene, integrator=direct, spp=4, seed=number))[..., :3]
        bare = {"type": "scene", "sensor": sensor}
        whole, hidden = (
            np.array(mi.render(mi.load_dict(bare | x, optimize=False), integrator=direct, spp=4))
            for x in ({"cloth": mesh}, {"hand": hand})
        )
        yield colours, whole[..., 3] * (1 - hidden[..., 3])


def _grey(value: float) -> dict[str, Any]:
    return {"type": "rgb", "value": value}


def save(shot: Shot, folder: Path) -> np.ndarray:
    """Write clip.mp4, masks/ and camera.json, and return the true poses."""
    poses = shot.motion()
    (folder / "masks").mkdir(parents=True)
    io.save_camera(folder / "camera.json", shot.camera)
    with av.open(str(folder / "clip.mp4"), "w") as file:
        stream = file.add_stream("libx264", FPS, {"crf": "20"})
        stream.codec_context.width, stream.codec_context.height = (
            shot.camera.width,
            shot.camera.height,
        )
        for number, (colours, mask) in enumerate(_rendered(shot, poses)):
            io.save_image(folder / "masks" / f"{number:03}.png", np.float32(mask > 0.5), srgb=False)
            levels = np.uint8(255 * colours.clip(0, 1) ** (1 / 2.2) + 0.5)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(levels, format="rgb24")))
        file.mux(stream.encode())
    return poses


def roughly(camera: render.Camera, seed: int) -> render.Camera:
    """Turned by 2° and moved by 3 cm."""
    axis, shift = np.random.default_rng(seed).normal(size=(2, 3))
    turn = np.asarray(geometry.rotate(axis, np.radians(2)))[:3, :3]
    origin = np.asarray(camera.origin) + 0.03 * shift / np.linalg.norm(shift)
    ahead = turn @ np.subtract(camera.target, camera.origin)
    return replace(camera, origin=origin, target=origin + ahead, up=turn @ np.asarray(camera.up))
