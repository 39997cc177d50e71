"""The ranges in which a theorem is checked on every input. Larger ones join as the effort grows."""

from collections.abc import Sequence
from dataclasses import replace

from fpcheck.harness.checks import Cell
from fpcheck.harness.ranges import activation_cell, where_theorem_3_2_applies
from fpcheck.harness.scope import Scope
from fpcheck.reference import THEOREM_ACTIVATIONS, Format, get_activation, get_format
from fpcheck.reference.constructions.ranges import SATURATING

_MOST_BITS_OF_A_LINE = 10
_MOST_BITS_OF_A_LONG_LINE = 16
_MOST_BITS_OF_A_SQUARE = 7
_EFFORT_FOR_LONG_LINES = 10

# Theorem 3.2 on every upstream gradient: each effort, and the formats that join there
_PLANES = ((0, ["e4m2"]), (10, ["e4m3", "e5m2"]), (100, ["float16", "bfloat16"]))


def _cells(fmt: Format, activations: Sequence[str], seconds: float) -> list[Cell]:
    cells = [activation_cell(fmt.name, name, get_activation(name, fmt)) for name in activations]
    return [replace(cell, seconds=seconds) for cell in cells]


def whole_lines(scope: Scope) -> list[Cell]:
    """Every x in one dimension."""
    cells = []
    for fmt in scope.formats_or(["e4m3", "e5m2", SATURATING]):
        if fmt.bits <= _MOST_BITS_OF_A_LINE:
            cells += _cells(fmt, scope.activations or THEOREM_ACTIVATIONS, seconds=0)
    return cells


def long_lines(scope: Scope) -> list[Cell]:
    """The same in the formats of up to 16 bits."""
    if scope.effort < _EFFORT_FOR_LONG_LINES:
        return []
    cells = []
    for fmt in scope.formats_or(["float16", "bfloat16"]):
        if _MOST_BITS_OF_A_LINE < fmt.bits <= _MOST_BITS_OF_A_LONG_LINE:
            cells += _cells(fmt, scope.activations or THEOREM_ACTIVATIONS, seconds=45)
    return cells


def whole_squares(scope: Scope) -> list[Cell]:
    """Every x in two dimensions. That is slow, so a default run takes ReLU alone."""
    is_default_run = scope.effort <= 1 and not scope.formats
    activations = scope.activations or (["relu"] if is_default_run else THEOREM_ACTIVATIONS)
    cells = []
    for fmt in scope.formats_or(["e4m2"]):
        if fmt.bits <= _MOST_BITS_OF_A_SQUARE:
            cells += _cells(fmt, activations, seconds=5)
    return cells


def _seconds_for_a_plane(fmt: Format) -> float:
    if fmt.bits > 8:
        return 300
    return 50 if fmt.bits == 8 else 0


def whole_planes(scope: Scope) -> list[Cell]:
    """Every upstream gradient, for Theorem 3.2."""
    default = [name for effort, names in _PLANES if scope.effort >= effort for name in names]
    most_bits = max(get_format(name).bits for name in default)
    activations, cells = scope.activations or THEOREM_ACTIVATIONS, []
    for fmt in scope.formats_or(default):
        if fmt.bits <= most_bits:
            cells += _cells(fmt, activations, _seconds_for_a_plane(fmt))
    return where_theorem_3_2_applies(cells)
