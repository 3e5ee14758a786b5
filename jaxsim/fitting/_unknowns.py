"""The table of all that a fit can find, and the vector in which it searches for them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial

from jaxsim import _checks, cloth
from jaxsim._checks import known_zero
from jaxsim.fitting._experiment import Experiment, as_seen, foreshortening, rotation_matrix
from jaxsim.fitting._scaling import ALONG_GRAIN, followers
from jaxsim.fitting._simulators.motion import Motion, Variation

#: An entry of the search stays within this of its guess, which for most is a factor of 100.
REACH = math.log(100)


@dataclass(frozen=True)
class Unknown:
    """One row of the table.

    Attributes:
        unit: Of its value.
        get: Its value in an experiment. It raises `ValueError` if the experiment has no such thing.
        set: The experiment with another value.
        scale: The change for a unit of the search, or None if that is a factor of e.
        grows: Whether that change holds only near 0, and becomes a factor of e further out.
        slopes: For what only changes the view of a motion: the `(frames, size, n, 3)` derivative of
            the poses that the camera sees at some times of the grippers' clock.
    """

    unit: str
    get: Callable[[Experiment], Any]
    set: Callable[[Experiment, Any], Experiment]
    scale: float | None = None
    grows: bool = False
    slopes: Callable[[Experiment, Motion, np.ndarray], np.ndarray] | None = None

    def moved(self, value: Any, change: Any) -> Any:
        """The value after a change of the search. It traces."""
        xp = change.__array_namespace__()
        if self.scale is None:
            return value * xp.exp(change)
        if self.grows:
            return self.scale * xp.sinh(xp.asinh(value / self.scale) + change)
        return value + self.scale * change

    def rate(self, value: np.ndarray) -> np.ndarray:
        """The derivative of `moved` at this value."""
        return value if self.scale is None else np.hypot(self.scale, self.grows * value)


def _of_fabric(name: str, unit: str) -> Unknown:
    def get(experiment: Experiment) -> Any:
        fabric = experiment.fabric
        if (value := getattr(fabric, name)) is not None:
            return value
        if name == "shear":
            return fabric.stretch / (2 * (1 + fabric.poisson))
        return fabric.bending if name.endswith("bending") else fabric.stretch

    def set(experiment: Experiment, value: Any) -> Experiment:
        fabric, factor = experiment.fabric, value / get(experiment)
        others = {key: factor * getattr(fabric, key) for key in followers(fabric, name)}
        return replace(experiment, fabric=replace(fabric, **others, **{name: value}))

    return Unknown(unit, get, set)


def _of_stiffening(name: str) -> Unknown:
    """It has either sign. The scale is what doubles the stress at a strain of 10%."""

    def get(experiment: Experiment) -> Any:
        given = getattr(experiment.fabric, name), experiment.fabric.stiffening, 0.0
        return next(value for value in given if value is not None)

    def set(experiment: Experiment, value: Any) -> Experiment:
        return replace(experiment, fabric=replace(experiment.fabric, **{name: value}))

    return Unknown("", get, set, 100.0, grows=True)


def _in_world(experiment: Experiment, **changes: Any) -> Experiment:
    return replace(experiment, world=replace(experiment.world, **changes))


def _air(experiment: Experiment) -> cloth.Wind:
    wind = experiment.world.wind
    if wind is None:
        raise ValueError(
            "To fit air the world needs some, but it is a vacuum. Still air is a wind of 0."
        )
    return wind if isinstance(wind, cloth.Wind) else cloth.Wind(wind)


def _set_air(experiment: Experiment, drag: Any) -> Experiment:
    air = _air(experiment)
    return _in_world(experiment, wind=replace(air, drag=drag, lift=air.lift * drag / air.drag))


def wind_speed(experiment: Experiment) -> Any:
    """A wind that is a function counts as 1, and so its value is a factor."""
    if experiment.world.wind is None:
        return 0.0
    flow = _air(experiment).velocity
    return 1.0 if callable(flow) else sum(part**2 for part in flow) ** 0.5  # type: ignore[union-attr]


def _wind(experiment: Experiment) -> Any:
    if known_zero(speed := wind_speed(experiment)):
        raise ValueError("To fit wind or heading, give a first guess of the wind. It has none.")
    return speed


def _blowing(experiment: Experiment, factor: Any, angle: Any) -> Experiment:
    """With its wind scaled, and turned about y."""
    air = _air(experiment)
    xp = jnp if _checks.is_traced((factor, angle, air.velocity)) else np
    cos, sin = xp.cos(angle), xp.sin(angle)
    matrix = factor * xp.asarray([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
    if callable(air.velocity):
        flow = Partial(_transformed_flow, air.velocity, matrix)
    else:
        flow = (matrix * xp.asarray(air.velocity)[None]).sum(axis=1)
    return _in_world(experiment, wind=replace(air, velocity=flow))


def _transformed_flow(flow: Any, matrix: Any, point: Any, time: Any) -> Any:
    return (matrix * jnp.asarray(flow(point, time))[None]).sum(axis=1).astype(point.dtype)


def _heading(experiment: Experiment) -> float:
    """It is the turn from the guess."""
    _wind(experiment)
    return 0.0


def _friction(experiment: Experiment) -> Any:
    frictions = [collider.friction for collider in experiment.world.colliders]
    if not _checks.is_traced(frictions) and len(found := {*map(float, frictions)}) != 1:
        raise ValueError(
            "To fit friction the world needs colliders, all with the same first guess, "
            f"but they have {sorted(found) or 'none'}."
        )
    return frictions[0]


def _set_friction(experiment: Experiment, friction: Any) -> Experiment:
    bodies: tuple[Any, ...] = experiment.world.colliders
    return _in_world(experiment, colliders=tuple(replace(x, friction=friction) for x in bodies))


def _of_holds(field: str, least: int, scale: float) -> Unknown:
    """A vector for each tool that holds at least so many vertices, or the one such vector."""

    def chosen(experiment: Experiment) -> list[int]:
        return [i for i, x in enumerate(experiment.holds) if x and len(x.vertices) >= least]

    def get(experiment: Experiment) -> Any:
        vectors = [getattr(experiment.holds[i], field) for i in chosen(experiment)]
        if not vectors:
            raise ValueError(
                f"To fit grip_{field}, a gripper must hold {least} or more vertices from the "
                "start. Name them with hold."
            )
        return vectors[0] if len(vectors) == 1 else vectors[0].__array_namespace__().stack(vectors)

    def set(experiment: Experiment, value: Any) -> Experiment:
        holds: list[Any] = list(experiment.holds)
        for i, vector in zip(chosen(experiment), value.reshape(-1, 3), strict=True):
            holds[i] = replace(holds[i], **{field: vector})
        return replace(experiment, holds=tuple(holds))

    return Unknown("m", get, set, scale)


def _of_view(name: str, unit: str, scale: float, slopes: Callable[..., np.ndarray]) -> Unknown:
    return Unknown(
        unit,
        lambda experiment: getattr(experiment, name),
        lambda experiment, value: replace(experiment, **{name: value}),
        scale,
        slopes=slopes,
    )


def _turned(experiment: Experiment, vectors: np.ndarray) -> np.ndarray:
    matrix = foreshortening(experiment) @ rotation_matrix(experiment.camera_turn)
    return vectors @ matrix.T.astype(vectors.dtype)


def delay_slopes(experiment: Experiment, motion: Motion, times: np.ndarray) -> np.ndarray:
    return -_turned(experiment, motion.velocities_at(times))[:, None]


def _shift_slopes(experiment: Experiment, motion: Motion, times: np.ndarray) -> np.ndarray:
    shape = len(times), 3, *motion.positions.shape[1:]
    return np.broadcast_to(foreshortening(experiment)[:, None], shape)


def _turn_slopes(experiment: Experiment, motion: Motion, times: np.ndarray) -> np.ndarray:
    from scipy.linalg import expm_frechet

    skew = partial(np.cross, np.eye(3))
    slopes = [expm_frechet(skew(experiment.camera_turn), skew(axis))[1] for axis in np.eye(3)]
    arms = motion.at(times) - experiment.camera_pivot
    return np.einsum("kij,fnj->fkni", foreshortening(experiment) @ np.array(slopes), arms)


def _zoom_slopes(experiment: Experiment, motion: Motion, times: np.ndarray) -> np.ndarray:
    axis, zoom = np.asarray(experiment.camera_axis), experiment.camera_zoom
    depths = (as_seen(experiment, motion.at(times)) - experiment.camera_pivot) @ axis
    return -depths[:, None, :, None] * axis / zoom


def _lead_slopes(experiment: Experiment, motion: Motion, times: np.ndarray) -> np.ndarray:
    return -delay_slopes(experiment, motion, times)


def _of_disturbance(name: str, unit: str, scale: float) -> Unknown:
    def set(experiment: Experiment, value: Any) -> Experiment:
        assert experiment.disturbance is not None
        return replace(experiment, disturbance=replace(experiment.disturbance, **{name: value}))

    return Unknown(unit, lambda experiment: getattr(experiment.disturbance, name), set, scale)


def _tilted(experiment: Experiment, tilt: Any) -> Experiment:
    """With its gravity turned towards x and z."""
    xp = jnp if _checks.is_traced((tilt, experiment.world.gravity)) else np
    gravity = xp.asarray(experiment.world.gravity, dtype=tilt.dtype)
    size = xp.linalg.norm(gravity)
    turned = gravity + size * xp.stack([tilt[0], 0 * tilt[0], tilt[1]])
    return _in_world(experiment, gravity=turned * (size / xp.linalg.norm(turned)))


STIFFENINGS = ("stiffening", "warp_stiffening", "weft_stiffening", "shear_stiffening")
TABLE: dict[str, Unknown] = {
    "density": _of_fabric("density", "kg/m²"),
    "damping": _of_fabric("damping", "s"),
    **{
        name: _of_fabric(name, "N·m" if name.endswith("bending") else "N/m")
        for name in ("stretch", "bending", *ALONG_GRAIN)
    },
    **{name: _of_stiffening(name) for name in STIFFENINGS},
    "drag": Unknown("1/s", lambda x: x.world.drag, lambda x, drag: _in_world(x, drag=drag)),
    "air": Unknown("", lambda x: _air(x).drag, _set_air),
    "wind": Unknown("m/s", _wind, lambda x, speed: _blowing(x, speed / _wind(x), 0.0)),
    "heading": Unknown("rad", _heading, lambda x, angle: _blowing(x, 1.0, angle), 1.0),
    "friction": Unknown("", _friction, _set_friction),
    "grip_offset": _of_holds("offset", 1, 0.02),
    "grip_span": _of_holds("span", 2, 0.01),
    "delay": _of_view("delay", "s", 0.1, delay_slopes),
    "camera_shift": _of_view("camera_shift", "m", 0.01, _shift_slopes),
    "camera_turn": _of_view("camera_turn", "rad", 0.03, _turn_slopes),
}
#: What `parameters` may name.
PARAMETERS = (*TABLE, "grip", "camera")
# Only footage has these, and always has them unless they are said to be known.
TABLE |= {
    "camera_zoom": _of_view("camera_zoom", "", 0.05, _zoom_slopes),
    "tilt": Unknown("rad", lambda _: np.zeros(2), _tilted, 0.03),
    "lead": _of_view("lead", "s", 0.1, _lead_slopes),
    "start_pose": _of_disturbance("pose", "m", 0.02),
    "start_velocity": _of_disturbance("velocity", "m/s", 0.15),
    "gusts": _of_disturbance("gusts", "m/s", 0.3),
}
Rows: TypeAlias = tuple[tuple[str, Unknown], ...]


def _values(rows: Rows, experiment: Experiment, change: Any) -> dict[str, Any]:
    xp, values, used = change.__array_namespace__(), {}, 0
    for name, row in rows:
        value = xp.asarray(row.get(experiment), dtype=change.dtype)
        values[name] = row.moved(value, change[used : used + value.size].reshape(value.shape))
        used += value.size
    return values


def varied(rows: Rows, experiment: Experiment, change: Any) -> Experiment:
    """The experiment after a change of the vector for these rows. It traces."""
    values = _values(rows, experiment, change)
    # In the table's order, so that a stiffness that is named is set after the one that it follows.
    for name in (name for name in TABLE if name in values):
        value = values[name]
        plain = isinstance(change, np.ndarray) and not value.shape
        experiment = TABLE[name].set(experiment, float(value) if plain else value)
    return experiment


def expanded(parameters: Sequence[str], experiment: Experiment) -> tuple[str, ...]:
    """The rows of the table that these names stand for."""
    given = (parameters,) if isinstance(parameters, str) else tuple(parameters)
    spans = any(hold and len(hold.vertices) > 1 for hold in experiment.holds)
    groups = {
        "grip": ("grip_offset", "grip_span")[: 1 + spans],
        "camera": ("camera_shift", "camera_turn"),
    }
    names = tuple(name for each in given for name in groups.get(each, (each,)))
    if not names or len(set(names) & set(PARAMETERS)) != len(names):
        raise ValueError(
            f"parameters must name one or more of {', '.join(PARAMETERS)}, each once, but it is "
            f"{', '.join(map(str, given)) or 'empty'}."
        )
    if "delay" in names and not experiment.holds:
        raise ValueError("To fit delay there must be a gripper, for the frames to be later than.")
    for name in names:
        value = TABLE[name].get(experiment)
        if name in STIFFENINGS:
            _checks.floats(f"The first guess of {name}", value, ())
        if TABLE[name].scale is None:
            _checks.floats(f"The first guess of {name}", value, (), sign="positive")
    return names


class Unknowns:
    """Some rows of the table, as one vector that is 0 at a guess."""

    def __init__(
        self, names: tuple[str, ...], guess: Experiment, scales: Mapping[str, float] | None = None
    ) -> None:
        self.names, self.guess = names, guess
        self.rows = {name: TABLE[name] for name in names}
        self.rows |= {name: replace(TABLE[name], scale=x) for name, x in (scales or {}).items()}
        sizes = [np.size(row.get(guess)) for row in self.rows.values()]
        #: The name that each entry of the vector belongs to.
        self.owners = np.repeat(names, sizes)
        physical = {name: row for name, row in self.rows.items() if row.slopes is None}
        self.simulated = np.isin(self.owners, [*physical])
        #: Whether each entry is the logarithm of a factor.
        self.factors = np.array([self.rows[name].scale is None for name in self.owners], bool)
        size = int(self.simulated.sum())
        self.variation = Variation(varied, tuple(physical.items()), size) if size else None

    def experiment(self, point: np.ndarray) -> Experiment:
        return varied(tuple(self.rows.items()), self.guess, point)

    def values(self, point: np.ndarray) -> dict[str, np.ndarray]:
        return _values(tuple(self.rows.items()), self.guess, point)

    def rates(self, point: np.ndarray) -> np.ndarray:
        """The derivative of each entry's value."""
        values = self.values(point).items()
        return np.concatenate([np.ravel(self.rows[name].rate(value)) for name, value in values])

    def moves(
        self, experiment: Experiment, motion: Motion, times: np.ndarray, differentiated: Motion
    ) -> np.ndarray:
        """The `(frames, entries, n, 3)` derivative of the poses that the camera sees."""
        poses = motion.positions
        moves = np.empty((len(times), len(self.owners), *poses.shape[1:]), poses.dtype)
        moves[:, self.simulated] = _turned(experiment, differentiated.tangents_at(times))
        for name, row in self.rows.items():
            if row.slopes and row.scale:
                moves[:, self.owners == name] = row.scale * row.slopes(experiment, motion, times)
        return moves
