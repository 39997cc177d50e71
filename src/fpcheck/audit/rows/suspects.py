"""The known causes of wrong values, each with a way to tell the rows that it would explain."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fpcheck.audit.rows import models
from fpcheck.audit.rows.evidence import Suspect, narrow_formats, predicting, rounding_suspects
from fpcheck.audit.rows.judging import Block
from fpcheck.audit.rows.kinds import VALUE
from fpcheck.audit.rows.lengths import BLOCK_SIZES, heads, paddings
from fpcheck.audit.rows.models import Model
from fpcheck.audit.rows.request import Request
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Mask
from fpcheck.reference.rows.allowed import allowed_within
from fpcheck.reference.rows.balls import row_maxima, row_means, row_sums
from fpcheck.reference.rows.norm_errors import norm_errors
from fpcheck.reference.rows.operations import RowOperation

# Makes a suspect from its kind, its note, and the steps in which it differs from a sound kernel.
_Variant = Callable[..., Suspect]

_OTHER_OPERATION = {
    "softmax": "log_softmax",
    "log_softmax": "softmax",
    "rms_norm": "layer_norm",
    "layer_norm": "rms_norm",
}
_COMMON_EPS = (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-12)


def value_suspects(request: Request, blocks: list[Block]) -> list[Suspect]:
    """Of two that explain as much, the earlier is named. `blocks` have wrong values."""
    operation = request.operation
    sound = Model(operation=operation, terms_format=request.internals.format)

    def variant(kind: str, note: str, **steps: Any) -> Suspect:
        suspect = predicting(kind, note, VALUE, partial(_run, replace(sound, **steps)))
        return suspect._replace(computes=steps.get("operation"))

    if operation.is_norm:
        suspects = [*_of_norms(request, variant), *_of_eps(request, blocks, variant)]
    else:
        suspects = [*_of_masks(), *_of_maxima(request, variant), *_of_logs(request, variant)]
    other = replace(operation, name=_OTHER_OPERATION[operation.name])
    return [
        *suspects,
        variant("wrong-operation", f"It computes {other.name}.", operation=other),
        *_of_sums(request, variant),
        *_of_padding(operation, variant),
        *_of_tails(operation, variant),
        *_of_axes(operation, variant),
        *rounding_suspects(request, VALUE),
    ]


def _run(model: Model, block: Block) -> Floats:
    if not model.reads_other_rows:
        return model(block.exact.x)
    matrix = block.outcome.matrix.x
    if np.isnan(matrix).any():  # any mixing of rows spreads that, so it is no evidence
        return block.exact.values.middle
    return model(matrix)[block.rows]


def _of_masks() -> Iterator[Suspect]:
    for size in (1, 2, *BLOCK_SIZES):
        note = (
            "A row that starts with -∞ gives NaN, as when an online softmax subtracts a maximum "
            "that is still -∞."
        )
        yield predicting("masked-nan", note, VALUE, partial(_lost_if_start_is_masked, size))


def _lost_if_start_is_masked(size: int, block: Block) -> Floats:
    is_lost = row_maxima(block.exact.x[:, :size]) == -np.inf
    return np.where(is_lost, np.nan, block.exact.values.middle)


def _of_maxima(request: Request, variant: _Variant) -> Iterator[Suspect]:
    for fmt in dict.fromkeys([request.internals.format, request.format]):
        note = f"It subtracts no maximum, so exp overflows or underflows in {fmt}."
        yield variant("no-maximum", note, maximum=np.zeros_like, terms_format=fmt)
    for start in (0.0, -1e4, -1e9, -1e20, -1e30):
        note = f"Its maximum starts at {start:g}, not at -∞, so a row far below that underflows."
        yield variant("wrong-maximum", note, maximum=partial(_maximum_from, start))
    for words, kept in heads():
        note = f"Its maximum leaves out {words}."
        yield variant("wrong-maximum", note, maximum=models.on_first(row_maxima, kept))
    note = "It subtracts the largest |x|, not the largest x."
    yield variant("wrong-maximum", note, maximum=lambda x: row_maxima(np.abs(x)))


def _maximum_from(start: float, x: Floats) -> Floats:
    return np.maximum(row_maxima(x), start)


def _of_logs(request: Request, variant: _Variant) -> Iterator[Suspect]:
    if not request.operation.is_log:
        return
    for fmt in dict.fromkeys([request.internals.format, request.output]):
        note = f"It takes the log of a softmax in {fmt}, which underflows, and loses digits near 1."
        yield variant("log-of-softmax", note, take_log=partial(_log_of_softmax, fmt))
        note = (
            f"It computes x - (max + log(sum)) in {fmt}, where a large maximum swallows the log; "
            "(x - max) - log(sum) keeps it."
        )
        yield variant("unshifted-log", note, take_log=partial(_less_log_sum_exp, fmt))


def _log_of_softmax(fmt: Format, x: Floats, shift: Floats, total: Floats) -> Floats:
    return np.log(fmt.round(np.exp(x - shift) / total))


def _less_log_sum_exp(fmt: Format, x: Floats, shift: Floats, total: Floats) -> Floats:
    return x - fmt.round(shift + np.log(total))


def _of_norms(request: Request, variant: _Variant) -> Iterator[Suspect]:
    for fmt in narrow_formats(request):
        limit = f"{fmt.largest**0.5:.3g}"
        note = f"It squares in {fmt}, which rounds, and overflows once |x| reaches {limit}."
        yield variant("narrow-squares", note, terms_format=fmt)
        for take_root in (_root_in, _reciprocal_root_in):
            yield variant(
                "narrow-squares", note, terms_format=fmt, take_root=partial(take_root, fmt)
            )
    note = "It divides the sum of squares by n - 1, not by n."
    yield variant("wrong-count", note, variance_divisor=lambda x: x.shape[1] - 1)
    note = "It does not divide the sum of squares by n."
    yield variant("wrong-count", note, variance_divisor=lambda x: 1)
    if request.operation.is_centred:
        yield Suspect(
            kind="one-pass-variance",
            note="Its errors are those of E[x²] - E[x]², which cancels when the mean is large; "
            "subtract the mean before squaring.",
            explains=partial(_fits_one_pass, request),
        )


def _root_in(fmt: Format, variance: Floats, eps: float) -> Floats:
    return fmt.round(np.sqrt(fmt.round(fmt.round(variance) + fmt.round(eps))))


def _reciprocal_root_in(fmt: Format, variance: Floats, eps: float) -> Floats:
    return 1 / fmt.round(1 / np.sqrt(fmt.round(fmt.round(variance) + fmt.round(eps))))


def _fits_one_pass(request: Request, block: Block) -> Mask:
    exact = block.exact._replace(upstream=None)
    errors = norm_errors(request.operation, exact, request.internals, is_one_pass=True)
    allowed = allowed_within(request.operation, exact, request.internals, errors).values
    return np.asarray(allowed.admits(block.parts[VALUE].got).all(axis=1))


def _of_eps(request: Request, blocks: list[Block], variant: _Variant) -> Iterator[Suspect]:
    operation = request.operation
    yield variant("wrong-eps", "It adds no eps.", operation=replace(operation, eps=0.0))
    note = "It adds eps outside the root: sqrt(variance) + eps."
    yield variant("wrong-eps", note, take_root=lambda variance, eps: np.sqrt(variance) + eps)
    note = "It takes max(variance, eps), not variance + eps."
    yield variant("wrong-eps", note, take_root=lambda v, eps: np.sqrt(np.maximum(v, eps)))
    note = "It takes max(sqrt(variance), eps), not sqrt(variance + eps)."
    yield variant("wrong-eps", note, take_root=lambda v, eps: np.maximum(np.sqrt(v), eps))

    steps_at_one = [2.0**-fmt.mantissa_bits for fmt in (request.internals.format, request.format)]
    rounded = float(request.format.round(operation.eps))
    for eps in dict.fromkeys([*_COMMON_EPS, *steps_at_one, rounded, *_fitted_eps(blocks)]):
        if 0 < eps < np.inf and eps != operation.eps:
            other = replace(operation, eps=eps)
            note = (
                f"Its eps is {eps:.6g}, not {operation.eps:g}. If that is meant, audit '{other}'."
            )
            yield variant("wrong-eps", note, operation=other)


def _fitted_eps(blocks: list[Block]) -> list[float]:
    """The eps that gives each wrong row its size, to two digits; or none if there is no such."""
    fitted = []
    for block in blocks:
        part, factor = block.parts[VALUE], block.exact.factor
        assert factor is not None
        with np.errstate(all="ignore"):
            exact_squares = row_means(part.allowed.exact**2)
            variance = exact_squares / factor**2
            eps = variance / row_means(part.got**2) - variance
        fitted += eps[part.wrong_rows[:, None] & np.isfinite(eps) & (eps > variance)].tolist()
    return [float(f"{np.median(fitted):.2g}")] if fitted else []


def _of_sums(request: Request, variant: _Variant) -> Iterator[Suspect]:
    for fmt in narrow_formats(request):
        ways = {
            f"It rounds the row's sum to {fmt}.": models.add_and_round(fmt),
            f"It adds the row up in {fmt}, from left to right.": models.add_in_turn(fmt),
            f"It adds the row up in {fmt}, in pairs.": models.add_in_pairs(fmt),
        }
        for note, add in ways.items():
            yield variant("narrow-sum", note, add=add)
        if request.operation.is_log:
            note = f"It rounds the row's sum, and then the log of that, to {fmt}."
            yield variant("narrow-sum", note, take_log=partial(_less_narrow_log, fmt))


def _less_narrow_log(fmt: Format, x: Floats, shift: Floats, total: Floats) -> Floats:
    return (x - shift) - fmt.round(np.log(fmt.round(total)))


def _of_padding(operation: RowOperation, variant: _Variant) -> Iterator[Suspect]:
    for words, padded in paddings():
        start = f"It pads each row with zeros to {words}"
        if operation.is_centred:
            note = f"{start}, and each of them adds mean² to the sum of squares."
            yield variant("padding-counted", note, padded=padded)
        if not operation.is_norm:
            note = f"{start}, and they count in the sum; pad with -∞."
            yield variant("padding-counted", note, padded=padded)
            continue
        divisor = partial(_length_as, padded)
        note = f"{start}, and divides by that length."
        both = {"mean_divisor": divisor, "variance_divisor": divisor}
        yield variant("padding-counted", note, padded=padded, **both)
        if operation.is_centred:
            yield variant("padding-counted", note, **both)


def _length_as(change: models.Length, x: Floats) -> int:
    return change(x.shape[1])


def _of_tails(operation: RowOperation, variant: _Variant) -> Iterator[Suspect]:
    for words, kept in heads():
        add = models.on_first(row_sums, kept)
        note = f"Its sum leaves out {words}."
        yield variant("dropped-tail", note, add=add)
        of_head: dict[str, Any] = {"maximum": models.on_first(row_maxima, kept)}
        if operation.is_norm:
            divisor = partial(_length_as, kept)
            of_head = {"mean_divisor": divisor, "variance_divisor": divisor}
        yield variant("dropped-tail", note, add=add, **of_head)
        yield variant("dropped-tail", f"It writes no results for {words}.", written=kept)


def _of_axes(operation: RowOperation, variant: _Variant) -> Iterator[Suspect]:
    for words, axis in (("each column", 0), ("the whole matrix", None)):
        across = partial(variant, "wrong-axis", reads_other_rows=True)
        maximum = partial(np.max, axis=axis, keepdims=True)
        count = partial(np.size, axis=axis)
        yield across(
            f"It normalises {words}, not each row.",
            maximum=maximum,
            add=partial(np.sum, axis=axis, keepdims=True),
            mean_divisor=count,
            variance_divisor=count,
        )
        if not operation.is_norm:
            yield across(f"It subtracts the maximum of {words}, not of the row.", maximum=maximum)
