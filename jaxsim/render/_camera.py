"""The pinhole camera."""

from collections.abc import Sized
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import _checks
from jaxsim._checks import Numbers, checked_numbers, expect
from jaxsim._vectors import Vec3, combine, greater, lesser

MAX_PIXELS = 2**26


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Camera:
    """A pinhole at `origin` that looks at `target`.

    Pixel `[row, column]` covers x from `column` to `column + 1`, and y likewise, from the top left.

    Attributes:
        origin: `(3,)`.
        target: Any point on the optical axis.
        up: Any direction that should appear upwards.
        fov_x: The horizontal field of view, in radians: 2 atan(width / 2 fx).
        width: In pixels.
        height: In pixels.
        shift: From the image's centre to the optical axis, right and down, in pixels.
        aspect: The ratio of focal lengths, fy / fx.
        skew: How far x moves for each pixel down.
    """

    origin: Numbers
    target: Numbers
    up: Numbers
    fov_x: Numbers
    width: int = field(metadata={"static": True})
    height: int = field(metadata={"static": True})
    shift: Numbers = field(default=(0.0, 0.0), kw_only=True)
    aspect: Numbers = field(default=1.0, kw_only=True)
    skew: Numbers = field(default=0.0, kw_only=True)

    @staticmethod
    def from_opencv(intrinsics: Numbers, extrinsics: Numbers, width: int, height: int) -> "Camera":
        """The camera of an OpenCV calibration with no lens distortion. It traces.

        Args:
            intrinsics: The 3×3 matrix K, in which the top left pixel's centre is (0, 0).
            extrinsics: [R | t], 3×4 or 4×4, from the world to a camera with x right, y down and z
                forwards.
            width: In pixels.
            height: In pixels.
        """
        width, height = _checks.count("width", width), _checks.count("height", height)
        k = _checks.floats("intrinsics", intrinsics, (3, 3))
        rows = 3 if isinstance(extrinsics, Sized) and len(extrinsics) == 3 else 4
        pose = _checks.floats("extrinsics", extrinsics, (rows, 4))
        if not _checks.is_traced(intrinsics):
            _check_intrinsics(np.asarray(intrinsics))
        if not _checks.is_traced(extrinsics):
            check_rotation("extrinsics", np.asarray(extrinsics))
        origin = -(pose[:3, :3] * pose[:3, 3:]).sum(axis=0)
        # A near target would lose the axis's direction in the rounding of a far origin.
        reach = lax.stop_gradient(jnp.maximum(abs(origin).max(), 1))
        return Camera(
            origin,
            origin + reach * pose[2, :3],
            -pose[1, :3],
            2 * jnp.arctan(width / (2 * k[0, 0])),
            width,
            height,
            shift=jnp.stack([k[0, 2] + (1 - width) / 2, k[1, 2] + (1 - height) / 2]),
            aspect=k[1, 1] / k[0, 0],
            skew=k[0, 1] / k[1, 1],
        )

    def project(self, points: Numbers) -> Array:
        """The (x, y) at which `(..., 3)` points appear, or NaN for those not ahead of the camera.

        A pixel's centre is at whole numbers plus ½, so subtract ½ to compare with OpenCV.

        Example:
            >>> camera = Camera((0, 0, 2), (0, 0, 0), (0, 1, 0), 1.0, 64, 48)
            >>> camera.project((0.0, 0.0, 0.0)).tolist()
            [32.0, 24.0]
        """
        dtype = _checks.common_dtype((self, points))
        view = View.of(checked_camera(self, dtype))
        x, y, depth = view.homogeneous(
            Vec3.of(checked_numbers("points", points, dtype)) - view.origin
        )
        ahead = depth > 0
        pixels = jnp.stack([x, y], axis=-1) / jnp.where(ahead, depth, 1)[..., None]
        return jnp.where(ahead[..., None], pixels, jnp.nan)

    def matrix(self) -> Array:
        """The 3×4 matrix from a point and a 1 to (x z, y z, z), for `project`'s x and y."""
        dtype = _checks.common_dtype(self)
        view = View.of(checked_camera(self, dtype))
        columns = jnp.concatenate([jnp.eye(3, dtype=dtype), -jnp.stack(view.origin)[None]])
        return jnp.stack(view.homogeneous(Vec3.of(columns)))


def checked_camera(camera: Camera, dtype: Any = float) -> Camera:
    """`camera` with arrays for its numbers, whose values are checked where they are concrete."""
    expect("camera", camera, Camera, "render.Camera(origin, target, up, fov_x, width, height)")
    width = _checks.count("camera.width", camera.width)
    height = _checks.count("camera.height", camera.height)
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"camera has {width:,} × {height:,} pixels, but the most is {MAX_PIXELS:,}."
        )
    shapes = {"origin": (3,), "target": (3,), "up": (3,), "shift": (2,), "skew": ()}
    arrays: dict[str, Any] = {
        name: _checks.floats(f"camera.{name}", getattr(camera, name), shape, dtype=dtype)
        for name, shape in shapes.items()
    }
    for name in ("fov_x", "aspect"):
        value = getattr(camera, name)
        arrays[name] = _checks.floats(f"camera.{name}", value, (), dtype=dtype, sign="positive")
    if not _checks.is_traced(camera.fov_x) and np.asarray(camera.fov_x) >= np.pi:
        raise ValueError(
            f"camera.fov_x must be less than π, but it is {camera.fov_x}. It is in radians."
        )
    if not _checks.is_traced((camera.origin, camera.target)):
        ahead = np.asarray(camera.target, dtype) - np.asarray(camera.origin, dtype)
        if not ahead.any():
            raise ValueError(
                f"camera.target must differ from camera.origin, but both are {camera.origin}."
            )
        if not _checks.is_traced(camera.up):
            _check_up(np.asarray(camera.up, float), ahead.astype(float))
    return replace(camera, width=width, height=height, **arrays)


