"""A functional, differentiable simulator in pure JAX."""
