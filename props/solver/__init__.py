"""Write a lemma once; prove it on bit-vectors, enumerate it on arrays, or sample it.

The names in `__all__` are public. See docs/lemmas.md.
"""

from fpcheck.harness.results import Result
from fpcheck.props.solver.numbers import Number, where
from fpcheck.props.solver.numeric import exhaust
from fpcheck.props.solver.prover import prove
from fpcheck.props.solver.statements import Clauses, Implication, Lemma, lemma

__all__ = [
    "Clauses",
    "Implication",
    "Lemma",
    "Number",
    "Result",
    "exhaust",
    "lemma",
    "prove",
    "where",
]
