"""The ranges that properties are stated over. Each turns a run's scope into cells.

`--fpcheck-format` and `--fpcheck-activation` replace a range's own formats and activations.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness.checks import Cell, Range
from fpcheck.harness.scope import Scope
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    BadInput,
    Format,
    NotCovered,
    RoundedActivation,
    get_activation,
)
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS, get_format
from fpcheck.reference.constructions.selection import construction_for, is_latched
from fpcheck.strategies.activation import activations_with_no_flat_tail

THEOREM_FORMATS = ("e4m3", "e5m2", "float16", "bfloat16", "float32", "float64")
_FRAMEWORK_FORMATS = ("float16", "bfloat16", "float32", "float64")
_FAMILIES = "families"
_COST_OF_A_SLOW_CASE = 8.0

Formats = dict[str, st.SearchStrategy[Format]]  # by the label of each
Names = dict[str, st.SearchStrategy[str]]  # of activations, likewise


def activation_cell(
    fmt: str, activation: str, subject: RoundedActivation | st.SearchStrategy[RoundedActivation]
) -> Cell:
    return Cell(label=f"{fmt}-{activation}", subject=subject, format=fmt, activation=activation)


def _each_format(formats: Sequence[Format]) -> Formats:
    return {fmt.name: st.just(fmt) for fmt in formats}


def _each_name(names: Sequence[str]) -> Names:
    return {name: st.just(name) for name in names}


def _each_pair(formats: Formats, names: Names) -> list[Cell]:
    return [
        activation_cell(format_label, label, st.builds(get_activation, name, fmt))
        for format_label, fmt in formats.items()
        for label, name in names.items()
    ]


def _theorem_formats(scope: Scope) -> Formats:
    if scope.formats:
        return _each_format(scope.formats)
    generic = strategies.theorem_formats(named=False)
    return _each_format(scope.formats_or(THEOREM_FORMATS)) | {"generic": generic}


def _drawn_activations(scope: Scope, formats: Formats) -> list[Cell]:
    if scope.activations:
        return _each_pair(formats, _each_name(scope.activations))
    return [
        activation_cell(label, "drawn", strategies.activations(fmt))
        for label, fmt in formats.items()
    ]


def in_formats(*formats: str | Format) -> Range:
    """A cell for each format, which gives the property `fmt`."""
    __tracebackhide__ = True
    if not formats or not all(isinstance(fmt, str | Format) for fmt in formats):
        raise BadInput('in_formats takes at least one format, as in in_formats("fp16", "bf16")')
    default = list(dict.fromkeys(map(get_format, formats)))

    def cells(scope: Scope) -> list[Cell]:
        chosen = scope.formats_or(default)
        return [Cell(label=fmt.name, subject=fmt, format=fmt.name) for fmt in chosen]

    return cells


def with_activations(*activations: str, formats: Sequence[str | Format] = THEOREM_FORMATS) -> Range:
    """A cell for each activation in each format, which gives the property `activation` and `fmt`.

    With no activation named, they are the six of the theorems.
    """
    __tracebackhide__ = True
    if not all(isinstance(name, str) for name in activations):
        raise BadInput('with_activations takes names, as in with_activations("relu", "gelu")')
    if isinstance(formats, str | Format) or not formats:
        raise BadInput("with_activations takes a list of at least one format")
    names = [define(text).name for text in activations or THEOREM_ACTIVATIONS]
    default = list(dict.fromkeys(map(get_format, formats)))

    def cells(scope: Scope) -> list[Cell]:
        chosen = _each_format(scope.formats_or(default))
        return _each_pair(chosen, _each_name(scope.activations or names))

    return cells


def theorem_settings(scope: Scope) -> list[Cell]:
    """Each of the six activations, and their families as one more, in each theorem format."""
    names = _each_name(scope.activations or THEOREM_ACTIVATIONS)
    if not scope.activations:
        names[_FAMILIES] = strategies.activation_families()
    return _each_pair(_theorem_formats(scope), names)


def each_theorem_format(scope: Scope) -> list[Cell]:
    """One cell for each theorem format, which draws among the activations."""
    return _drawn_activations(scope, _theorem_formats(scope))


def every_format(scope: Scope) -> list[Cell]:
    """The same for each named format, and one more for all others."""
    formats = _each_format(scope.formats_or(NAMED_FORMATS))
    if not scope.formats:
        formats["generic"] = strategies.formats()
    return _drawn_activations(scope, formats)


def favoured(over: Range, times: float) -> Range:
    """The same cells, with so many times the cases in a night's later rounds.

    A case in float64, in a generic format or with an activation of the families takes several times
    as long as another. Such a cell gets fewer, and about the same time.
    """

    def cells(scope: Scope) -> list[Cell]:
        return [replace(cell, night_effort=max(times / _cost(cell), 1)) for cell in over(scope)]

    return cells


def _cost(cell: Cell) -> float:
    is_slow = cell.format in ("float64", "generic") or cell.activation == _FAMILIES
    return _COST_OF_A_SLOW_CASE if is_slow else 1.0


def _framework_formats(scope: Scope) -> list[Format]:
    return [fmt for fmt in scope.formats_or(_FRAMEWORK_FORMATS) if fmt.name in _FRAMEWORK_FORMATS]


def with_no_flat_tail(scope: Scope) -> list[Cell]:
    """One cell for each format of the frameworks, which draws activations with no flat tail.

    Activations that a user names have their cells in the other ranges.
    """
    if scope.activations:
        return []
    return [
        activation_cell(fmt.name, "no-flat-tail", activations_with_no_flat_tail(fmt))
        for fmt in _framework_formats(scope)
    ]


def latched_gadgets(scope: Scope) -> list[Cell]:
    """The same with three activations to draw from, or the user's that are built with latches."""
    if scope.activations:
        formats = _each_format(scope.formats_or(THEOREM_FORMATS))
        return list(filter(_is_of_latches, _each_pair(formats, _each_name(scope.activations))))
    names = {"no-flat-tail": st.sampled_from(["leaky_relu", "sin", "cos(x)"])}
    return _each_pair(_each_format(_framework_formats(scope)), names)


