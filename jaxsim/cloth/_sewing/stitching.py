"""Drawing a garment's seams shut around a body, with neither gravity nor friction.

Panels that face each other are joined first. That closes each sleeve and leg around its limb, so
that it cannot slip off as it is then drawn along to the rest.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim._normals import face_normals, smooth_normals, unit, vertex_directions
from jaxsim._progress import progress_bar
from jaxsim.cloth._contact.crossings import count_crossings
from jaxsim.cloth._diagnostics import Diagnostics
from jaxsim.cloth._model import State, build
from jaxsim.cloth._sewing.basting import tacks
from jaxsim.cloth._sewing.garment import Garment
from jaxsim.cloth._sewing.untangling import untangled
from jaxsim.cloth._statics.problem import Problem
from jaxsim.cloth._statics.relaxation import Relaxation, merged, stepper
from jaxsim.cloth._stitches import Stitches

# In edges: the thickness while sewing, a seam that is still open, and a stitch that is short enough
# to go first whichever way it runs; the most overstretch of a stitch, and of its guide.
_THIN, _OPEN, _SHORT = 0.1, 1.0, 2.0
_OVERSTRETCH, _GUIDING = 0.15, 0.01
_ASTRAY = 0.08  # m, by which a seam that is merely tight does not gape
_FACING = 0.92  # the least cosine between two panels' normals and the line that joins them
_REEL, _DRAG = 0.5, 20.0  # m/s for the longest half of a stitch, and 1/s
_CALM = 0.08  # m/s, below which the sewn garment has found its place
_ATTEMPTS = 3
_PAUSE, _PAUSES = 0.03, 8  # s for which closed stitches are held, and at most how often
_BATCH = 4  # steps between reports of progress


def layered(garment: Garment, edge: float) -> np.ndarray:
    """The placed panels, with any that may lie in the same place lifted off each other."""
    points, faces = np.asarray(garment.unsewn.vertices), np.asarray(garment.unsewn.faces)
    gap, lifts = 1.2 * _THIN * edge, np.zeros_like(points[:, :1])
    boxes: list[tuple[np.ndarray, np.ndarray, int]] = []
    for panel in range(len(garment.panels)):
        own = faces[garment.panel_of == panel].ravel()
        low, high = points[own].min(axis=0) - gap / 2, points[own].max(axis=0) + gap / 2
        taken = {layer for a, b, layer in boxes if (a < high).all() and (low < b).all()}
        boxes.append((low, high, min(set(range(len(taken) + 1)) - taken)))
        lifts[own] = gap * boxes[-1][2]
    return points + lifts * smooth_normals(points, faces)


def sewn(
    garment: Garment, problem: Problem, edge: float, hinged: bool, progress: bool
) -> tuple[np.ndarray, Diagnostics]:
    """The vertices of the sewn mesh, from the problem of its separate panels."""
    if not garment.stitches.size:
        return np.asarray(problem.targets), Relaxation.of(problem.targets).report
    every = np.ones(len(garment.stitches), bool)
    first, facing = _first_stitches(garment, np.asarray(problem.targets), edge)
    whole = build(garment.mesh, self_collision=True, pattern=garment.pattern)
    with progress_bar(3, "stage", shown=progress) as bar:
        work = _Work(garment, problem, edge, hinged, bar.set_postfix_str)
        for attempt in range(_ATTEMPTS):
            work.tack(facing)
            work.reel(first, facing & (not attempt), untack=False)
            if not (facing & (work.gaps > _ASTRAY)).any():
                break
        bar.update()
        for attempt in range(_ATTEMPTS):
            work.reel(every, ~every, untack=True, strength=2**attempt)
            if not work.open.any():
                break
            work.tack(every)
        bar.update()
        for _ in range(_PAUSES):
            closed = not work.open.any() and not count_crossings(whole, work.welded())
            if closed and work.speed < _CALM:
                break
            work.reel(every, ~every, untack=True, strength=2)
        bar.update()
    if work.gaps.max() > _SHORT * edge:
        pair, faces = garment.stitches[work.gaps.argmax()], np.asarray(garment.unsewn.faces)
        panels = np.unique(garment.panel_of[np.isin(faces, pair).any(axis=1)])
        raise ValueError(
            f"The seam of panel {' and '.join(garment.panels[i].name or str(i) for i in panels)} "
            f"stays {100 * work.gaps.max():.1f} cm open at "
            f"{np.asarray(work.state.positions[pair[0]], float).round(2).tolist()}. The garment is "
            "too small for the body, or something is in the way. Check the placements."
        )
    return work.welded(), work.report


class _Work:
    """A garment as it is being sewn."""

    def __init__(
        self,
        garment: Garment,
        problem: Problem,
        edge: float,
        hinged: bool,
        show: Callable[[str], object],
    ) -> None:
        self._show = show
        self.state, self.report, *_ = Relaxation.of(problem.targets)
        self._garment, self._edge, self._hinged, self.speed = garment, edge, hinged, 0.0
        self._tacks = np.full((len(garment.stitches), 3), np.nan)
        # A thin cloth lets the two sides of a seam all but meet.
        self._problem = problem._replace(
            model=replace(problem.model, thickness=jnp.full_like(self.state.time, _THIN * edge)),
            solids=tuple(replace(x, friction=0 * x.friction) for x in problem.solids),
            self_friction=0 * problem.self_friction,
            gravity=0 * problem.gravity,
        )

    @property
    def gaps(self) -> np.ndarray:
        ends = np.asarray(self.state.positions)[self._garment.stitches.T]
        return np.linalg.norm(ends[1] - ends[0], axis=1)

    @property
    def open(self) -> np.ndarray:
        return self.gaps > _OPEN * self._edge

    def welded(self) -> np.ndarray:
        points = np.asarray(self.state.positions)
        vertex = np.zeros(len(points), int)
        vertex[np.asarray(self._garment.unsewn.faces)] = self._garment.mesh.faces
        sums = np.stack([np.bincount(vertex, x) for x in points.T], axis=1)
        means = (sums / np.bincount(vertex)[:, None]).astype(points.dtype)
        return untangled(means, np.asarray(self._garment.mesh.faces))

    def tack(self, chosen: np.ndarray) -> None:
        points, faces = np.asarray(self.state.positions), np.asarray(self._garment.unsewn.faces)
        pairs, corners = self._garment.stitches[chosen].T, points[faces]
        arms = corners - corners.mean(axis=1, keepdims=True)
        outwards = vertex_directions(len(points), faces, arms)
        found = tacks(self._problem.solids, points[pairs], outwards[pairs].sum(axis=0), self._edge)
        self._tacks[chosen] = np.where(self.open[chosen, None], found, self._tacks[chosen])

    def reel(
        self, chosen: np.ndarray, guided: np.ndarray, *, untack: bool, strength: float = 1
    ) -> None:
        """Shorten the `chosen` stitches in proportion.

        A weaker thread leads the `guided` ones to where their middles now are. Otherwise their
        panels could slide off a limb, and meet beside it.
        """
        problem, points = self._problem, np.asarray(self.state.positions)
        pairs, tacked = self._garment.stitches.T, np.isfinite(self._tacks[:, 0])
        places = np.where(tacked, self._tacks.T, points[pairs].mean(axis=0).T)
        most = np.r_[np.full(len(tacked), strength * _OVERSTRETCH), _GUIDING * guided] * self._edge
        floats = 0, np.tile(places, 2), np.r_[tacked, guided], most[None]
        start = Stitches(jnp.tile(pairs, 2), *(jnp.asarray(x, points.dtype) for x in floats))
        chosen = np.tile(chosen, 2)
        start = start._replace(lengths=start.halves(self.state.positions.T)[1])
        goal = start._replace(
            lengths=jnp.where(chosen[None], 0.55 * problem.model.thickness, 2 * start.lengths),
            tacked=start.tacked * (not untack),
        )
        duration = (start.lengths - goal.lengths).max().clip(0) / _REEL
        ends = start, goal, duration + _PAUSE
        self.state = replace(self.state, time=0 * duration)
        while self.state.time < duration + 2 * _PAUSE:
            before = self.state
            self.state, self.report = _reeled(problem, self.state, self.report, *ends, self._hinged)
            if not self.report.finite:
                raise FloatingPointError("The cloth stopped being finite as it was sewn.")
            self._show(f"sewing, {100 * self.gaps.max():.1f} cm open")
        moves = np.linalg.norm(self.state.positions - before.positions, axis=1)
        self.speed = float(np.sqrt(np.mean(moves**2)) / (self.state.time - before.time))
        self._tacks[tacked & untack] = np.nan


def _first_stitches(garment: Garment, points: np.ndarray, edge: float) -> tuple[np.ndarray, ...]:
    """Which go first, and which of those join panels that face each other."""
    faces, count = np.asarray(garment.unsewn.faces), len(garment.panels)
    panel, threads = np.zeros(len(points), int), np.diff(points[garment.stitches], axis=1)[:, 0]
    panel[faces] = garment.panel_of[:, None]
    middles, normals = (
        np.array([x[garment.panel_of == i].mean(axis=0) for i in range(count)])
        for x in (points[faces].mean(axis=1), face_normals(points[faces]))
    )
    ends = panel[garment.stitches.T]
    cosines = np.sum(unit(normals)[ends] * unit(middles[ends[1]] - middles[ends[0]]), axis=2)
    facing = abs(cosines).min(axis=0) > _FACING
    short = np.linalg.norm(threads, axis=1) < _SHORT * edge
    return facing | short | (ends[0] == ends[1]), facing


@partial(jax.jit, static_argnames="hinged")
def _reeled(
    problem: Problem,
    state: State,
    report: Diagnostics,
    start: Stitches,
    goal: Stitches,
    duration: Array,
    hinged: bool,
) -> tuple[State, Diagnostics]:
    """A batch of steps on the way from one set of stitches to another. Tacks let go at its end."""
    advance = stepper(problem, state, hinged)[0]

    def step(_: Array, before: tuple[State, Diagnostics]) -> tuple[State, Diagnostics]:
        left = jnp.maximum(1 - before[0].time / duration, 0)
        now = goal._replace(
            lengths=goal.lengths + left * (start.lengths - goal.lengths),
            tacked=goal.tacked + jnp.minimum(4 * left, 1) * (start.tacked - goal.tacked),
        )
        state, report = advance(before[0], problem.targets, jnp.full_like(left, _DRAG), now)
        return state, merged(before[1], replace(report, converged=before[1].converged))

    return lax.fori_loop(0, _BATCH, step, (state, report))
