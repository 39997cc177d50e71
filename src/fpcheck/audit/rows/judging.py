"""Which of a kernel's results are beyond the allowance, and which of those only earn a remark."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from fpcheck.audit.rows.kernel import Outcome
from fpcheck.audit.rows.kinds import GRADIENT, VALUE
from fpcheck.audit.rows.request import Request
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.rows.allowed import Allowed, AllowedRows, allowed_rows, may_overflow
from fpcheck.reference.rows.exact import ExactRows, exact_rows, is_defined

_BLOCK = 2**14  # numbers; the arrays of one block stay in the processor's cache


@dataclass(frozen=True, kw_only=True)
class Judged:
    """The values, or the gradient, of some rows.

    `remarks` marks the results that are beyond the allowance for a reason that a sound kernel can
    have. The others beyond it are `wrong`.
    """

    got: Floats
    allowed: Allowed
    wrong: Mask
    remarks: dict[str, Mask]

    @property
    def wrong_rows(self) -> Mask:
        return np.asarray(self.wrong.any(axis=1))


@dataclass(frozen=True, kw_only=True)
class Block:
    """Some `rows` of an outcome, all of which have a defined result. `parts` are by their `of`."""

    outcome: Outcome
    rows: Integers
    exact: ExactRows
    parts: dict[str, Judged]

    @property
    def has_wrong_results(self) -> bool:
        return any(part.wrong.any() for part in self.parts.values())


def judge(request: Request, outcome: Outcome, rows: Integers | None = None) -> Iterator[Block]:
    """All rows that have a result, or those of the given `rows`."""
    x = outcome.matrix.x
    if rows is None:
        rows = np.arange(len(x))
    defined = rows[is_defined(request.operation, x[rows])]
    rows_at_once = max(1, _BLOCK // x.shape[1])
    for first in range(0, len(defined), rows_at_once):
        yield _judge_rows(request, outcome, defined[first : first + rows_at_once])


def _judge_rows(request: Request, outcome: Outcome, rows: Integers) -> Block:
    results = {VALUE: outcome.values[rows]}
    upstream = None
    if outcome.gradient is not None:
        results[GRADIENT] = outcome.gradient[rows]
        upstream = outcome.matrix.upstream[rows]
    exact = exact_rows(request.operation, outcome.matrix.x[rows], upstream)
    allowed = _by_part(allowed_rows(request.operation, exact, request.internals))
    parts = {
        of: Judged(got=got, allowed=allowed[of], wrong=~allowed[of].admits(got), remarks={})
        for of, got in results.items()
    }
    if any(part.wrong.any() for part in parts.values()):
        parts = _with_remarks(request, exact, parts)
    return Block(outcome=outcome, rows=rows, exact=exact, parts=parts)


def _by_part(allowed: AllowedRows) -> dict[str, Allowed]:
    if allowed.gradient is None:
        return {VALUE: allowed.values}
    return {VALUE: allowed.values, GRADIENT: allowed.gradient}


def _with_remarks(
    request: Request, exact: ExactRows, parts: dict[str, Judged]
) -> dict[str, Judged]:
    """A row earns a remark if a wider allowance takes all of it.

    In any other row, only the results beyond the widest allowance stay wrong.
    """
    operation = request.operation
    wider = {"internal-underflow": replace(request.internals, underflows=True)}
    if not operation.is_norm:
        wider["scaled-first"] = replace(request.internals, underflows=True, scales_first=True)

    parts = dict(parts)
    for kind, internals in wider.items():
        if not any(part.wrong.any() for part in parts.values()):
            return parts
        allowed = _by_part(allowed_rows(operation, exact, internals))
        for of, part in parts.items():
            parts[of] = _excused(part, kind, allowed[of].admits(part.got))
    for of, part in parts.items():
        is_backward = of == GRADIENT
        overflows = may_overflow(operation, exact, request.internals, is_backward=is_backward)
        shows_overflow = operation.is_norm | ~np.isfinite(part.got)  # a norm may hide it as 0
        parts[of] = _excused(part, "internal-overflow", overflows[:, None] & shows_overflow)
    return parts


def _excused(part: Judged, kind: str, is_admitted: Mask) -> Judged:
    still_wrong = part.wrong & ~is_admitted
    remark = part.wrong & ~still_wrong.any(axis=1, keepdims=True)
    return replace(part, wrong=still_wrong, remarks=part.remarks | {kind: remark})
