"""Whether the backward pass multiplies each derivative by its own upstream gradient."""

from typing import NamedTuple

import numpy as np

from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.inputs import Pairs, ordinary
from fpcheck.audit.pairs.judging import Criterion, Judged
from fpcheck.audit.pairs.kernel import WIDTH
from fpcheck.reference.activations.allowances import Ranges, around
from fpcheck.reference.activations.products import product_range
from fpcheck.reference.arrays import Floats, Mask

_COUNT = 2 * WIDTH
_EXACT_SCALES = (-4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 4.0)
_LARGEST_SCALE = 4.0


class UpstreamCheck(NamedTuple):
    """The pairs, their upstream gradients, and how many gradients were judged."""

    pairs: Pairs
    upstream: Floats
    cases: int


def check_upstream(examiner: Examiner) -> UpstreamCheck:
    request, kernel, rng = examiner.request, examiner.kernel, np.random.default_rng(5)
    pairs = Pairs(x=ordinary(request, rng, _COUNT), y=ordinary(request, rng, _COUNT))
    any_scales = rng.uniform(1, _LARGEST_SCALE, _COUNT) * rng.choice([-1, 1], _COUNT)
    upstream = np.where(rng.random(_COUNT) < 0.5, rng.choice(_EXACT_SCALES, _COUNT), any_scales)
    for fmt in kernel.formats:
        upstream = fmt.round(np.clip(upstream, -fmt.largest, fmt.largest))

    examiner.examine_scattered(pairs, is_searched=False)
    usual = examiner.judge(pairs)
    results = kernel.run_placed(*pairs, kernel.usual_placement(_COUNT), upstream=upstream)
    cases = sum(_judge(examiner, order, usual[order], results[order], upstream) for order in (1, 2))
    return UpstreamCheck(pairs=pairs, upstream=upstream, cases=cases)


def _judge(examiner: Examiner, order: int, usual: Judged, got: Floats, upstream: Floats) -> int:
    """Returns how many gradients could be judged."""
    criterion, account = examiner.criteria[order], examiner.accounts[order]
    allowed = criterion.allowed(usual.x, usual.y).joined(Ranges(usual.got, usual.got))
    is_judged = _stays_normal(criterion, allowed, usual)
    if usual.is_wrong.any():  # its errors then vary with the digits of the upstream gradient
        is_judged &= np.isin(upstream, _EXACT_SCALES)
    low, high = _allowed_gradients(criterion, allowed, upstream)

    places = np.flatnonzero(is_judged & ~Ranges(low=low, high=high).hold(got))
    x, y = usual.x[places], usual.y[places]
    derivatives = criterion.estimate(x, y)
    account.tally.add(
        criterion.of,
        {"depends-on-upstream": np.ones(len(places), np.bool_)},
        inputs={"x": x, "y": y},
        got=got[places],
        expected=criterion.format.round(derivatives * upstream[places]),
        details=lambda index: {
            "upstream": float(upstream[places[index]]),
            "index": int(places[index]),
            "allowed": [float(low[places[index]]), float(high[places[index]])],
        },
    )
    return int(is_judged.sum())


def _stays_normal(criterion: Criterion, allowed: Ranges, usual: Judged) -> Mask:
    """Where no intermediate comes near either end of the range, or the derivative is just 0."""
    formats = criterion.format, criterion.request.format
    margin = np.maximum(np.maximum(np.abs(usual.x), np.abs(usual.y)), 1)
    sizes = np.abs(usual.expected)
    is_normal = sizes >= max(2.0**fmt.emin for fmt in formats) * margin
    is_zero = (allowed.low == 0) & (allowed.high == 0)
    with np.errstate(over="ignore"):
        largest = np.maximum(sizes, margin * margin) * _LARGEST_SCALE
    fits = largest < min(fmt.largest for fmt in formats)
    return np.asarray((is_normal | is_zero) & fits & np.isfinite(usual.got))


def _allowed_gradients(criterion: Criterion, derivatives: Ranges, upstream: Floats) -> Ranges:
    """The kernel may round once more, as torch rounds the upstream gradient times y.

    That and the last rounding of `derivatives`, which is undone here, are each a relative error of
    at most the unit roundoff. --max-ulps applies on top.
    """
    fmt, request = criterion.format, criterion.request
    last = 2.0 ** -(fmt.mantissa_bits + 1)
    intermediate = max(last, 2.0 ** -((request.factor_format or request.format).mantissa_bits + 1))
    growth = (1 + last) * (1 + intermediate) * (1 + 2.0**-51)
    scales = Ranges(low=upstream * (2 - growth), high=upstream * growth)
    low, high = map(fmt.round, product_range(derivatives, scales))
    steps = request.max_ulps
    return Ranges(low=around(fmt, low, steps).low, high=around(fmt, high, steps).high)
