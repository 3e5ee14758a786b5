"""One of two processes that differentiate a batch of rollouts. Its arguments are port and rank."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import cloth, devices, geometry


def gradients(mapper):
    """The results, and gradients for a shared stiffness and for each of five gravities."""
    model = cloth.build(geometry.grid_mesh(3, 3), pinned=[0, 2])
    start = cloth.initial_state(model)

    def loss(stiffness, gravities):
        def depth(gravity):
            springs, world = cloth.Springs(1.0, stiffness), cloth.World(gravity=gravity)
            motion = cloth.rollout(model, springs, world, start, frames=3, substeps=4)
            return (motion.positions[-1] ** 2).sum()

        depths = mapper(depth, gravities)
        return depths.sum(), depths

    gravities = jnp.outer(jnp.arange(1.0, 6.0), jnp.array([1.0, -10.0, 3.0]))
    found = jax.grad(loss, (0, 1), has_aux=True)(200.0, gravities)
    return [np.asarray(leaf).tolist() for leaf in jax.tree.leaves(found)]


if __name__ == "__main__":
    port, rank = sys.argv[1:]
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        num_processes=2,
        process_id=int(rank),
        coordinator_bind_address=f"127.0.0.1:{port}",
        cluster_detection_method="deactivate",
    )
    print(json.dumps([jax.device_count(), gradients(devices.parallel_map)]))
