"""Exact checks of floating-point networks, their gradients and the arithmetic under them.

Public are the names in `__all__` of the modules that docs/python.md lists.
This module imports nothing heavy, because every pytest run imports it.
"""

from fpcheck import old_paths

__version__ = "0.1.0"

old_paths.install()
