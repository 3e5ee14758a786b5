"""Integer work on the host: topology, the cut, and the colours in which the solvers run."""
