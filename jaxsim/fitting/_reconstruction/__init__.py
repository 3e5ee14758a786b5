"""A cloth's motion from one video, by reverse mode."""
