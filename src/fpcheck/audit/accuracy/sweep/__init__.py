"""Comparing a kernel with the function at every input of a wide format. Start at `running`."""