def without_latched(cells: Iterable[Cell], scope: Scope) -> list[Cell]:
    """Less the cells of the user's activations that are built with latches."""
    return [cell for cell in cells if not (scope.activations and _is_of_latches(cell))]


def _is_of_latches(cell: Cell) -> bool:
    fmt = "float32" if cell.format == "generic" else cell.format
    return cell.activation is not None and is_latched(get_activation(cell.activation, fmt))


def relu_in(formats: Sequence[str], *, most_bits: int) -> Range:
    """For what is stated of ReLU alone, in formats of at most so many bits."""

    def cells(scope: Scope) -> list[Cell]:
        if scope.activations and "relu" not in scope.activations:
            return []
        return [
            activation_cell(fmt.name, "relu", get_activation("relu", fmt))
            for fmt in scope.formats_or(formats)
            if fmt.bits <= most_bits
        ]

    return cells


def _why_outside_theorem_3_2(cell: Cell) -> str | None:
    if cell.activation is None or cell.activation in THEOREM_ACTIVATIONS:
        return None
    if cell.format == "generic":
        return "Theorem 3.2 in generic formats is for the six activations"
    try:
        activation = get_activation(cell.activation, cell.format)
        construction_for(activation).require_several_losses(activation)
    except NotCovered as refusal:
        return f"not covered, as {refusal.reason}"
    return None


def where_theorem_3_2_applies(cells: Sequence[Cell]) -> list[Cell]:
    """An activation of the user's is listed as not run if it lacks the slope that is needed."""
    return [replace(cell, why_not_run=partial(_why_outside_theorem_3_2, cell)) for cell in cells]


def theorem_3_2_settings(scope: Scope) -> list[Cell]:
    """As `theorem_settings`, without the families."""
    names = _each_name(scope.activations or THEOREM_ACTIVATIONS)
    return where_theorem_3_2_applies(_each_pair(_theorem_formats(scope), names))
