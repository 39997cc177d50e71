"""The causes that a kernel's results show on the probes, a small grid within the survey.

One wrong result fits many causes. A cause counts only if the kernel is wrong in just that way at
most of the probes where that would show.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fpcheck.audit.pairs.judging import Criterion, Judged
from fpcheck.audit.pairs.lookalikes import Limit, lookalikes
from fpcheck.reference import Format
from fpcheck.reference.arithmetic.operations import flushed
from fpcheck.reference.arrays import Floats, Mask

_MOST = 0.6  # the share of the telling probes that must fit
_NEARLY_ALL = 0.9
_FEWEST_WRONG = 3
_FEWEST_ROUNDED = 16  # inexact results, to tell how they are rounded


class Cause(NamedTuple):
    """`fits` marks the results that it explains. `note` is a sentence, or None."""

    kind: str
    note: str | None
    fits: Callable[[Judged], Mask]


def find_causes(criterion: Criterion, probes: Judged, limits: Sequence[Limit]) -> list[Cause]:
    causes = list(_truncation(criterion, probes))
    if probes.is_wrong.any():
        causes += _mistaken_functions(criterion, probes, limits)
        causes += _intermediate_overflows(criterion, probes)
        causes += _flushes(criterion, probes)
        causes += _saturation(probes)
        causes += _narrow_output(criterion.format, probes)
    return causes


def _is_shown(probes: Judged, fits: Mask, is_telling: Mask, share: float = _MOST) -> bool:
    """Whether enough of the probes at which a cause would show are wrong in its way."""
    borne_out = (fits & probes.is_wrong & is_telling).sum()
    return bool(borne_out >= max(_FEWEST_WRONG, share * is_telling.sum()))


def _would_be_wrong(criterion: Criterion, probes: Judged, results: Floats) -> Mask:
    return criterion.judge_instead(criterion.format.round(results), probes).is_wrong


def _resembles(mistaken: Criterion, results: Judged) -> Mask:
    """Which results pass for the mistaken function, or are far nearer to it than to the formula."""
    estimate = mistaken.estimate(results.x, results.y)
    with np.errstate(all="ignore"):
        distance = np.abs(results.got - estimate)
        is_nearer = distance <= np.abs(results.got - results.expected) / 4
        is_near = distance <= np.abs(estimate) / 8
    return mistaken.roughly_passes(results.got, results.x, results.y) | (is_nearer & is_near)


def _mistaken_functions(
    criterion: Criterion, probes: Judged, limits: Sequence[Limit]
) -> list[Cause]:
    """Of each kind, the one that explains most, and most closely. The best comes first."""
    best: dict[str, tuple[int, Cause]] = {}
    for kind, note, function in lookalikes(criterion.request.function, criterion.order, limits):
        mistaken = criterion.for_function(function)
        fits = _resembles(mistaken, probes) & probes.is_wrong
        fits_closely = mistaken.roughly_passes(probes.got, probes.x, probes.y) & probes.is_wrong
        score = int(fits.sum() + fits_closely.sum())
        if score > (best[kind][0] if kind in best else 0):
            predicted = mistaken.estimate(probes.x, probes.y)
            if _is_shown(probes, fits, _would_be_wrong(criterion, probes, predicted)):
                best[kind] = score, Cause(kind=kind, note=note, fits=partial(_resembles, mistaken))
    return [cause for _, cause in sorted(best.values(), key=lambda entry: -entry[0])]


def _intermediate_overflows(criterion: Criterion, probes: Judged) -> Iterator[Cause]:
    """The first intermediate that overflows just where the kernel gives ∞ or NaN."""
    fmt, product = criterion.request.format, criterion.product
    intermediates: dict[str, Callable[[Judged], Floats]] = {}
    if product is not None:
        intermediates["The factor in x"] = lambda pairs: product.of_x.at(pairs.x).rounded
        intermediates["The factor in y"] = lambda pairs: product.of_y.at(pairs.y).rounded
    intermediates["The intermediate product x·y"] = lambda pairs: pairs.x * pairs.y

    def overflows(intermediate: Callable[[Judged], Floats], pairs: Judged) -> Mask:
        with np.errstate(over="ignore"):
            return np.asarray(np.abs(intermediate(pairs)) > fmt.largest)

    for name, intermediate in intermediates.items():
        fits = partial(overflows, intermediate)
        is_telling = fits(probes) & np.isfinite(probes.expected)
        if _is_shown(probes, is_telling & ~np.isfinite(probes.got), is_telling):
            start = f"{name} overflows {fmt}"
            yield Cause(kind="overflow", note=f"{start}, though the result fits.", fits=fits)
            yield Cause(kind="nan", note=f"{start}, and that ∞ then meets a 0 or an ∞.", fits=fits)
            return


def _flushes(criterion: Criterion, probes: Judged) -> Iterator[Cause]:
    inputs, least_normal = criterion.request.format, 2.0**criterion.format.emin

    def has_flushed_result(results: Judged) -> Mask:
        return np.asarray((np.abs(results.expected) <= least_normal) & (results.got == 0))

    def has_flushed_input(results: Judged) -> Mask:
        x, y = flushed(inputs, results.x), flushed(inputs, results.y)
        is_changed = (x != results.x) | (y != results.y)
        does_matter = criterion.format.round(criterion.estimate(x, y)) != results.expected
        return np.asarray(is_changed & does_matter & criterion.roughly_passes(results.got, x, y))

    is_zero_wrong = _would_be_wrong(criterion, probes, np.zeros(len(probes.x)))
    if (probes.got[is_zero_wrong] == 0).sum() >= _NEARLY_ALL * is_zero_wrong.sum():
        return  # it gives 0 for normal results too
    of_results = flushed(criterion.format, probes.expected)
    of_inputs = criterion.estimate(flushed(inputs, probes.x), flushed(inputs, probes.y))
    for note, fits, predicted in (
        ("Subnormal results are 0.", has_flushed_result, of_results),
        ("Subnormal inputs count as 0.", has_flushed_input, of_inputs),
    ):
        is_telling = _would_be_wrong(criterion, probes, predicted)
        if _is_shown(probes, fits(probes), is_telling, _NEARLY_ALL):
            yield Cause(kind="flushed-subnormal", note=note, fits=fits)


def _saturation(probes: Judged) -> Iterator[Cause]:
    level = np.abs(probes.got[np.isfinite(probes.got)]).max(initial=0)

    def is_beyond(results: Judged) -> Mask:
        return np.asarray(~(np.abs(results.expected) <= level))

    def fits(results: Judged) -> Mask:
        return np.asarray(is_beyond(results) & (np.abs(results.got) == level))

    is_telling = is_beyond(probes) & probes.differs
    if level > 0 and _is_shown(probes, fits(probes), is_telling):
        yield Cause(kind="saturation", note=f"No result is above {level:.6g} in size.", fits=fits)


def _significant_bits(values: Floats) -> int:
    """The most that any of the values needs."""
    significands = np.ldexp(np.frexp(values[np.isfinite(values)])[0], 53).astype(np.int64)
    used = int(np.bitwise_or.reduce(np.abs(significands), initial=0))
    return len(f"{used:b}".rstrip("0"))


def _narrow_output(fmt: Format, probes: Judged) -> Iterator[Cause]:
    bits = _significant_bits(probes.got)

    def fits(results: Judged) -> Mask:
        with np.errstate(invalid="ignore"):
            error = np.abs(results.got - results.expected)
        return np.asarray(error <= np.abs(results.expected) * 2.0 ** (2 - bits))

    is_narrow = 1 < bits < _significant_bits(probes.expected)
    if is_narrow and _is_shown(probes, fits(probes), probes.is_wrong):
        note = f"No result has more than {bits} significant bits, of {fmt.mantissa_bits + 1}."
        yield Cause(kind="narrow-output", note=note, fits=fits)


def _truncation(criterion: Criterion, probes: Judged) -> Iterator[Cause]:
    """A kernel that rounds is one step short for about half of the results that were rounded up."""
    fmt, product = criterion.format, criterion.product

    def exact(pairs: Judged) -> Floats:
        return criterion.estimate(pairs.x, pairs.y)

    def of_rounded_factors(pairs: Judged) -> Floats:
        assert product is not None
        return product.of_x.at(pairs.x).rounded * product.of_y.at(pairs.y).rounded

    def fits(results: Judged) -> Mask:
        with np.errstate(invalid="ignore"):
            shortfall = np.abs(results.expected) - np.abs(results.got)
        step = np.maximum(np.abs(results.expected) * 2.0**-fmt.mantissa_bits, fmt.smallest)
        return np.asarray((shortfall > 0) & (shortfall <= 2 * step) & np.isfinite(shortfall))

    sizes = np.abs([probes.x, probes.y, probes.expected])
    is_ordinary = ((sizes >= 2.0**-4) & (sizes <= 2.0**4)).all(axis=0)
    probes = probes.select(is_ordinary & (sizes[2] >= 2.0**fmt.emin))
    if not probes.differs.any():
        return
    for model in (exact, of_rounded_factors) if product else (exact,):
        unrounded = model(probes)
        cut = fmt.round(unrounded, "toward-zero")
        is_telling = (cut != fmt.round(unrounded)) & (np.abs(unrounded) < fmt.largest)
        is_cut = (probes.got == cut)[is_telling]
        if len(is_cut) >= _FEWEST_ROUNDED and is_cut.mean() >= _NEARLY_ALL:
            yield Cause(kind="truncation", note=None, fits=fits)
            return
