"""What it takes for a known cause to explain a row, and the causes that any result can have."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from fpcheck.audit.rows.judging import Block, Judged
from fpcheck.audit.rows.kinds import VALUE
from fpcheck.audit.rows.request import Request
from fpcheck.audit.rows.symptoms import step_at
from fpcheck.reference import Format
from fpcheck.reference.accumulation.roundings import unit_roundoff
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.balls import row_maxima, row_means, row_sums
from fpcheck.reference.rows.operations import RowOperation

_SHARE_LEFT_UNEXPLAINED = 1 / 16  # of the error that a cause predicts
_NARROW_ROUNDINGS = 8
_LEAST_SHARE_OF_NARROW_ERROR = 2.0**-10


class Suspect(NamedTuple):
    """`explains` says which rows of a block it accounts for, whether they are right or wrong.

    One that `predicts` the results is refuted by the right rows that it does not explain. Any other
    only bounds the errors. It may be that the kernel rightly `computes` another operation.
    """

    kind: str
    note: str
    explains: Callable[[Block], Mask]
    predicts: bool = False
    computes: RowOperation | None = None


def predicting(kind: str, note: str, of: str, predict: Callable[[Block], Floats]) -> Suspect:
    return Suspect(kind=kind, note=note, explains=partial(_agrees, of, predict), predicts=True)


def _agrees(of: str, predict: Callable[[Block], Floats], block: Block) -> Mask:
    part = block.parts[of]
    unrounded = predict(block)
    predicted = part.allowed.format.round(unrounded)
    error = np.nan_to_num(np.abs(predicted - part.allowed.exact), nan=0.0, posinf=0.0)
    slack = 2 * part.allowed.reach + _SHARE_LEFT_UNEXPLAINED * error
    slack += np.where(error > step_at(part, predicted), step_at(part, predicted), 0.0)
    is_close = np.abs(part.got - predicted) <= slack
    are_not_finite = ~np.isfinite(part.got) & ~np.isfinite(predicted)
    are_right = ~part.wrong & (np.abs(part.got - predicted) <= step_at(part, predicted))
    agrees = (is_close | are_not_finite | are_right).all(axis=1)
    return np.asarray(agrees & ~(part.wrong_rows & _changes_nothing(part, unrounded)))


def _changes_nothing(part: Judged, predicted: Floats) -> Mask:
    """The rows on which a cause has no effect, as a lost tail has none on a short row."""
    exact, reach = part.allowed.exact, part.allowed.reach
    is_same = (predicted == exact) | (np.abs(predicted - exact) <= _SHARE_LEFT_UNEXPLAINED * reach)
    return np.asarray(is_same.all(axis=1))


def narrow_formats(request: Request) -> list[Format]:
    """Those that a kernel might compute in by mistake. Its own format comes first."""
    formats = [get_format(name) for name in ("float16", "bfloat16", "float32")]
    narrow = [fmt for fmt in formats if fmt.bits < request.internals.format.bits]
    return [request.format] if request.format in narrow else narrow


def rounding_suspects(request: Request, of: str) -> Iterator[Suspect]:
    yield Suspect(
        kind="truncation",
        note="It cuts its results toward zero, and does not round them to nearest.",
        explains=partial(_is_cut, of),
        predicts=True,
    )
    for fmt in narrow_formats(request):
        yield Suspect(
            kind="narrow-internals",
            note=f"Its errors are as large as those of sums or other steps that round to {fmt}.",
            explains=partial(_has_errors_of, fmt, request, of),
        )


def _is_cut(of: str, block: Block) -> Mask:
    part = block.parts[of]
    is_cut = part.allowed.admits(part.got, "toward-zero")
    for is_excused in part.remarks.values():
        is_cut = is_cut | is_excused
    return np.asarray(is_cut.all(axis=1))


def _has_errors_of(fmt: Format, request: Request, of: str, block: Block) -> Mask:
    """Whether a row's errors are no larger, and not far smaller, than a few roundings make them."""
    part = block.parts[of]
    typical = unit_roundoff(fmt) * _sensitivity(request, of, block) + fmt.smallest
    errors = np.where(part.wrong, np.abs(part.got - part.allowed.exact), 0.0)
    worst = row_maxima(np.where(part.wrong, errors / (_NARROW_ROUNDINGS * typical), 0.0))[:, 0]
    return np.asarray((worst <= 1) & (worst >= _LEAST_SHARE_OF_NARROW_ERROR))


def _sensitivity(request: Request, of: str, block: Block) -> Floats:
    """About how far each result moves, for a relative error of 1 in a step before it."""
    exact = block.exact
    g = np.abs(exact.upstream) if exact.upstream is not None else 0.0
    if exact.factor is not None:
        sizes = np.abs(exact.values.middle)
        if request.operation.is_centred:
            sizes = sizes + 1 + row_means(np.abs(exact.x)) * exact.factor
        if of == VALUE:
            return sizes
        return np.asarray(exact.factor * (g + sizes * row_means(g * sizes)))

    assert exact.logs is not None
    depths = 1 + np.where(np.isfinite(exact.logs), -exact.logs, 0.0)
    shares = np.exp(exact.logs) * depths
    if of == VALUE:
        return depths if request.operation.is_log else shares
    if request.operation.is_log:
        return np.asarray(g + shares * row_sums(g * np.ones_like(shares)))
    return np.asarray(shares * (g + row_sums(g * shares)))
