"""`fpcheck build`, `run` and `export` as Python calls. The names in `__all__` are public."""

from fpcheck.tools.build import Table, build, export, run

__all__ = ["Table", "build", "export", "run"]
