"""Flat-shaded triangles, painted from back to front in a parallel projection."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxsim._checks import Numbers
from jaxsim._normals import face_normals
from jaxsim.geometry import Mesh

if TYPE_CHECKING:
    from PIL.Image import Image

_FRONT, _BACK = (0.25, 0.52, 0.85), (0.95, 0.62, 0.3)
_LIGHT = np.array([0.35, 0.6, 0.72])  # in the view's axes
_OVERSAMPLING = 2


class View(NamedTuple):
    axes: np.ndarray  # rows: right, up and towards the viewer
    centre: np.ndarray
    span: float


def view_of(points: np.ndarray) -> View:
    """A view from above the front right that takes in all of `points`."""
    towards = np.array([0.5, 0.36, 0.79])
    towards /= np.linalg.norm(towards)
    right = np.cross([0, 1, 0], towards)
    right /= np.linalg.norm(right)
    axes = np.stack([right, np.cross(towards, right), towards])
    seen = points.reshape(-1, 3) @ axes.T
    low, high = seen.min(axis=0), seen.max(axis=0)
    return View(axes, (low + high) / 2, 1.1 * float((high - low)[:2].max()) or 1.0)


def draw(
    vertices: np.ndarray,
    faces: np.ndarray,
    view: View,
    size: int,
    *,
    colours: np.ndarray | None = None,
) -> "Image":
    """A square picture. `colours` is RGB per face; without it the two sides differ in colour."""
    from PIL import Image, ImageDraw

    corners = ((vertices @ view.axes.T - view.centre) / view.span)[faces]
    normals = face_normals(corners)
    if colours is None:
        colours = np.where(normals[:, 2:] >= 0, _FRONT, _BACK)
    shaded = (255 * colours * (0.45 + 0.55 * np.abs(normals @ _LIGHT))[:, None]).astype(int)

    side = size * _OVERSAMPLING
    pixels = (corners[..., :2] * [1, -1] + 0.5) * side
    order = np.argsort(corners[..., 2].mean(axis=1))
    image = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(image)
    for points, fill in zip(
        pixels[order].reshape(-1, 6).tolist(), shaded[order].tolist(), strict=True
    ):
        pen.polygon(points, fill=tuple(fill))
    return image.reduce(_OVERSAMPLING)


def to_palette(image: "Image") -> "Image":
    """A two-sided picture in one fixed palette, so that colours hold steady from frame to frame."""
    from PIL import Image

    # Each side from black, through its own colour, to the white background.
    ramps = [
        np.interp(np.linspace(0.4, 2, 128), [0, 1, 2], [0, channel, 1])
        for channel in (*_FRONT, *_BACK)
    ]
    palette = Image.new("P", (1, 1))
    entries = (255 * np.reshape(ramps, (2, 3, -1)).swapaxes(1, 2)).round().astype(np.uint8)
    palette.putpalette(entries.tobytes())
    return image.quantize(palette=palette, dither=Image.Dither.NONE)


def poses(name: str, value: Numbers, mesh: Mesh, *, frames: bool) -> np.ndarray:
    """`value` as finite positions of the mesh's vertices, with a frame axis if `frames`."""
    array = np.asarray(value, np.float64)
    if array.ndim != 2 + frames or array.shape[-2:] != mesh.vertices.shape or not array.size:
        raise ValueError(
            f"{name} must have shape ({'frames, ' * frames}{len(mesh.vertices)}, 3), "
            f"but its shape is {array.shape}."
        )
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite to be drawn, but it holds NaN or infinity.")
    return array
