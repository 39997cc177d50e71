"""Trying every pair of a 16-bit format, a few rows of x at a time."""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.severity import Severity
from fpcheck.audit.inputs import Shard
from fpcheck.audit.pairs.examiner import Account, Examiner
from fpcheck.audit.pairs.inputs import grid
from fpcheck.audit.pairs.judging import Criterion
from fpcheck.reference.arrays import Floats, Mask, spread
from fpcheck.support.progress import progress_bar

_ROWS = 4  # of x in one call of the kernel
_MOST_AFTER_A_LARGE_FAULT = 2**11  # doubtful results that are judged in each call
# The screen passes these without a look, so a sweep counts them only where they fail.
_UNSEEN_BY_THE_SCREEN = ("truncation", "rounded-factor", "last-bit", "sign-of-zero")


class Sweep(NamedTuple):
    """`skipped` counts the values and derivatives that were not judged after a grave fault."""

    pairs: int
    skipped: list[int]


def sweep(examiner: Examiner, shard: Shard) -> Sweep:
    """The shards take the values of x in turn."""
    values = examiner.request.every_value
    rows = values[shard.number - 1 :: shard.total]
    with progress_bar("sweeping", len(rows)) as advance:
        for start in range(0, len(rows), _ROWS):
            x = rows[start : start + _ROWS]
            _sweep_rows(examiner, x, values, examiner.accounts)
            advance(len(x))
    return Sweep(
        pairs=len(rows) * len(values), skipped=[account.skipped for account in examiner.accounts]
    )


def _sweep_rows(examiner: Examiner, x: Floats, y: Floats, accounts: list[Account]) -> None:
    has_failed_badly = any(map(_is_large_fault, examiner.differences()))
    for order, got in enumerate(examiner.kernel.run(*grid(x, y))):
        rows, columns = np.nonzero(_doubtful(examiner, order, got, x, y))
        is_new = ~examiner.was_examined(x[rows], y[columns])
        rows, columns = rows[is_new], columns[is_new]
        if has_failed_badly and len(rows) > _MOST_AFTER_A_LARGE_FAULT:
            kept = spread(len(rows), _MOST_AFTER_A_LARGE_FAULT)
            accounts[order].skipped += len(rows) - len(kept)
            rows, columns = rows[kept], columns[kept]
        if len(rows):
            judged = examiner.criteria[order].judge(got[rows, columns], x[rows], y[columns])
            examiner.record(order, judged, accounts[order], is_searched=True)


def _is_large_fault(fault: KernelFault) -> bool:
    return fault.fails and fault.size.severity == Severity.GRAVE


def _doubtful(examiner: Examiner, order: int, got: Floats, x: Floats, y: Floats) -> Mask:
    """The results that have to be judged in full."""
    from fpcheck.reference.activations.product_screen import outside_products  # this loads numba

    criterion = examiner.criteria[order]
    if criterion.product is None or not _may_screen(criterion):
        return np.ones(got.shape, np.bool_)
    g, h = criterion.product.of_x.at(x), criterion.product.of_y.at(y)
    return outside_products(got, g, h, criterion.format)


def _may_screen(criterion: Criterion) -> bool:
    from fpcheck.reference.activations.product_screen import can_screen

    fails_on = criterion.request.policy.fail_on
    return can_screen(criterion.format) and not set(fails_on) & set(_UNSEEN_BY_THE_SCREEN)
