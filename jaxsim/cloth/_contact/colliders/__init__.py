"""The solids that cloth can touch. One file a shape, behind the interface in `base`."""
