"""Shapes as tables of primitives, and how a ray meets each. For rays and the renderer."""
