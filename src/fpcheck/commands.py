"""`fpcheck build`, `run` and `export` as Python calls. The names in `__all__` are public."""

from fpcheck.tables.table import Table
from fpcheck.tools.build import build
from fpcheck.tools.export import export
from fpcheck.tools.run import run

__all__ = ["Table", "build", "export", "run"]
