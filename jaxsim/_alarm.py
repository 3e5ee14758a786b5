"""Warnings that reach the user from inside `jit`, `vmap`, `grad` and `shard_map` too.

The device tests one flag, and calls the host only if it is set.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir


class _Caller(NamedTuple):
    """The line that called into jaxsim. A compiled program runs long after that."""

    file: str
    line: int
    module: str

    @staticmethod
    def find() -> "_Caller":
        frame = sys._getframe()
        while True:
            module = frame.f_globals.get("__name__", "")
            if frame.f_back is None or module.partition(".")[0] not in ("jaxsim", "jax"):
                return _Caller(frame.f_code.co_filename, frame.f_lineno, module)
            frame = frame.f_back

    def warn(self, messages: Iterable[str]) -> None:
        # This is where Python notes the warnings that it has shown, to show each only once.
        names = getattr(sys.modules.get(self.module), "__dict__", {})
        shown = names.setdefault("__warningregistry__", {})
        for message in messages:
            warnings.warn_explicit(message, UserWarning, self.file, self.line, self.module, shown)


def warn_if(trouble: Array, describe: Callable[[Any], Iterable[str]], facts: Any) -> None:
    """If `trouble` is true, warn of each message in `describe(facts)`.

    Args:
        trouble: One boolean.
        describe: Runs on the host.
        facts: A pytree of single numbers, of which larger is worse. Under `vmap` there is one
            test for the whole batch, and `describe` gets the largest of each.
    """
    leaves, structure = jax.tree.flatten(lax.stop_gradient(facts))
    _alarm_p.bind(trouble, *leaves, alarm=_Alarm(_Caller.find(), describe, structure))


class _Alarm(NamedTuple):
    caller: _Caller
    describe: Callable[[Any], Iterable[str]]
    structure: Any

    def sound(self, *facts: Any) -> None:
        self.caller.warn(self.describe(jax.tree.unflatten(self.structure, jax.device_get(facts))))


def _on_host(trouble: Array, *facts: Array, alarm: _Alarm) -> tuple[()]:
    if trouble:
        alarm.sound(*facts)
    return ()


def _on_device(trouble: Array, *facts: Array, alarm: _Alarm) -> tuple[()]:
    lax.cond(trouble, lambda: jax.debug.callback(alarm.sound, *facts), lambda: None)
    return ()


def _lower(context: Any, *given: Any, alarm: _Alarm) -> Any:
    # A program for export, or for a device that is not here, cannot call this Python.
    module = context.module_context
    if module.lowering_parameters.for_export or module.get_backend(optional=True) is None:
        return ()
    return mlir.lower_fun(partial(_on_device, alarm=alarm))(context, *given)


@cache
def _effects() -> Any:
    """Those of a call to the host, without which a primitive that has no result is dropped."""
    return jax.make_jaxpr(lambda: jax.debug.callback(print))().effects


def _batch(given: Sequence[Array], _: Any, *, alarm: _Alarm) -> Any:
    """One test for all. A batched `cond` would take both branches, for each member."""
    return _alarm_p.bind(*(jnp.max(x, initial=0) for x in given), alarm=alarm), ()


_alarm_p = Primitive("jaxsim_alarm")
_alarm_p.multiple_results = True
_alarm_p.def_impl(_on_host)
_alarm_p.def_effectful_abstract_eval(lambda *given, alarm: ((), _effects()))
mlir.register_lowering(_alarm_p, _lower)
batching.primitive_batchers[_alarm_p] = _batch
