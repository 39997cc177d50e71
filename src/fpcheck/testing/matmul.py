"""`assert_matmul`: whether a result is one that the declared arithmetic can give."""

import math
import warnings
from dataclasses import replace
from typing import Any

from fpcheck.reference import Arithmetic, BadInput, Format
from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.units import hardware_note
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.foreign_arrays import FormatArray, read_array
from fpcheck.reference.matmuls.inputs import Shapes
from fpcheck.reference.matmuls.keywords import Declared
from fpcheck.testing.failures import (
    NothingChecked,
    PartlyChecked,
    ends_in_the_caller,
    require_shape,
)
from fpcheck.testing.judging import Judgement, judge
from fpcheck.testing.matmul_text import failure_text
from fpcheck.testing.products import Product


@ends_in_the_caller
def assert_matmul(
    got: Any,
    a: Any,
    b: Any,
    c: Any = None,
    *,
    accumulator: Any = None,
    arithmetic: Any = None,
    format: Any = None,
    output: Any = None,
    **fields: Any,
) -> None:
    """Raise `AssertionError` unless each element of `got` is a result that a @ b + c may have.

    The arrays are of NumPy, torch or jax, with the shapes of `np.matmul`. The formats are those of
    the dtypes, unless `format` names that of a and b, or `output` that of `got`.

    By default the sums are in float32, or in a wider input or output format, in any order and with
    or without FMA. `arithmetic` replaces that: a unit's name such as "h100", a dict of fields or an
    `Arithmetic`. `accumulator` and any other field, such as `operands="tf32"`, are laid over it.

    A pass that left something out gives a `PartlyChecked` warning.
    """
    results = read_array(got, "got")
    left, right = read_array(a, "a", format), read_array(b, "b", format)
    bias = None if c is None else read_array(float(c) if type(c) is int else c, "c")
    bias_shape = () if bias is None else bias.stored.shape
    shapes = Shapes.of(left.stored.shape, right.stored.shape, bias_shape)

    if accumulator is not None:
        fields["accumulator"] = accumulator
    declared = Declared(
        a_format=left.format,
        b_format=right.format,
        output=results.format,
        arithmetic=arithmetic,
        fields=fields,
        has_bias=bias is not None,
    )
    declared = replace(declared, output=_output_format(declared, output, format))
    candidates = declared.candidates()
    if bias is not None:
        candidates = _able_to_add(bias, declared, candidates)
    require_shape(results.stored.shape, shapes.result, declared.expression)

    stored_bias = None if bias is None else bias.stored
    product = Product(results.stored, left.stored, right.stored, stored_bias)
    judgement = _best_judgement(product, declared, candidates)
    if judgement.worst is not None:
        raise AssertionError(failure_text(product, declared, judgement, judgement.worst))
    if judgement.unchecked == judgement.judged:
        raise NothingChecked(
            "every sum may overflow on the way in some order, so any result would pass; "
            "use smaller operands, or declare the order"
        )
    for caveat in _caveats(declared, judgement, product.terms):
        warnings.warn(caveat, PartlyChecked, stacklevel=3)


def _output_format(declared: Declared, output: Any, format: Any) -> Format:
    """That of got's dtype, unless the dtype only carries the values of a narrower one."""
    of_dtype = declared.output
    named = declared.stated_output() if output is None else get_format(output)
    if named is None:
        return declared.format if format is not None and of_dtype.name == "float64" else of_dtype
    if not holds(of_dtype, named):
        raise BadInput(f"the output is declared as {named}, but got has the dtype {of_dtype}")
    return named


def _able_to_add(
    bias: FormatArray, declared: Declared, candidates: list[Arithmetic]
) -> list[Arithmetic]:
    """A kernel holds c in its accumulator, or in the format of its inputs or of its output."""

    def holds_bias(fmt: Format) -> bool:
        return holds(fmt, bias.format) or bool(fmt.contains(bias.floats()).all())

    if holds_bias(declared.output) or holds_bias(declared.format):
        return candidates
    able = [rules for rules in candidates if holds_bias(rules.accumulator_for(declared.format))]
    if not able:
        accumulator = candidates[0].accumulator_for(declared.format)
        raise BadInput(f"c has values that the accumulator {accumulator} lacks; round them first")
    return able


def _best_judgement(
    product: Product, declared: Declared, candidates: list[Arithmetic]
) -> Judgement:
    """Under the first declaration that all results fit, or else the one that most of them fit."""
    failed = []
    for arithmetic in candidates:
        judgement = judge(product, declared, arithmetic, product.tiles())
        if judgement.worst is None:
            return judgement
        failed.append(judgement)
    return min(failed, key=lambda judgement: judgement.wrong)


def _caveats(declared: Declared, judgement: Judgement, terms: int) -> list[str]:
    """What a pass left out, or rests on."""
    rules, total = judgement.arithmetic, judgement.judged
    caveats = []
    if judgement.unchecked:
        caveats.append(
            f"{judgement.unchecked:,} of {total:,} elements were not checked, since their sums "
            "may overflow on the way in some order."
        )
    if judgement.passes_zeros and _bound_swamps_sums(declared.format, rules, terms):
        caveats.append(
            "The declaration leaves so much room on these operands that a result of all zeros "
            "would pass too. Use sharp_operands, or declare the order."
        )
    if rules.fixes_sums and judgement.fixed < total:
        caveats.append(
            f"{judgement.fixed:,} of {total:,} elements were compared with the one result that is "
            "declared. To save time, the others were held to a bound for any order."
        )
    if note := hardware_note(rules, declared.a_format):
        caveats.append(note)
    return caveats


def _bound_swamps_sums(fmt: Format, rules: Arithmetic, terms: int) -> bool:
    """Terms of random signs add up to about 1/√K of the sum of their sizes."""
    return terms * Roundings(fmt, rules).error_of_addition >= 1 / math.sqrt(max(terms, 1))
