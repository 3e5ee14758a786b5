import functools

import jax
import pytest

QUICK_JIT = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


@pytest.fixture
def jit(request):
    """`jax.jit`, without LLVM's passes unless the case is a long one. They double a test's time."""
    return jax.jit if request.node.get_closest_marker("validate") else QUICK_JIT
