"""From the name of a card or a matrix unit to its declaration, and back."""

from dataclasses import replace
from functools import cache

from fpcheck.reference.accumulation.declaration import Arithmetic, read_declaration
from fpcheck.reference.accumulation.unit_table import UNIT_NAMES, UNITS, Unit
from fpcheck.reference.arithmetic.formats import Format

__all__ = ["UNITS", "UNIT_NAMES", "hardware_note", "named_arithmetic", "units_like"]

_STEP_FIELDS = ("block_size", "alignment_bits", "block_rounding", "block_bits", "late_join_bits")


def named_arithmetic(
    name: str, fmt: Format, *, output: Format | None = None, accumulator: Format | None = None
) -> Arithmetic:
    """The unit's declaration for inputs of `fmt`.

    With no `accumulator`, the sums are in the output's format where the unit has such an
    instruction, and else in float32. float32 inputs are cut to tf32.
    """
    return read_declaration({"unit": name}, fmt, output=output, accumulator=accumulator)


def units_like(arithmetic: Arithmetic, fmt: Format) -> list[str]:
    """The names of the units that sum the products in just this way.

    What a kernel does around the unit is left aside: how it rounds the operands and the output, and
    where it adds the bias.
    """
    names: list[str] = []
    for unit in _units_behind(arithmetic, fmt):
        if _sums_alone(_model_of(unit)) == _sums_alone(arithmetic):
            names += unit.cards
    return names


def hardware_note(arithmetic: Arithmetic, fmt: Format) -> str | None:
    """A sentence to print beside a result, if the declaration rests on an unchecked model."""
    for unit in _units_behind(arithmetic, fmt):
        if not unit.is_checked:
            return (
                f"The model of {', '.join(unit.cards)} follows published descriptions, "
                "and is not checked against hardware."
            )
    return None


def _units_behind(arithmetic: Arithmetic, fmt: Format) -> list[Unit]:
    """The units whose own fields the declaration repeats. It may add others, such as a split."""
    return [
        unit
        for unit in UNITS
        if _has_formats_of(unit, arithmetic, fmt) and _repeats(unit, arithmetic)
    ]


def _has_formats_of(unit: Unit, arithmetic: Arithmetic, fmt: Format) -> bool:
    converts_inputs_itself = "operands" in unit.fields
    taken = fmt if converts_inputs_itself else arithmetic.operands_for(fmt)
    takes_them = (taken.dtype_name or taken.name) in unit.formats
    return takes_them and unit.accumulator == arithmetic.accumulator_for(fmt).name


def _repeats(unit: Unit, arithmetic: Arithmetic) -> bool:
    model = _model_of(unit)
    keys = {*unit.fields, *_STEP_FIELDS} - {"bias"}
    return all(getattr(arithmetic, key) == getattr(model, key) for key in keys)


@cache
def _model_of(unit: Unit) -> Arithmetic:
    return Arithmetic(accumulator=unit.accumulator, **unit.fields)


def _sums_alone(arithmetic: Arithmetic) -> Arithmetic:
    return replace(
        arithmetic,
        accumulator=None,  # which `_units_behind` has compared
        operands=None,
        operand_rounding="nearest-even",
        output=None,
        output_rounding="nearest-even",
        bias="last",
        activation_ulps=0,
        excess_precision=False,
    )
