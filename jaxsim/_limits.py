"""Limits of size that several packages check."""

MAX_MESH_BYTES = 256 * 2**20
MAX_TRAJECTORY_BYTES = 2 * 2**30
#: A viewer keeps every morph target on the GPU, and a weight for each at each frame.
MAX_ANIMATION_FRAMES = 1000
#: In a page of the 3-D view, at four bytes each. Browsers slow down past this.
MAX_PLAYER_NUMBERS = 2**24
#: Pairs in self-collision.
MAX_CONTACTS = 2**27
#: In a frame, unless the user gives a count. More would take very long, and suggests wrong units.
MAX_SUBSTEPS = 100_000
#: The video files that are read.
MOVIE_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi")
