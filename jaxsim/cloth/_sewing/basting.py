"""Where to tack a seam to the body, if its stitches would else run through it.

A pattern's shoulder seam often starts below the shoulder. Drawn straight together, its two sides
would slip under the arm.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim._normals import unit
from jaxsim.cloth._contact.colliders.base import CheckedCollider, Instant, Obstacle

_SAMPLES, _WAYS = 18, 12  # along a stitch, and around it
_SHIFTS = np.r_[0.005 * np.arange(8), 0.01 * np.arange(4, 31)]  # m
# A shift towards the panel's own side counts this many times its length.
_INWARDS = 2.5
_CHUNK = 2**10
_REACH, _FAR = 0.04, 100.0  # m


def tacks(
    solids: tuple[CheckedCollider, ...], ends: np.ndarray, outwards: np.ndarray, edge: float
) -> np.ndarray:
    """Where each pair of `(2, k, 3)` ends is to meet, or NaN if nothing is between them.

    The pairs are in order along their seams, and `outwards` leads away from their panels. Each
    meeting place can see the one before, so that a whole seam passes a limb on the same side.
    """
    obstacles, middles = _obstacles(solids), ends.mean(axis=0)
    threads, found = _lines(*ends), np.full(outwards.shape, np.nan)
    blocked = _is_blocked(obstacles, threads)
    parted = _is_blocked(obstacles, _lines(middles[:-1], middles[1:]))

    def place(i: int, beside: np.ndarray | None) -> np.ndarray:
        for shifts in _shifts(ends[1, i] - ends[0, i], outwards[i]):
            tried = threads[i] + shifts[:, None]
            clear = ~_is_blocked(obstacles, tried)
            if beside is not None:
                clear &= ~_is_blocked(obstacles, _lines(beside[None], middles[i] + shifts))
            if clear.any():
                shift = shifts[clear.argmax()]
                found[i] = middles[i] + shift if shift.any() else np.nan
                return middles[i] + shift
        return middles[i] if beside is None else place(i, None)

    apart = np.linalg.norm(np.diff(ends, axis=1), axis=2).max(axis=0, initial=0) > 2 * edge
    for seam in np.split(np.arange(len(middles)), np.flatnonzero(apart) + 1):
        if not blocked[seam].any():
            continue
        # From the middle of the longest stretch that is clear, towards both ends.
        runs = [x[~blocked[x]] for x in np.split(seam, np.flatnonzero(blocked[seam]))]
        longest = max(runs, key=len) if any(map(len, runs)) else seam
        first = longest[len(longest) // 2]
        origin = place(first, None)
        for onward in seam[seam > first], seam[seam < first][::-1]:
            before, meeting = first, origin
            for i in onward:
                plain = np.isnan(found[before, 0]) and not (blocked[i] or parted[min(i, before)])
                before, meeting = i, middles[i] if plain else place(i, meeting)
    return found


def _lines(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    shares = np.linspace(0, 1, _SAMPLES)[:, None]
    return starts[:, None] + shares * (ends - starts)[:, None]


def _shifts(thread: np.ndarray, outwards: np.ndarray) -> list[np.ndarray]:
    """Across a thread, the cheapest first, in chunks."""
    aside = unit(np.cross(unit(thread), outwards + 1e-6 * np.array([1, 2, 3])))
    angles = np.linspace(0, 2 * np.pi, _WAYS, endpoint=False)[:, None]
    ways = np.cos(angles) * np.cross(aside, unit(thread)) + np.sin(angles) * aside
    costs = _SHIFTS * _INWARDS ** ((1 - np.cos(angles)) / 2)
    shifts = (_SHIFTS[:, None] * ways[:, None]).reshape(-1, 3)[costs.ravel().argsort()]
    return np.array_split(shifts, -(-len(shifts) * _SAMPLES // _CHUNK))


def _is_blocked(obstacles: tuple[Obstacle, ...], threads: np.ndarray) -> np.ndarray:
    points = threads.reshape(-1, 3)
    if not obstacles or not len(points):
        return np.zeros(len(threads), bool)
    padded = np.pad(points, ((0, -len(points) % _CHUNK), (0, 0)), constant_values=_FAR)
    chunks = padded.astype(obstacles[0].solid.thickness.dtype).reshape(-1, _CHUNK, 3)
    found = np.concatenate([_probed(obstacles, x.T) for x in chunks], axis=2)[..., : len(points)]
    found = np.moveaxis(found, 1, 2).reshape(len(obstacles), *threads.shape[:2], 4)
    gaps, normals, steps = found[..., 0], found[..., 1:], np.diff(threads, axis=1)
    # A mesh with holes has no inside, but its normal turns round where a thread goes through it.
    through = np.sum(normals[:, :, 1:] * normals[:, :, :-1], axis=3) < -0.7
    through &= np.sum(normals[:, :, 1:] * steps, axis=3) > 0
    through &= gaps[:, :, 1:] + gaps[:, :, :-1] < np.linalg.norm(steps, axis=2)
    return np.asarray((gaps[:, :, 1:-1] < 0).any(axis=(0, 2)) | through.any(axis=(0, 2)))


@jax.jit
def _obstacles(solids: tuple[CheckedCollider, ...]) -> tuple[Obstacle, ...]:
    return tuple(map(Obstacle.at_rest, solids))


@jax.jit
def _probed(obstacles: tuple[Obstacle, ...], points: Array) -> Array:
    """For each obstacle, the points' gaps from half its thickness, and its normals."""
    instant, rows = Instant(points, 0 * points, jnp.zeros_like(points, shape=())), []
    for body in obstacles:
        faces = body.solid.kind._find(body, instant, lambda _: instant.progress + _REACH)
        distance, normal, _ = body.touch(faces, instant)
        rows.append(jnp.stack(jnp.broadcast_arrays(distance - body.solid.thickness / 2, *normal)))
    return jnp.stack(rows)
