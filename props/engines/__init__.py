"""Conformance of an engine: trials, the check, and what happens to a trial that fails."""
