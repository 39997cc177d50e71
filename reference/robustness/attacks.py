"""Searching for an input that the real certificate covers and a float run misclassifies."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.networks.declared_engine import DeclaredEngine
from fpcheck.reference.networks.engine import Progress
from fpcheck.reference.robustness.certificates import Certificate, Certifier

MOST_BALLS = 64
MOST_WALKS = 8
_CANDIDATES = 512  # points tried in each ball, or at each boundary
_NEWTON_STEPS = 24
_MOST_REPLAYS = 4  # of those points, on the declared engine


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
    *hidden, last = certifier.layers
    masks: list[Mask] = []  # of the units that ReLU lets through
    for layer in hidden:
        pre = layer.weights @ x + layer.bias
        masks.append(pre > 0)
        x = np.maximum(pre, 0)
    logits = last.weights @ x + last.bias
    margins = logits[top] - logits
    gradients = last.weights[top] - last.weights
    for layer, mask in zip(reversed(hidden), reversed(masks), strict=True):
        gradients = (gradients * mask) @ layer.weights
    distances = np.nan_to_num(margins / np.linalg.norm(gradients, axis=1), nan=np.inf)
    distances[top] = np.inf
    rival = int(distances.argmin())
    return margins[rival], gradients[rival]


def _descend(certifier: Certifier, centre: Floats, top: int, radius: float) -> Floats:
    """Newton steps toward a margin of 0, kept within `radius` of the centre."""
    x = centre
    for _ in range(_NEWTON_STEPS):
        margin, gradient = _nearest_rival(certifier, x, top)
        step = x - margin * gradient / (gradient @ gradient) - centre
        if not np.isfinite(step).all():
            break
        x = centre + step * min(1.0, radius / np.linalg.norm(step))
    return x


def _points_in_ball(
    certifier: Certifier, centre: Floats, top: int, eps: float, rng: np.random.Generator
) -> Floats:
    """The centre, points on the way to the weakest spot, and random ones at every scale."""
    fmt, count = certifier.network.format, _CANDIDATES // 2
    to_weakest = _descend(certifier, centre, top, eps) - centre
    to_surface = rng.standard_normal((count, len(centre)))
    to_surface *= eps / np.linalg.norm(to_surface, axis=1, keepdims=True)
    shares = 2 ** -rng.exponential(fmt.mantissa_bits / 4, (count, 1))
    scattered = to_surface * shares
    near_weakest = to_weakest * (1 - shares) + scattered * rng.random((count, 1)) ** 4
    x = fmt.round(centre + np.vstack([0 * centre, near_weakest, scattered]))
    return x.compress(np.linalg.norm(x - centre, axis=1) <= eps, axis=0)


def _points_at_boundary(
    certifier: Certifier, start: Floats, top: int, rng: np.random.Generator
) -> Floats:
    """Points on both sides of a decision boundary, at distances that span twelve binades."""
    fmt = certifier.network.format
    edge = _descend(certifier, start, top, np.inf)
    _, gradient = _nearest_rival(certifier, edge, top)
    ulp = np.linalg.norm(edge) * 2.0**-fmt.mantissa_bits
    sizes = ulp * 2 ** rng.uniform(-6, 6, (_CANDIDATES, 1)) * rng.standard_normal((_CANDIDATES, 1))
    across = np.nan_to_num(gradient / np.linalg.norm(gradient)) * sizes
    jitter = rng.standard_normal(across.shape) * ulp / len(edge) ** 0.5
    x = fmt.round(edge + across + jitter)
    return x[np.isfinite(x).all(axis=1)]


def _misclassified(
    certifier: Certifier, x: Floats, classes: Integers | int
) -> Iterator[tuple[int, Floats]]:
    """The rows that the fast engine gets wrong and the declared one too, with its logits."""
    network, runs = certifier.network, certifier.runs
    expected = np.broadcast_to(classes, len(x))
    wrong_rows = np.flatnonzero(runs.logits(network, x).argmax(axis=1) != expected)
    for row in wrong_rows[:_MOST_REPLAYS]:
        logits = DeclaredEngine(runs.left_to_right).forward(network, x[[row]])[0]
        if logits.argmax() != expected[row]:
            yield int(row), logits


def _is_within(x: Floats, centre: Floats, radius: float) -> bool:
    """Decided exactly, in rationals."""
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

    Each counterexample is replayed on the declared engine. Finding none proves nothing.
    """
    rng = np.random.default_rng(seed)
    centres = certifier.network.format.round(x)
    classes = certificate.real_class.tolist()
    only_real = np.flatnonzero(certificate.certified_real & ~certificate.certified)
    weakest_balls = only_real[np.argsort(certificate.real_radius[only_real])][:MOST_BALLS]
    weakest_inputs = np.argsort(certificate.real_radius)[:MOST_WALKS]
    found = []
    with np.errstate(all="ignore"):
        for row in weakest_balls.tolist():
            if in_ball := _search_ball(certifier, row, centres[row], classes[row], eps, rng):
                found.append(in_ball)
            if progress:
                progress(1)
        if found:
            return sorted(found, key=lambda example: example.input)
        for row in weakest_inputs.tolist():
            if at_boundary := _search_boundary(certifier, row, centres[row], classes[row], rng):
                found.append(at_boundary)
            if progress:
                progress(1)
    return sorted(found, key=lambda example: example.radius)[-1:]


def _search_ball(
    certifier: Certifier, row: int, centre: Floats, top: int, eps: float, rng: np.random.Generator
) -> Counterexample | None:
    points = _points_in_ball(certifier, centre, top, eps, rng)
    for place, logits in _misclassified(certifier, points, top):
        if _is_within(points[place], centre, eps):
            return Counterexample(
                input=row,
                in_ball=True,
                centre=centre,
                radius=eps,
                x=points[place],
                real_class=top,
                float_class=int(logits.argmax()),
                logits=logits,
            )
    return None


def _search_boundary(
    certifier: Certifier, row: int, start: Floats, top: int, rng: np.random.Generator
) -> Counterexample | None:
    """The misclassified point with the largest real radius, at a boundary near `start`."""
    points = _points_at_boundary(certifier, start, top, rng)
    if not len(points):
        return None
    certificate = certifier.certify(points, 0.0)
    radii, classes = certificate.real_radius, certificate.real_class
    largest_first = np.argsort(-radii)[: np.count_nonzero(radii > 0)]
    for rank, logits in _misclassified(certifier, points[largest_first], classes[largest_first]):
        place = largest_first[rank]
        return Counterexample(
            input=row,
            in_ball=False,
            centre=points[place],
            radius=float(radii[place]),
            x=points[place],
            real_class=int(classes[place]),
            float_class=int(logits.argmax()),
            logits=logits,
        )
    return None
