"""Searching around the largest errors so far, and trying inputs that are not finite."""

import numpy as np

from fpcheck.audit.inputs import non_finite_inputs
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.inputs import Pairs, admitted, effort_for
from fpcheck.reference.activations.pointwise import Status

_ROUNDS = 6
_AT_SINGLE_POINTS = ("sign-of-zero", "carried-error")  # nothing worse lies beside these


def search(examiner: Examiner) -> None:
    """Each round looks nearer to the leaders: from two binades away down to a few steps."""
    request, rng = examiner.request, np.random.default_rng(3)
    fmt, (first, last) = request.format, request.policy.ordinals(request.format)
    count = effort_for(request).scattered // 8
    for radius in np.geomspace(2.0 ** (fmt.mantissa_bits + 1), 8, _ROUNDS).astype(np.int64):
        leaders = [
            np.stack([leading.x, leading.y])
            for account in examiner.accounts
            for kind, leading in account.leaders.items()
            if kind not in _AT_SINGLE_POINTS
        ]
        if not leaders:
            return
        centres = rng.choice(fmt.ordinals(np.hstack(leaders)), count, axis=1)
        offsets = rng.integers(-radius, radius, centres.shape, endpoint=True)
        offsets[rng.random(centres.shape) < 0.25] = 0  # so that some move along one input only
        x, y = fmt.from_ordinals(np.clip(centres + offsets, first, last))
        examiner.examine_scattered(Pairs(x=x, y=y), is_searched=True)


def try_non_finite_inputs(examiner: Examiner) -> None:
    """±∞ and NaN against each other and a few numbers."""
    request = examiner.request
    special = non_finite_inputs(request.format, request.policy)
    if not len(special):
        return
    values = np.append(special, admitted(request, [-2.0, 0.0, 1.0]))
    x, y = (array.ravel() for array in np.meshgrid(values, values))
    is_special = ~(np.isfinite(x) & np.isfinite(y))
    x, y = x[is_special], y[is_special]
    results = zip(examiner.criteria, examiner.accounts, examiner.kernel.run(x, y), strict=True)
    for criterion, account, got in results:
        right = criterion.plain.right(x, y)
        # A derivative need not depend on both inputs, so NaN need not reach it.
        has_nan = np.isnan(x) | np.isnan(y)
        is_judged = (right.status == Status.DECIDED) | (has_nan & (criterion.order == 0))
        differs = is_judged & ~criterion.plain.passes(got, x, y, right)
        account.tally.add(
            criterion.of,
            {"non-finite-input": differs},
            inputs={"x": x, "y": y},
            got=got,
            expected=right.numbers,
        )
