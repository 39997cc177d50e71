"""Entering a kernel's wrong results and remarks in a tally, each with what shows it again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.severity import magnitudes_of
from fpcheck.audit.frame.tally import Tally
from fpcheck.audit.rows.causes import Causes
from fpcheck.audit.rows.judging import Block, judge
from fpcheck.audit.rows.kernel import Outcome
from fpcheck.audit.rows.kinds import VALUE
from fpcheck.audit.rows.request import Request
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.rows.allowed import Allowed
from fpcheck.reference.rows.balls import row_maxima


def remarks_in_block(request: Request, block: Block) -> list[KernelFault]:
    return [
        remark
        for of, part in block.parts.items()
        for remark in differences_in_part(request, block, of, part.remarks)
    ]


def faults_in_block(causes: Causes, block: Block) -> list[KernelFault]:
    return [
        fault
        for of in block.parts
        for fault in differences_in_part(causes.request, block, of, causes.marks(block, of))
    ]


def all_differences(causes: Causes, outcome: Outcome) -> list[KernelFault]:
    found = remarks_on_undefined_rows(causes.request, outcome)
    for block in judge(causes.request, outcome):
        found += [*remarks_in_block(causes.request, block), *faults_in_block(causes, block)]
    return found


def differences_in_part(
    request: Request, block: Block, of: str, marks: Mapping[str, Mask]
) -> list[KernelFault]:
    part = block.parts[of]
    return _tallied(request, block.outcome, block.rows, of, marks, part.got, part.allowed)


def remarks_on_undefined_rows(request: Request, outcome: Outcome) -> list[KernelFault]:
    """A wholly masked row should give shares of 0. Any other NaN or ∞ should show as NaN."""
    x, got = outcome.matrix.x, outcome.values
    if np.isfinite(x).all():
        return []
    is_masked_row = (x == -np.inf).all(axis=1, keepdims=True) & (not request.operation.is_norm)
    must_show = np.isinf(x) if request.operation.is_norm else x == np.inf
    must_show = must_show | np.isnan(x).any(axis=1, keepdims=True)
    no_share = -np.inf if request.operation.is_log else 0.0
    expected = np.broadcast_to(np.where(is_masked_row, no_share, np.nan), x.shape)
    marks = {
        "masked-row": is_masked_row & (got != no_share),
        "non-finite-input": must_show & np.isfinite(got),
    }
    allowed = Allowed(exact=expected, reach=np.zeros(x.shape), format=request.output)
    return _tallied(request, outcome, np.arange(len(x)), VALUE, marks, got, allowed)


def _tallied(
    request: Request,
    outcome: Outcome,
    rows: Integers,
    of: str,
    marks: Mapping[str, Mask],
    got: Floats,
    allowed: Allowed,
) -> list[KernelFault]:
    """The arrays have the given `rows` of the outcome."""
    if not any(marked.any() for marked in marks.values()):
        return []
    x = outcome.matrix.x[rows]
    places = np.nonzero(np.any(list(marks.values()), axis=0))
    marked = allowed._replace(exact=allowed.exact[places], reach=allowed.reach[places])

    def details(index: int) -> dict[str, Any]:
        return {
            "matrix": outcome.matrix,
            "index": (int(rows[places[0][index]]), int(places[1][index])),
            "allowed": _widest_ends(marked, index),
        }

    tally = Tally(request.policy, allowed.format)
    tally.add(
        of,
        {kind: is_marked[places] for kind, is_marked in marks.items()},
        inputs={"x": x[places]},
        got=got[places],
        expected=marked.expected,
        magnitudes=row_maxima(magnitudes_of(x))[places[0], 0],
        details=details,
    )
    return tally.differences()


def _widest_ends(allowed: Allowed, index: int) -> tuple[float, float]:
    """They also hold a sound result that is not rounded yet, but no other of the format."""
    exact, reach = float(allowed.exact[index]), float(allowed.reach[index])
    low, high = allowed._replace(exact=np.array(exact), reach=np.array(reach)).ends()
    return min(float(low), exact - reach), max(float(high), exact + reach)
