"""Binary decision diagrams: a table of one bit, as a formula in the bits of its key."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from fpcheck.props.solver.terms import Bit, choose, truth

Row = tuple[Sequence[bool], bool]  # a key, and its result


class Branch(NamedTuple):
    """A test of the key's bit at `place`."""

    place: int
    if_clear: "Diagram"
    if_set: "Diagram"


Diagram = Branch | bool


def build_diagram(rows: Sequence[Row], place: int = 0) -> Diagram:
    """A diagram that gives each key its result, and other keys anything.

    The keys agree in their bits before `place`.
    """
    results = {result for _, result in rows}
    if len(results) == 1:
        return results.pop()
    clear_rows = [(key, result) for key, result in rows if not key[place]]
    set_rows = [(key, result) for key, result in rows if key[place]]
    if not clear_rows or not set_rows:
        return build_diagram(rows, place + 1)
    if_clear = build_diagram(clear_rows, place + 1)
    if_set = build_diagram(set_rows, place + 1)
    if if_clear == if_set:
        return if_clear
    return Branch(place=place, if_clear=if_clear, if_set=if_set)


def as_formulas(diagrams: Sequence[Diagram], key: Sequence[Bit]) -> list[Bit]:
    """The diagrams as formulas in the bits of a key. Equal branches are built once."""

    @cache
    def formula(diagram: Diagram) -> Bit:
        if isinstance(diagram, bool):
            return truth(diagram)
        return choose(key[diagram.place], formula(diagram.if_set), formula(diagram.if_clear))

    return [formula(diagram) for diagram in diagrams]
