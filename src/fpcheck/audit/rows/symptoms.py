"""What a wrong result looks like, for the rows that no known cause explains."""

import numpy as np

from fpcheck.audit.rows.judging import Block, Judged
from fpcheck.audit.rows.kinds import VALUE
from fpcheck.reference.accumulation.roundings import unit_roundoff
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import row_maxima
from fpcheck.reference.rows.operations import RowOperation


def symptoms(operation: RowOperation, block: Block, of: str) -> dict[str, Mask]:
    """The wrong results that show each symptom, the most telling first."""
    part = block.parts[of]
    got, expected, fmt = part.got, part.allowed.expected, part.allowed.format
    is_masked = block.exact.x == -np.inf
    with np.errstate(all="ignore"):
        is_one_step_off = _is_one_step_off(part)
        shows = {
            "masked-nan": np.isnan(got) & is_masked.any(axis=1, keepdims=True),
            "nan": np.isnan(got),
            "mask-leak": is_masked & (of == VALUE or not operation.is_log),
            "overflow": np.isinf(got),
            "flushed-subnormal": (got == 0) & (np.abs(expected) < 2.0**fmt.emin),
            "lost-tail": got == 0,
            "extra-rounding": (is_one_step_off | ~part.wrong).all(axis=1, keepdims=True),
            "wrong-sum": _has_wrong_sum(operation, part) & (of == VALUE),
            "wrong-sign": got * expected < 0,
            "inaccurate": np.True_,
        }
    return {kind: part.wrong & does_show for kind, does_show in shows.items()}


def step_at(part: Judged, numbers: Floats) -> Floats:
    """At least one step of the results' format, at numbers of that size."""
    fmt = part.allowed.format
    sizes = np.where(np.isfinite(numbers), np.abs(numbers), 0.0)
    return np.asarray(2 * unit_roundoff(fmt) * sizes + fmt.smallest)


def _is_one_step_off(part: Judged) -> Mask:
    low, high = part.allowed.ends()
    return np.asarray(
        (low - step_at(part, low) <= part.got) & (part.got <= high + step_at(part, high))
    )


def _has_wrong_sum(operation: RowOperation, part: Judged) -> Mask:
    """Which rows are right but for one factor, or for log_softmax one term, as a column."""
    exact = part.allowed.exact
    sizes = exact if operation.is_log else np.abs(exact)
    top = sizes.argmax(axis=1, keepdims=True)
    got_at_top, exact_at_top = (np.take_along_axis(y, top, axis=1) for y in (part.got, exact))
    if operation.is_log:
        predicted = exact + (got_at_top - exact_at_top)
        slack = step_at(part, got_at_top)
    else:
        predicted = exact * (got_at_top / exact_at_top)
        slack = step_at(part, predicted)
    slack = slack + step_at(part, predicted) + 2 * part.allowed.reach
    fits = (part.got == predicted) | (np.abs(part.got - predicted) <= slack)
    is_top_wrong = np.take_along_axis(part.wrong, top, axis=1)
    is_positive_factor = operation.is_log or row_maxima(predicted * exact) > 0
    return np.asarray(fits.all(axis=1, keepdims=True) & is_top_wrong & is_positive_factor)
