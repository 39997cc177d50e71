"""Searching for an input that the real certificate covers and a float run misclassifies."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.networks.declared_engine import DeclaredEngine
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.robustness.certificates import Certificate, Certifier

MOST_BALLS, MOST_WALKS = 64, 8
_CANDIDATES = 512
_STEPS = 24


class Counterexample(NamedTuple):
    """The real certificate gives `real_class` to all within `radius` of `centre`, and so to `x`.

    If `in_ball`, the centre is input number `input`. Otherwise it was reached from that input by
    walking to a decision boundary.
    """

    input: int
    in_ball: bool
    centre: Floats
    radius: float
    x: Floats
    real_class: int
    float_class: int
    logits: Floats


def _nearest_rival(certifier: Certifier, x: Floats, top: int) -> tuple[float, Floats]:
    """In float64, the margin of class `top` over the rival that looks nearest, and its gradient."""
    masks: list[Mask] = []
    for layer in certifier.layers:
        x = layer.weights @ (np.maximum(x, 0) if masks else x) + layer.bias
        masks.append(x > 0)
    gradients = certifier.layers[-1].weights[top] - certifier.layers[-1].weights
    for layer, mask in zip(certifier.layers[-2::-1], masks[-2::-1], strict=True):
        gradients = (gradients * mask) @ layer.weights
    distances = np.nan_to_num((x[top] - x) / np.linalg.norm(gradients, axis=1), nan=np.inf)
    distances[top] = np.inf
    rival = int(distances.argmin())
    return x[top] - x[rival], gradients[rival]


def _descend(certifier: Certifier, centre: Floats, top: int, radius: float) -> Floats:
    """Newton steps toward a margin of 0, kept within `radius` of the centre."""
    x = centre
    for _ in range(_STEPS):
        margin, gradient = _nearest_rival(certifier, x, top)
        step = x - margin * gradient / (gradient @ gradient) - centre
        if not np.isfinite(step).all():
            break
        x = centre + step * min(1.0, radius / np.linalg.norm(step))
    return x


def _in_ball(
    certifier: Certifier, centre: Floats, top: int, eps: float, rng: np.random.Generator
) -> Floats:
    """The centre, points on the way to the weakest spot, and random ones at every scale."""
    fmt, shape = certifier.network.format, (_CANDIDATES // 2, len(centre))
    weakest = _descend(certifier, centre, top, eps) - centre
    directions = rng.standard_normal(shape)
    directions *= eps / np.linalg.norm(directions, axis=1, keepdims=True)
    shares = 2 ** -rng.exponential(fmt.mantissa_bits / 4, (shape[0], 1))
    along = weakest * (1 - shares) + directions * shares * rng.random((shape[0], 1)) ** 4
    x = fmt.round(centre + np.vstack([0 * centre, along, directions * shares]))
    return x.compress(np.linalg.norm(x - centre, axis=1) <= eps, axis=0)


def _at_boundary(certifier: Certifier, start: Floats, top: int, rng: np.random.Generator) -> Floats:
    """Points on both sides of a decision boundary, from an ulp to 2^12 ulps away."""
    fmt, edge = certifier.network.format, _descend(certifier, start, top, np.inf)
    gradient = _nearest_rival(certifier, edge, top)[1]
    ulp = np.linalg.norm(edge) * 2.0**-fmt.mantissa_bits
    sizes = ulp * 2 ** rng.uniform(-6, 6, (_CANDIDATES, 1)) * rng.standard_normal((_CANDIDATES, 1))
    across = np.nan_to_num(gradient / np.linalg.norm(gradient)) * sizes
    x = fmt.round(edge + across + rng.standard_normal(across.shape) * ulp / len(edge) ** 0.5)
    return x[np.isfinite(x).all(axis=1)]


def _misclassified(
    certifier: Certifier, x: Floats, classes: Integers | int
) -> Iterator[tuple[int, Floats]]:
    """The rows that the fast engine gets wrong and the declared one too, with its logits."""
    runs, expected = certifier.runs, np.broadcast_to(classes, len(x))
    for row in np.flatnonzero(runs.logits(certifier.network, x).argmax(axis=1) != expected)[:4]:
        logits = DeclaredEngine(runs.plainest).forward(certifier.network, x[[row]])[0]
        if logits.argmax() != expected[row]:
            yield int(row), logits


def _is_within(x: Floats, centre: Floats, radius: float) -> bool:
    pairs = zip(x.tolist(), centre.tolist(), strict=True)
    return sum((Fraction(a) - Fraction(b)) ** 2 for a, b in pairs) <= Fraction(radius) ** 2


def attack(
    certifier: Certifier,
    x: Floats,
    eps: float,
    certificate: Certificate,
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> list[Counterexample]:
    """Search the balls that only the real certificate covers, and failing that, the boundaries.

    Each find is replayed on the declared engine. Finding none proves nothing.
    """
    rng, centres = np.random.default_rng(seed), certifier.network.format.round(x)
    suspects = np.flatnonzero(certificate.certified_real & ~certificate.certified)
    found = []
    with np.errstate(all="ignore"):
        for row in suspects[np.argsort(certificate.real_radius[suspects])][:MOST_BALLS].tolist():
            centre, top = centres[row], int(certificate.real_class[row])
            points = _in_ball(certifier, centre, top, eps, rng)
            for place, logits in _misclassified(certifier, points, top):
                if _is_within(point := points[place], centre, eps):
                    verdicts = top, int(logits.argmax()), logits
                    found.append(Counterexample(row, True, centre, eps, point, *verdicts))
                    break
            if progress:
                progress(1)
        if found:
            return sorted(found, key=lambda it: it.input)
        for row in np.argsort(certificate.real_radius)[:MOST_WALKS].tolist():
            found += _walk(certifier, row, centres[row], int(certificate.real_class[row]), rng)
            if progress:
                progress(1)
    return sorted(found, key=lambda it: it.radius)[-1:]


def _walk(
    certifier: Certifier, row: int, start: Floats, top: int, rng: np.random.Generator
) -> list[Counterexample]:
    points = _at_boundary(certifier, start, top, rng)
    if not len(points):
        return []
    near = certifier.certify(points, 0.0)
    order = np.argsort(-near.real_radius)[: np.count_nonzero(near.real_radius > 0)]
    for place, logits in _misclassified(certifier, points[order], near.real_class[order]):
        point, radius = points[order[place]], float(near.real_radius[order[place]])
        verdicts = int(near.real_class[order[place]]), int(logits.argmax()), logits
        return [Counterexample(row, False, point, radius, point, *verdicts)]
    return []
