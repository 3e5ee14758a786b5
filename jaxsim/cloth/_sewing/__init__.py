"""From flat panels to one mesh."""
