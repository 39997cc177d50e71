"""Exact checks of floating-point networks, their gradients and the arithmetic under them.

Public are the names in `__all__` of `fpcheck.reference`, `fpcheck.strategies`,
`fpcheck.props.solver`, `fpcheck.commands`, `fpcheck.proofs`, `fpcheck.audit` and `fpcheck.engines`.
This module stays empty because every pytest run imports it.
"""

__version__ = "0.1.0"