def check_rotation(name: str, matrix: np.ndarray) -> None:
    linear = matrix[:3, :3].astype(float)
    if abs(linear @ linear.T - np.eye(3)).max() > 1e-3 or np.linalg.det(linear) < 0:
        raise ValueError(
            f"{name} must hold a rotation, but {linear.tolist()} scales, shears or mirrors."
        )


def _check_up(up: np.ndarray, ahead: np.ndarray) -> None:
    if np.linalg.norm(np.cross(up, ahead)) <= 1e-6 * np.linalg.norm(up) * np.linalg.norm(ahead):
        raise ValueError(
            f"camera.up must point across the view direction {tuple(ahead.tolist())}, but it is "
            f"{tuple(up.tolist())}. To look straight down, use an up such as (0, 0, -1)."
        )


def _check_intrinsics(k: np.ndarray) -> None:
    if min(k[0, 0], k[1, 1]) <= 0 or not np.allclose([k[1, 0], *k[2]], [0, 0, 0, 1]):
        raise ValueError(
            "intrinsics must be [[fx, s, cx], [0, fy, cy], [0, 0, 1]] with positive fx and fy, "
            f"but it is {k.tolist()}. Transpose a matrix that has cx and cy in its last row."
        )


class Lens(NamedTuple):
    fx: Array
    fy: Array
    cx: Array
    cy: Array
    skew: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class View:
    """A checked camera as the map between the world and pixels. `axes` are right, down, ahead."""

    origin: Vec3
    axes: tuple[Vec3, Vec3, Vec3]
    lens: Lens
    width: int = field(metadata={"static": True})
    height: int = field(metadata={"static": True})

    @staticmethod
    def of(camera: Any) -> "View":
        origin = Vec3.of(camera.origin)
        ahead = (Vec3.of(camera.target) - origin).unit()
        right = ahead.cross(Vec3.of(camera.up)).unit()
        fx = camera.width / (2 * jnp.tan(camera.fov_x / 2))
        centre = camera.width / 2 + camera.shift[0], camera.height / 2 + camera.shift[1]
        lens = Lens(fx, fx * camera.aspect, *centre, camera.skew)
        return View(origin, (right, ahead.cross(right), ahead), lens, camera.width, camera.height)

    @property
    def pixels(self) -> int:
        return self.width * self.height

    def direction(self, x: Array, y: Array) -> Vec3:
        """The unit direction of the ray through (x, y)."""
        fx, fy, cx, cy, skew = self.lens
        ray = combine(self.axes, Vec3((x - cx - skew * (y - cy)) / fx, (y - cy) / fy, 1))
        return ray * lax.rsqrt(ray.dot(ray))

    def homogeneous(self, offset: Vec3) -> tuple[Array, Array, Array]:
        """(x z, y z, z) for an offset from the origin, whose depth is z."""
        fx, fy, cx, cy, skew = self.lens
        right, down, depth = (axis.dot(offset) for axis in self.axes)
        return fx * right + skew * fy * down + cx * depth, fy * down + cy * depth, depth

    def project(self, point: Vec3) -> tuple[Array, Array, Array]:
        """A point's x, y and depth. One that is not ahead lands outside the image, at depth 1."""
        x, y, depth = self.homogeneous(point - self.origin)
        # Within this bound no derivative overflows, and the image lies far inside it.
        ahead = (depth * 2**20 > abs(x) + abs(y)) & (depth > 1e-12)
        depth = jnp.where(ahead, depth, 1)
        return jnp.where(ahead, x / depth, -1), jnp.where(ahead, y / depth, -1), depth

    def pixel(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The number of the pixel at (x, y), or 0 outside the image, and whether it is inside."""
        inside = (x >= 0) & (x < self.width) & (y >= 0) & (y < self.height)
        return jnp.where(inside, y.astype(jnp.int32) * self.width + x.astype(jnp.int32), 0), inside

    def clip(self, start: Vec3, span: Vec3) -> tuple[Array, Array]:
        """The part of `start + t * span`, for t in [0, 1], that is in view. It may be empty."""

        def clearances(offset: Vec3) -> list[Array]:
            x, y, depth = self.homogeneous(offset)
            return [x, self.width * depth - x, y, self.height * depth - y]

        enter, leave = jnp.zeros_like(start.x), jnp.ones_like(start.x)
        for room, rate in zip(clearances(start - self.origin), clearances(span), strict=True):
            crossing = -room / jnp.where(rate == 0, 1, rate)
            enter = jnp.where(rate > 0, greater(crossing, enter), enter)
            leave = jnp.where(rate < 0, lesser(crossing, leave), leave)
            leave = jnp.where((rate == 0) & (room < 0), 0, leave)
        return lesser(enter, 1), greater(leave, lesser(enter, 1))
