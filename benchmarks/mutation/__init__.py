"""The parts of benchmarks/mutants.py. docs/mutants.md has the method."""
