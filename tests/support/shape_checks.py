"""Hold each array to the shape that jaxtyping's annotation gives it.

jaxtyping's own import hook would also check the dataclasses that JAX rebuilds with a batch axis,
and its wrapper around every function would move the line that each warning names.
"""

import dataclasses
import functools
import importlib
import inspect
import pkgutil
import sys
from typing import get_args

import jax
import jaxtyping

import jaxsim


def install():
    """Wrap every function and dataclass of the package that has such an annotation."""
    names = (x.name for x in pkgutil.walk_packages(jaxsim.__path__, "jaxsim."))
    modules = [importlib.import_module(name) for name in names if name != "jaxsim.__main__"]
    wrapped = {}
    for module in modules:
        for name, value in list(vars(module).items()):
            if inspect.isfunction(value) and value.__module__.startswith("jaxsim"):
                if value not in wrapped:
                    wrapped[value] = checked(value)
                setattr(module, name, wrapped[value])
            elif _is_own_dataclass(value, module):
                value.__init__ = checked(value.__init__, named=value.__name__)


def checked(fn, *, named=None):
    """`fn`, checked in each call; or, with `named`, in the package's code that uses this name."""
    shapes = {name: found for name, x in fn.__annotations__.items() if (found := _shapes(x))}
    if not shapes:
        return fn
    signature = inspect.signature(fn)

    @functools.wraps(fn)
    def wrapper(*args, **kwargs):
        result = fn(*args, **kwargs)
        caller = sys._getframe(1)
        ours = caller.f_globals.get("__name__", "").startswith("jaxsim")
        if named is None or (ours and named in caller.f_code.co_names):
            values = signature.bind(*args, **kwargs).arguments | {"return": result}
            with jaxtyping.jaxtyped("context"):
                for name, allowed in shapes.items():
                    value = values.get(name)
                    if isinstance(value, jax.Array) and not isinstance(value, allowed):
                        raise AssertionError(
                            f"{fn.__qualname__}: {name} is {jax.typeof(value)}, not {allowed}"
                        )
        return result

    return wrapper


def _is_own_dataclass(value, module):
    own = isinstance(value, type) and value.__module__ == module.__name__
    return own and dataclasses.is_dataclass(value)


def _shapes(annotation):
    is_union = type(annotation).__name__ in ("UnionType", "_UnionGenericAlias", "Union")
    options = get_args(annotation) if is_union else (annotation,)
    arrays = (x for x in options if isinstance(x, type))
    return tuple(x for x in arrays if issubclass(x, jaxtyping.AbstractArray))
