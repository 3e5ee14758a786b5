"""The choice of what searches the triangles."""

from typing import Literal, TypeAlias, get_args

from jaxsim._shapes import embree as _embree

Backend: TypeAlias = Literal["auto", "xla", "embree"]


def check_backend(backend: Backend) -> None:
    if backend not in get_args(Backend):
        raise ValueError(f'backend must be "auto", "xla" or "embree", but it is {backend!r}.')
    if backend == "embree" and not _embree.available():
        raise ImportError(
            'backend="embree" needs the embreex package, which could not be imported. '
            'Install it, or pass backend="auto" or "xla".'
        )
