"""Search structures and distances, for geometry, rays, the renderer and contact."""
