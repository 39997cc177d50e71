"""`assert_rounded`: an elementwise result against the correctly rounded value of a formula."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.activations.allowances import MAX_ULPS, Allowance
from fpcheck.reference.activations.functions import Input, RealFunction, get_function
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.modes import RoundingMode, rounding_mode
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.errors import BadInput
from fpcheck.reference.foreign_arrays import FormatArray, read_array
from fpcheck.testing.distances import steps_between
from fpcheck.testing.failures import (
    NothingChecked,
    PartlyChecked,
    ends_in_the_caller,
    require_shape,
)
from fpcheck.testing.rounded_wording import Element, Findings, Wording

_BLOCK = 2**18  # elements that are held in float64 at a time


class _Arrays(NamedTuple):
    got: FormatArray
    x: FormatArray
    y: FormatArray

    def block(self, start: int) -> list[Floats]:
        """The three arrays from a flat index on, broadcast to the shape of `got`."""
        shape = self.got.stored.shape
        rows = (np.broadcast_to(array.stored, shape).flat for array in self)
        return [as_floats(row[start : start + _BLOCK]) for row in rows]


@ends_in_the_caller
def assert_rounded(
    got: Any,
    formula: str | Callable[..., Any],
    x: Any,
    y: Any = None,
    *,
    max_ulps: float = 1,
    rounding: RoundingMode = "nearest-even",
    derivative: Input | None = None,
    factor_format: Any = None,
    format: Any = None,
    output: Any = None,
) -> None:
    """Raise `AssertionError` unless `got` is within `max_ulps` steps of the rounded `formula`.

    The formula is taken exactly at `x` and `y`, which broadcast, and rounded once into the format
    of `got`. `derivative` is "x" or "y" to check that partial derivative instead.

    `factor_format` admits a kernel that rounds g(x) and h(y) into that format before it multiplies
    them. `max_ulps` then applies to each factor.

    `format` names the format of `got` where its dtype only holds the values. With `output` it names
    that of the inputs, and `output` names that of `got`.
    """
    function = _function(formula, derivative, has_y=y is not None)
    input_format = None if output is None else format
    arrays = _Arrays(
        got=read_array(got, "got", format if output is None else output),
        x=_read_input(x, "x", input_format),
        y=_read_input(0.0 if y is None else y, "y", input_format),
    )
    allowance = Allowance(
        function=function,
        format=arrays.got.format,
        mode=rounding_mode(rounding),
        max_ulps=_whole_ulps(max_ulps),
        factor_format=_factor_format(factor_format, function),
    )
    wording = Wording(allowance, arrays.got.stored.shape, arrays.x.format, arrays.y.format)
    require_shape(arrays.got.stored.shape, _common_shape(arrays), wording.subject)

    likely_factor_format = arrays.x.format if format is None else get_format(format)
    findings = _examine(arrays, allowance, likely_factor_format)
    if findings.wrong:
        raise AssertionError(wording.failure(findings))
    if findings.unknown:
        raise NothingChecked(wording.unknown(findings))
    if findings.undefined:
        warnings.warn(wording.undefined(findings), PartlyChecked, stacklevel=3)


def _function(formula: object, derivative: Input | None, *, has_y: bool) -> RealFunction:
    if not (isinstance(formula, str) or callable(formula)):
        raise BadInput(
            f"the formula is a {type(formula).__name__}, and not text such as 'gelu(x)'; "
            "the arguments are got, formula, x and y"
        )
    function = get_function(formula)
    if function.has_y and not has_y:
        raise BadInput(f"{function.name} has a second input, so pass y after x")
    if has_y and not function.has_y:
        raise BadInput(f"y is given, but {function.name} has no y; max_ulps goes by keyword")
    if derivative is None:
        return function
    choices = ("x", "y") if has_y else ("x",)
    if derivative not in choices:
        raise BadInput(f"derivative must be {' or '.join(map(repr, choices))}, not {derivative!r}")
    return function.derivative(derivative)


def _read_input(values: object, name: str, format: Any) -> FormatArray:
    if isinstance(values, int | float) and not isinstance(values, np.generic):
        return read_array(float(values), name)
    return read_array(values, name, format)


def _whole_ulps(max_ulps: object) -> int:
    if not isinstance(max_ulps, Real) or not 0 <= float(max_ulps) <= MAX_ULPS:
        raise BadInput(f"max_ulps must be a number from 0 to 2^50, not {max_ulps!r:.40}")
    return math.floor(float(max_ulps))


def _factor_format(name: Any, function: RealFunction) -> Format | None:
    if name is None:
        return None
    if function.factors is None:
        raise BadInput(f"factor_format needs a product g(x)*h(y), and {function.name} is none")
    return get_format(name)


def _common_shape(arrays: _Arrays) -> tuple[int, ...]:
    x_shape, y_shape = arrays.x.stored.shape, arrays.y.stored.shape
    try:
        return np.broadcast_shapes(x_shape, y_shape)
    except ValueError:
        raise BadInput(f"x has the shape {x_shape}, and y has {y_shape}") from None


def _examine(arrays: _Arrays, allowance: Allowance, likely_factor_format: Format) -> Findings:
    findings = Findings(likely_factor_format=likely_factor_format)
    for start in range(0, arrays.got.stored.size, _BLOCK):
        got, x, y = arrays.block(start)
        right = allowance.right(x, y)
        passes = allowance.passes(got, x, y, right)
        is_unknown = right.status == Status.UNKNOWN
        has_no_value = (right.status == Status.UNDEFINED) & ~np.isnan(x) & ~np.isnan(y)
        wrong = np.flatnonzero(~passes & ~is_unknown)
        steps = _steps(allowance.format, got[wrong], right.numbers[wrong])
        unknown, undefined = np.flatnonzero(~passes & is_unknown), np.flatnonzero(has_no_value)

        for tally, places, sizes in (
            (findings.wrong, wrong, steps),
            (findings.unknown, unknown, np.zeros(len(unknown))),
            (findings.undefined, undefined, np.zeros(len(undefined))),
        ):
            if len(places):
                place = places[sizes.argmax()]
                worst = Element(
                    place=start + place, got=got[place], x=x[place], y=y[place], steps=sizes.max()
                )
                tally.add(len(places), worst)

        if allowance.function.factors and allowance.factor_format is None:
            lenient = replace(allowance, factor_format=likely_factor_format)
            explained = lenient.passes(got[wrong], x[wrong], y[wrong], right.select(wrong))
            findings.with_rounded_factor += int(explained.sum())
    return findings


def _steps(fmt: Format, got: Floats, right: Floats) -> Floats:
    """How wrong each result is. One that is no number, or should be none, counts as the worst."""
    are_finite = np.isfinite(got) & np.isfinite(right)
    return np.where(are_finite, steps_between(fmt, got, right), np.inf)
