"""The resting shape: an energy, Newton's method for it, and its derivative."""
