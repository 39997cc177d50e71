"""Whether an engine computes what it declares, and if not, why."""
