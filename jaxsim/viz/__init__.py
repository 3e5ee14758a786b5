"""Pictures of cloth and of fits, written as files. They need no display."""

from jaxsim.viz._figures import save_comparison, save_losses, save_strip_tests
from jaxsim.viz._gif import save_gif

__all__ = ["save_comparison", "save_gif", "save_losses", "save_strip_tests"]
