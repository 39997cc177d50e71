"""How an assertion fails: its errors, and the words of its message."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import ParamSpec, TypeVar

from fpcheck.reference import BadInput, Format, FpcheckError, NotCovered
from fpcheck.support.numerals import shortest

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class WrongShape(BadInput, AssertionError):
    """A result has the wrong shape. The kernel or the call may be at fault, so it is both."""


class NothingChecked(NotCovered, AssertionError):
    """No result could have failed, so the assertion does not pass."""


class PartlyChecked(UserWarning):
    """An assertion passed, but left something out or rests on something unchecked."""


def ends_in_the_caller(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Drop fpcheck's own frames from the traceback of a failed assertion or a refusal."""

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        __tracebackhide__ = True  # pytest leaves out this frame too
        try:
            return function(*args, **kwargs)
        except (AssertionError, FpcheckError) as error:
            raise error.with_traceback(None) from None

    return call


def require_shape(got: tuple[int, ...], wanted: tuple[int, ...], expression: str) -> None:
    """Fail unless the result has the shape of `expression`, and has an element to check."""
    if got != wanted:
        raise WrongShape(f"got has the shape {got}, but {expression} has the shape {wanted}")
    if 0 in wanted:
        raise NothingChecked(f"{expression} has the shape {wanted}, so there is nothing to check")


def failure_message(
    *,
    wrong: int,
    total: int,
    claim: str,
    index: Sequence[int],
    facts: Mapping[str, str],
    notes: Sequence[str] = (),
) -> str:
    """The count, a table of `facts` about the worst element, and then a line for each note.

    `claim` completes the sentence "3 of 64 elements (4.7%) are not ...".
    """
    verb = "is" if wrong == 1 else "are"
    lines = [f"{wrong:,} of {total:,} elements ({_share(wrong, total)}) {verb} not {claim}."]
    lines.append(f"The worst is {element_name('got', index)}:")
    width = max(map(len, facts))
    lines += [f"  {label:<{width}}  {text}" for label, text in facts.items()]
    return "\n".join([*lines, *notes])


def _share(part: int, whole: int) -> str:
    percent = 100 * part / whole
    if percent < 0.1:
        return "under 0.1%"
    return "over 99.9%" if 99.9 < percent < 100 else f"{percent:.3g}%"


def element_name(array: str, index: Sequence[int | str]) -> str:
    """As "got[3, 5]", or the name alone for an array with no axes."""
    return f"{array}[{', '.join(map(str, index))}]" if len(index) else array


def allowed_range(fmt: Format, low: float, high: float) -> str:
    """As "1.5 only", or "1.5 to 1.502 (3 values)". Both ends are values of the format."""
    if low == high:
        return f"{shortest(fmt, low)} only"
    count = fmt.ordinal(high) - fmt.ordinal(low) + 1
    return f"{shortest(fmt, low)} to {shortest(fmt, high)} ({count:,} values)"
