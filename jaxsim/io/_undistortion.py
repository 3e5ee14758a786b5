"""Frames as a pinhole camera would have taken them."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._distortion import Distortion, to_pixels, to_plane

if TYPE_CHECKING:
    from jaxsim.render import Camera

_ZOOMS = 1.01 ** np.arange(71)  # up to 2


class Undistortion(NamedTuple):
    """Where each pixel of the pinhole camera lies in a frame, and that camera's zoom."""

    sources: np.ndarray
    zoom: float

    @staticmethod
    def of(camera: Camera, distortion: Distortion) -> Undistortion:
        """It zooms in if it must, so that the frame covers every pixel."""
        size = np.array([camera.height, camera.width])
        fx = camera.width / (2 * np.tan(float(np.asarray(camera.fov_x)) / 2))
        fy = fx * float(np.asarray(camera.aspect))
        cx, cy = (size[::-1] - 1) / 2 + np.asarray(camera.shift)
        matrix = np.array([[fx, fy * float(np.asarray(camera.skew)), cx], [0, fy, cy], [0, 0, 1]])
        places = to_plane(matrix, camera.width, camera.height)
        border = np.concatenate([places[0], places[-1], places[:, 0], places[:, -1]])
        for zoom in _ZOOMS:
            seen = distortion.apply(border / zoom)
            covered = np.abs(to_pixels(matrix, seen).T - (size - 1) / 2) <= size / 2
            if covered.all() and np.allclose(distortion.undo(seen), border / zoom, atol=1e-6):
                return Undistortion(to_pixels(matrix, distortion.apply(places / zoom)), zoom)
        raise ContentError(
            "its lens distortion folds the picture over. Check the coefficients' order, which is "
            "k1, k2, p1, p2, k3."
        )

    def camera(self, camera: Camera) -> Camera:
        spread = np.tan(np.asarray(camera.fov_x) / 2) / self.zoom
        return camera if self.zoom == 1 else replace(camera, fov_x=2 * np.arctan(spread))

    def frame(self, image: np.ndarray) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        channels = np.moveaxis(np.atleast_3d(image), 2, 0)
        moved = [map_coordinates(each, self.sources, order=1, mode="nearest") for each in channels]
        return np.stack(moved, axis=2).reshape(image.shape)
