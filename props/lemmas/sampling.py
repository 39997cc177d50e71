"""A lemma as a claim about drawn numbers."""

from collections.abc import Mapping

import numpy as np
from hypothesis import strategies as st

from fpcheck.harness.claims import Refuted, statement
from fpcheck.props.lemmas import look_up
from fpcheck.props.solver import Lemma
from fpcheck.props.solver.numeric import first_failure
from fpcheck.reference import Format
from fpcheck.strategies import floats, ties

# Each variable also takes these, so that narrow premises (a power of two, nearly 1/m) are met.
_PLAIN = (0.0, 1.0, 0.5, 1.5)


@statement("lemma")
def lemma_holds(name: str, fmt: Format, values: Mapping[str, float]) -> int:
    """The book's lemma holds whichever variable takes whichever of `values`, or a plain number.

    Counts the inputs that met its premises.
    """
    (entry,) = look_up(name)
    axes = [[*values.values(), *_PLAIN]] * len(entry.letters)
    columns = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
    witness, met = first_failure(entry, fmt, dict(zip(entry.letters, columns, strict=True)))
    if witness:
        raise Refuted(f"false at {witness}", **witness)
    return met


@st.composite
def lemma_values(draw: st.DrawFn, entry: Lemma, fmt: Format) -> dict[str, float]:
    """A number for each letter. The first two may be a tie, or neighbours."""
    number = floats(fmt)
    neighbours = number.map(lambda x: (x, fmt.next_down(x) if x > 0 else fmt.next_up(x)))
    pair = draw(
        st.tuples(number, number) | ties(fmt) | ties(fmt, operation="multiply") | neighbours
    )
    return dict(
        zip(entry.letters, [*pair, *(draw(number) for _ in entry.letters[2:])], strict=False)
    )
