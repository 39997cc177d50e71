"""The soundness of the certificate, each part as a claim about one case.

The runs are the declared engine's and the real network is worked out in rationals, so neither
shares anything with the certificate.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from fpcheck.harness.claims import Refuted, require_rows, statement
from fpcheck.reference import Arithmetic, Certifier, DeclaredEngine, Network, spectral_norm
from fpcheck.reference.arrays import Floats, Mask, as_floats

Row = Sequence[float]


def certifier_for(network: Network, arithmetic: Arithmetic) -> Certifier:
    """The certifier with the fewest allowances that still covers this arithmetic."""
    return Certifier(
        network,
        accumulator=arithmetic.accumulator,
        flushes_subnormals=bool(arithmetic.flushes_subnormals),
        rounds_before_bias=arithmetic.bias == "after-rounding",
    )


def real_logits(network: Network, x: Row) -> list[Fraction]:
    values = [Fraction(it) for it in x]
    for index, layer in enumerate(network.layers):
        values = [max(it, Fraction(0)) for it in values] if index else values
        values = [
            sum((Fraction(w) * v for w, v in zip(row, values, strict=True)), Fraction(bias))
            for row, bias in zip(layer.dense().tolist(), layer.bias.tolist(), strict=True)
        ]
    return values


def is_within(points: Floats, centre: Row, radius: float) -> Mask:
    """Exactly. Rationals decide the points that are not plainly inside or outside."""
    with np.errstate(all="ignore"):
        shares = np.sum(((points - centre) / radius) ** 2, axis=1)
    inside = shares < 0.999
    for place in np.flatnonzero(~inside & ~(np.isfinite(shares) & (shares > 1.001))):
        pairs = zip(points[place].tolist(), centre, strict=True)
        inside[place] = (
            sum((Fraction(a) - Fraction(b)) ** 2 for a, b in pairs) <= Fraction(radius) ** 2
        )
    return np.asarray(inside)


def _ball(network: Network, x: Row, eps: float, others: Sequence[Row]) -> Floats:
    points = network.as_inputs([x, *others])
    return points[is_within(points, x, eps)]


@statement("deviation-bound")
def deviation_bound(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, others: Sequence[Row]
) -> int:
    """Where overflow is ruled out, each logit of a run is within its bound of the real logit."""
    found = certifier_for(network, arithmetic).certify([x], eps)
    points = _ball(network, x, eps, others) if found.no_overflow[0] else np.empty((0, len(x)))
    for point in points.tolist():
        run = DeclaredEngine(arithmetic).forward(network, [point])[0].tolist()
        for got, real, bound in zip(
            run, real_logits(network, point), found.deviation[0].tolist(), strict=True
        ):
            if not (np.isfinite(got) and abs(Fraction(got) - real) <= bound):
                message = (
                    f"at {point} a run gives {got!r}, further than {bound!r} from the real logit"
                )
                raise Refuted(message, x=point, got=got, bound=bound)
    return len(points)


@statement("no-overflow")
def no_overflow(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, others: Sequence[Row]
) -> int:
    """Where overflow is ruled out, or the input is certified, every sum of a run is finite."""
    found = certifier_for(network, arithmetic).certify([x], eps)
    if not (found.no_overflow[0] or found.certified[0]):
        return 0
    engine, points = DeclaredEngine(arithmetic), _ball(network, x, eps, others)
    sums = np.hstack([*engine.hidden(network, points)[0], engine.forward(network, points)])
    return require_rows(np.isfinite(sums), "a sum overflows", x=points, got=sums)


@statement("certified-ball")
def certified_ball(network: Network, arithmetic: Arithmetic, x: Row) -> int:
    """At every float vector within the certified radius, the predicted logit alone is largest."""
    found, fmt = certifier_for(network, arithmetic).certify([x], 0.0), network.format
    radius, top = min(float(found.radius[0]), 4 * fmt.largest), int(found.predicted[0])
    if radius < 0:
        return 0
    axes = [fmt.values(it - 2 * radius, it + 2 * radius) for it in x]
    box = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(x))
    points = box[is_within(box, x, radius)]
    logits = DeclaredEngine(arithmetic).forward(network, points)
    ahead = np.isfinite(logits[:, [top]]) & (logits[:, [top]] > np.delete(logits, top, axis=1))
    message = f"class {top} is certified to radius {radius!r}, but is not ahead"
    return require_rows(ahead, message, x=points, got=logits)


@statement("cancelling-bias")
def cancelling_bias(network: Network, x: Row) -> int:
    """An input that the reals certify and the float run gets wrong is not certified."""
    real, run = real_logits(network, x), DeclaredEngine().forward(network, [x])
    found = Certifier(network).certify([x], 0.0)
    if not (found.certified_real[0] and real.index(max(real)) != run.argmax()):
        return 0
    return require_rows(~found.certified, "a misclassified input is certified", x=[x], got=run)


@statement("norm-bound")
def norm_bound(matrix: Sequence[Row]) -> int:
    """For the bound s on ‖A‖₂, s²I - AᵀA has no negative pivot in exact elimination."""
    bound = spectral_norm(as_floats(matrix))
    if bound == np.inf:
        return 0
    columns = [[Fraction(it) for it in column] for column in zip(*matrix, strict=True)]
    rest = [
        [
            Fraction(bound) ** 2 * (a is b) - sum(p * q for p, q in zip(a, b, strict=True))
            for b in columns
        ]
        for a in columns
    ]
    while rest:
        (pivot, *first), *others = rest
        if pivot < 0 or (pivot == 0 and any(first)):
            raise Refuted(f"{bound!r} is below the spectral norm", s=bound)
        rest = [
            [it - head * above / (pivot or 1) for it, above in zip(row, first, strict=True)]
            for head, *row in others
        ]
    return 1
