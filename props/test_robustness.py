"""Each promise of the robustness certificate. docs/robustness.md derives them.

The runs are the declared engine's and the real network is worked out in rationals, so neither
shares anything with the certificate.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_rows
from fpcheck.harness.checks import Cell
from fpcheck.harness.claims import Case, Refuted
from fpcheck.harness.for_all import for_all
from fpcheck.harness.scope import Scope
from fpcheck.reference import (
    Arithmetic,
    BadInput,
    Certificate,
    Certifier,
    DeclaredEngine,
    Format,
    Layer,
    Network,
    RoundedActivation,
    get_format,
    spectral_norm,
)
from fpcheck.reference.accumulation.unit_table import UNITS, operand_name
from fpcheck.reference.arrays import Floats, Mask, as_floats
from fpcheck.reference.robustness.attacks import attack
from fpcheck.strategies.cutting import one_sided_cases, runs_on_units

Row = Sequence[float]

FORMATS = ("e4m3", "e4m3fn", "float16", "bfloat16", "float32", "float64")
UNIT_FORMATS = ("e4m3fn", "e5m2", "float16", "bfloat16", "float32")


def certifier_for(
    network: Network, arithmetic: Arithmetic, *, casts_inputs: bool = False
) -> Certifier:
    """The certifier with the fewest allowances that still covers this arithmetic."""
    return Certifier(
        network,
        accumulator=arithmetic.accumulator,
        flushes_subnormals=bool(arithmetic.flushes_subnormals),
        rounds_before_bias=arithmetic.bias == "after-rounding",
        casts_inputs=casts_inputs,
    )


def exact_dot(left: Sequence[float | Fraction], right: Sequence[float | Fraction]) -> Fraction:
    return sum((Fraction(a) * Fraction(b) for a, b in zip(left, right, strict=True)), Fraction(0))


def real_logits(network: Network, x: Sequence[float | Fraction]) -> list[Fraction]:
    values = [Fraction(coordinate) for coordinate in x]
    for index, layer in enumerate(network.layers):
        if index > 0:
            values = [max(value, Fraction(0)) for value in values]
        rows = zip(layer.dense().tolist(), layer.bias.tolist(), strict=True)
        values = [exact_dot(weights, values) + Fraction(bias) for weights, bias in rows]
    return values


def is_within(points: Floats, centre: Row, radius: float) -> Mask:
    """Exactly. Rationals decide the points that are not plainly inside or outside."""
    with np.errstate(all="ignore"):
        shares = np.sum(((points - centre) / radius) ** 2, axis=1)
    is_inside = shares < 0.999
    is_outside = np.isfinite(shares) & (shares > 1.001)
    for place in np.flatnonzero(~is_inside & ~is_outside):
        pairs = zip(points[place].tolist(), centre, strict=True)
        offset = [Fraction(a) - Fraction(b) for a, b in pairs]
        is_inside[place] = exact_dot(offset, offset) <= Fraction(radius) ** 2
    return np.asarray(is_inside)


def points_in_ball(network: Network, x: Row, eps: float, others: Sequence[Row]) -> Floats:
    points = network.as_inputs([x, *others])
    return points[is_within(points, x, eps)]


def require_deviation(
    network: Network, arithmetic: Arithmetic, certificate: Certificate, points: Floats
) -> int:
    """At these points of the one ball that was certified. Returns how many were compared."""
    if not certificate.no_overflow[0]:
        return 0
    bounds = certificate.deviation[0].tolist()
    for point in points.tolist():
        logits = DeclaredEngine(arithmetic).forward(network, [point])[0].tolist()
        for got, real, bound in zip(logits, real_logits(network, point), bounds, strict=True):
            if not (np.isfinite(got) and abs(Fraction(got) - real) <= bound):
                raise Refuted(
                    f"at {point} a run gives {got!r}, further than {bound!r} from the real logit",
                    x=point,
                    got=got,
                    bound=bound,
                )
    return len(points)


def require_class(
    network: Network, arithmetic: Arithmetic, top: int, radius: float, points: Floats
) -> int:
    """At these points, the logit of class `top` is finite and alone is largest."""
    logits = DeclaredEngine(arithmetic).forward(network, points)
    is_ahead = np.isfinite(logits[:, [top]]) & (logits[:, [top]] > np.delete(logits, top, axis=1))
    message = f"class {top} is certified to radius {radius!r}, but is not ahead"
    return require_rows(is_ahead, message, x=points, got=logits)


@st.composite
def centres(draw: st.DrawFn, fmt: Format, inputs: int) -> list[float]:
    """Two in three have moderate coordinates alone, since few others can be certified."""
    moderate = st.integers(-64, 64).map(lambda steps: float(fmt.round(steps / 16 * 1.01)))
    coordinates = draw(st.sampled_from([moderate, moderate, moderate | strategies.floats(fmt)]))
    return draw(st.lists(coordinates, min_size=inputs, max_size=inputs))


@st.composite
def covered_arithmetics(draw: st.DrawFn, activation: RoundedActivation) -> Arithmetic:
    """The certificate makes no promise for products that are rounded below the accumulator."""
    arithmetic = draw(strategies.arithmetics(activation.format))
    if arithmetic.accumulator:
        return replace(arithmetic, rounds_products=False)
    return arithmetic


@st.composite
def balls(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A classifier, a ball, and eight points of the format near its surface."""
    fmt = activation.format
    network = draw(strategies.classifiers(fmt))
    x = draw(centres(fmt, network.inputs))
    eps = draw(st.sampled_from([0.0, 2**-6, 0.5, 8.0]))
    directions = np.random.default_rng(draw(st.integers(0, 2**16))).standard_normal((8, len(x)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    lengths = eps * np.resize([0.999, 0.9], (8, 1))
    others = fmt.round(np.clip(x + directions * lengths, -fmt.largest, fmt.largest))
    return {"network": network, "x": x, "eps": eps, "others": others.tolist()}


@for_all(
    "deviation-bound",
    over=ranges.relu_in(FORMATS, most_bits=64),
    examples=40,
    cases=balls,
    arithmetic=covered_arithmetics,
)
def test_deviation_bound(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, others: Sequence[Row]
) -> int:
    """Where overflow is ruled out, each logit of a run is within its bound of the real logit."""
    certificate = certifier_for(network, arithmetic).certify([x], eps)
    points = points_in_ball(network, x, eps, others)
    return require_deviation(network, arithmetic, certificate, points)


@for_all(
    "no-overflow",
    over=ranges.relu_in(FORMATS, most_bits=64),
    examples=40,
    cases=balls,
    arithmetic=covered_arithmetics,
)
def test_no_overflow(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, others: Sequence[Row]
) -> int:
    """Where overflow is ruled out, or the input is certified, every sum of a run is finite."""
    certificate = certifier_for(network, arithmetic).certify([x], eps)
    if not (certificate.no_overflow[0] or certificate.certified[0]):
        return 0
    engine, points = DeclaredEngine(arithmetic), points_in_ball(network, x, eps, others)
    sums = np.hstack([*engine.hidden(network, points)[0], engine.forward(network, points)])
    return require_rows(np.isfinite(sums), "a sum overflows", x=points, got=sums)


@st.composite
def logits_that_meet(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Two logits of one input that share a large bias, and so round to a tie well before they meet.

    The sums are wide, which leaves that last rounding as the only error.
    """
    fmt = activation.format
    slope = float(fmt.round(draw(st.integers(1, 16)) / 8))
    bias = float(fmt.round(draw(st.integers(16, 63))))
    network = Network(activation, [Layer.from_dense([[slope], [-slope]], [bias, bias])])
    x = float(fmt.round(draw(st.integers(2, 6)) * fmt.ulp(bias) / slope))
    return {"network": network, "x": [x], "arithmetic": Arithmetic("float32")}


@st.composite
def balls_that_can_be_listed(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fmt = activation.format
    if 6 <= fmt.emax <= 127 and draw(st.integers(0, 7)) == 7:
        return draw(logits_that_meet(activation))
    network = draw(strategies.classifiers(fmt, max_inputs=2 if fmt.bits <= 8 else 1, max_width=3))
    x = draw(centres(fmt, network.inputs))
    return {"network": network, "x": x, "arithmetic": draw(covered_arithmetics(activation))}


@for_all(
    "certified-ball",
    over=ranges.relu_in(FORMATS, most_bits=16),
    examples=60,
    cases=balls_that_can_be_listed,
)
def test_certified_ball(network: Network, arithmetic: Arithmetic, x: Row) -> int:
    """At every float vector within the certified radius, the predicted logit alone is largest."""
    certificate, fmt = certifier_for(network, arithmetic).certify([x], 0.0), network.format
    radius, top = min(float(certificate.radius[0]), 4 * fmt.largest), int(certificate.predicted[0])
    if radius < 0:
        return 0
    axes = [fmt.values(coordinate - 2 * radius, coordinate + 2 * radius) for coordinate in x]
    box = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(x))
    points = box[is_within(box, x, radius)]
    return require_class(network, arithmetic, top, radius, points)


@st.composite
def inputs_lost_in_a_bias(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """x is above the other logit, and under half an ulp of the hidden bias."""
    fmt = activation.format
    network = draw(strategies.cancelling_biases(fmt))
    low, high = network.layers[1].bias[0], fmt.ulp(network.layers[0].bias[0]) / 2
    x = strategies.floats(fmt, min_value=float(fmt.round(1.5 * low)), max_value=high)
    return {"network": network, "x": [draw(x)]}


@for_all(
    "cancelling-bias",
    over=ranges.relu_in(FORMATS, most_bits=32),
    examples=10,
    cases=inputs_lost_in_a_bias,
)
def test_cancelling_bias(network: Network, x: Row) -> int:
    """An input that the reals certify and the float run gets wrong is not certified."""
    real, run = real_logits(network, x), DeclaredEngine().forward(network, [x])
    certificate = Certifier(network).certify([x], 0.0)
    is_misclassified = real.index(max(real)) != run.argmax()
    if not (certificate.certified_real[0] and is_misclassified):
        return 0
    message = "a misclassified input is certified"
    return require_rows(~certificate.certified, message, x=[x], got=run)


@st.composite
def balls_that_are_lost_in_a_bias(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A ball that the reals certify, in which the hidden bias takes some points away.

    That is the lower part of the ball, or the one point of a ball of radius 0.
    """
    network = draw(strategies.cancelling_biases(activation.format))
    half_ulp = activation.format.ulp(network.layers[0].bias[0]) / 2
    scale = 2.0 ** draw(st.integers(max(-8, activation.format.emin + 5), 0))
    hidden, last = network.layers
    scaled = [
        Layer.from_dense(hidden.dense(), hidden.bias * scale),
        Layer.from_dense(last.dense(), last.bias * scale),
    ]
    x, eps = (half_ulp * scale * share for share in draw(st.sampled_from([(1.25, 0.625), (1, 0)])))
    return {"network": Network(activation, scaled), "x": [x], "eps": eps, "must_find": True}


def real_class(network: Network, x: Sequence[float | Fraction]) -> int:
    logits = real_logits(network, x)
    return logits.index(max(logits))


def ends_of_axes(centre: Row, radius: float) -> list[list[Fraction]]:
    """The points of a ball's surface that differ from its centre in one coordinate."""
    ends = []
    for axis, sign in product(range(len(centre)), (1, -1)):
        end = [Fraction(coordinate) for coordinate in centre]
        end[axis] += sign * Fraction(radius)
        ends.append(end)
    return ends


@st.composite
def balls_to_attack(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """The simplest case has a counterexample, so that even the shortest run compares one."""
    if not draw(st.booleans()):
        return draw(balls_that_are_lost_in_a_bias(activation)) | {"arithmetic": Arithmetic()}
    ball, arithmetic = draw(balls(activation)), draw(covered_arithmetics(activation))
    del ball["others"]
    return ball | {"arithmetic": arithmetic, "must_find": False}


def formats_with_room_for_a_bias(scope: Scope) -> list[Cell]:
    """A format that a user names is left out if it is too narrow to hold those balls."""
    formats = [
        (cell, get_format(cell.format)) for cell in ranges.relu_in(FORMATS, most_bits=32)(scope)
    ]
    return [cell for cell, fmt in formats if fmt.mantissa_bits >= 2 and fmt.emin <= -6]


@for_all("counterexample", over=formats_with_room_for_a_bias, examples=20, cases=balls_to_attack)
def test_counterexample(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, must_find: bool
) -> int:
    """What an attack reports is within a ball that the reals certify, and a run gets it wrong.

    With `must_find`, much of the ball is misclassified, and the attack finds a point in it.
    """
    certifier = certifier_for(network, arithmetic)
    certificate = certifier.certify([x], eps)
    found = attack(certifier, as_floats([x]), eps, certificate)
    if must_find and not any(example.in_ball for example in found):
        raise Refuted("the attack finds none of the misclassified points", x=x, eps=eps)
    for example in found:
        point, centre = network.as_inputs([example.x]), example.centre.tolist()
        tried = [example.x.tolist(), *ends_of_axes(centre, example.radius)]
        real_classes = {real_class(network, real_point) for real_point in tried}
        run = DeclaredEngine(certifier.runs.left_to_right).forward(network, point)
        holds = {
            "is outside its ball": is_within(point, centre, example.radius)[0],
            "is in a ball that is not certified": certificate.certified_real[0]
            or not example.in_ball,
            "is in a ball with another real class": real_classes == {example.real_class},
            "is not misclassified": run.argmax() == example.float_class != example.real_class,
        }
        for fault, is_right in holds.items():
            require_rows(is_right, f"a counterexample {fault}", x=point, got=run)
    return len(found)


@st.composite
def balls_of_real_points(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A centre, which may be no value of the format, and a point that a cast takes out of its ball.

    That point is just past a tie in every coordinate. In half of the cases the sums are wide, and
    the decision boundary is where the cast lands, or a few ulps further.
    """
    fmt = activation.format
    network, arithmetic = draw(strategies.classifiers(fmt)), draw(covered_arithmetics(activation))
    inputs = network.inputs
    if is_beside_a_boundary := draw(st.booleans()):
        inputs, arithmetic = 1, Arithmetic("float64")
    near = np.clip(draw(centres(fmt, inputs)), -fmt.largest / 4, fmt.largest / 4)
    signs = draw(st.lists(st.sampled_from([1, -1]), min_size=inputs, max_size=inputs))
    outward = as_floats([fmt.ulp(coordinate) for coordinate in near.tolist()]) * signs
    if is_beside_a_boundary:
        boundary = float(fmt.round(near[0] + outward[0] * draw(st.sampled_from([1, 1, 4]))))
        lead = Layer.from_dense([[-signs[0]], [0]], [signs[0] * boundary, 0])
        network = Network(activation, [lead])
    x, past_ties = near + outward * draw(st.sampled_from([0, 7 / 16])), near + outward * 17 / 32
    ball = {"x": x.tolist(), "eps": 1.01 * math.dist(x, past_ties), "others": [past_ties.tolist()]}
    return {"network": network, "arithmetic": arithmetic, **ball}


@for_all(
    "cast-inputs",
    over=ranges.relu_in(FORMATS, most_bits=32),
    examples=20,
    cases=balls_of_real_points,
)
def test_cast_inputs(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, others: Sequence[Row]
) -> int:
    """With casts covered, the class and the bounds hold at the cast of each real point."""
    certificate = certifier_for(network, arithmetic, casts_inputs=True).certify([x], eps)
    real_points = as_floats([x, *others])
    casts = network.format.round(real_points[is_within(real_points, x, eps)])
    if certificate.certified[0]:
        require_class(network, arithmetic, int(certificate.predicted[0]), eps, casts)
    return require_deviation(network, arithmetic, certificate, casts)


@for_all(
    "uncertifiable-input",
    over=ranges.relu_in(["e4m3", "float32"], most_bits=64),
    examples=10,
    row=st.integers(0, 2),
    number=st.sampled_from([math.nan, math.inf, -math.inf]),
)
def test_uncertifiable_input(activation: RoundedActivation, row: int, number: float) -> int:
    """An input that is not finite in the format is refused, and the refusal names its row."""
    if np.isfinite(activation.format.round(number)):  # the format saturates
        return 0
    x = np.zeros((3, 2))
    x[row, -1] = number
    try:
        Certifier(Network(activation, [Layer.from_dense(np.eye(2), [0, 0])])).certify(x, 0.0)
    except BadInput as refusal:
        if f"input {row} " in str(refusal):
            return 1
    raise Refuted(f"input {row} is not refused by its number", x=x[row])


@st.composite
def balls_on_units(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A unit, a run on it, and a ball. In two of three, all that is cut is lost on one side."""
    fmt = activation.format
    unit, arithmetic = draw(runs_on_units(fmt))
    one_sided = one_sided_cases(fmt, arithmetic).map(lambda case: case | {"eps": 0.0, "others": []})
    ball = draw(draw(st.sampled_from([one_sided, one_sided, balls(activation)])))
    accumulator = draw(st.sampled_from([None, arithmetic.accumulator]))
    return {**ball, "unit": unit, "accumulator": accumulator, "arithmetic": arithmetic}


def formats_of_units(scope: Scope) -> list[Cell]:
    """A format that a user names is left out if no unit takes it."""
    cells = ranges.relu_in(UNIT_FORMATS, most_bits=32)(scope)
    taken = {name for unit in UNITS for name in unit.formats}
    return [cell for cell in cells if operand_name(get_format(cell.format)) in taken]


@for_all("tensor-core-certificate", over=formats_of_units, examples=25, cases=balls_on_units)
def test_tensor_core_certificate(
    network: Network,
    unit: str,
    accumulator: str | None,
    arithmetic: Arithmetic,
    x: Row,
    eps: float,
    others: Sequence[Row],
) -> int:
    """A certificate for a named unit holds on its model, in any blocks and split.

    Each logit is within its bound of the real one, and a certified class is ahead.
    """
    certificate = Certifier(network, arithmetic=unit, accumulator=accumulator).certify([x], eps)
    points = points_in_ball(network, x, eps, others)
    if certificate.certified[0]:
        require_class(network, arithmetic, int(certificate.predicted[0]), eps, points)
    return require_deviation(network, arithmetic, certificate, points)


@st.composite
def declared_balls(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Any declaration whose results are rounded to nearest into the network's format."""
    drawn = draw(strategies.arithmetics(activation.format, kernels=True))
    accumulator = drawn.accumulator_for(activation.format).name
    arithmetic = replace(
        drawn, accumulator=accumulator, output=None, output_rounding="nearest-even"
    )
    return {**draw(balls(activation)), "arithmetic": arithmetic}


@for_all(
    "declared-certificate",
    over=ranges.relu_in(FORMATS, most_bits=64),
    examples=10,
    cases=declared_balls,
)
def test_declared_certificate(
    network: Network, arithmetic: Arithmetic, x: Row, eps: float, others: Sequence[Row]
) -> int:
    """Under a declared arithmetic, each logit of its run is within the certificate's bound."""
    certificate = Certifier(network, arithmetic=arithmetic).certify([x], eps)
    points = points_in_ball(network, x, eps, others)
    return require_deviation(network, arithmetic, certificate, points)


@st.composite
def matrices(draw: st.DrawFn, activation: RoundedActivation) -> list[list[float]]:
    """Any entries, or a product of two thin factors, whose largest singular value stands alone."""
    rows, columns, fmt = draw(st.integers(1, 5)), draw(st.integers(1, 5)), activation.format
    if draw(st.booleans()):
        matrix = draw(strategies.targets(fmt, (rows, columns)))
    else:
        left = draw(strategies.targets(fmt, rows, bound=2.0))
        right = draw(strategies.targets(fmt, columns, bound=2.0))
        matrix = fmt.round(np.outer(left, right))
    return [row.tolist() for row in matrix]


def is_positive_semidefinite(matrix: list[list[Fraction]]) -> bool:
    """By exact elimination: no pivot is negative, and a pivot of 0 has a row of zeros."""
    while matrix:
        (pivot, *pivot_row), *lower_rows = matrix
        if pivot < 0 or (pivot == 0 and any(pivot_row)):
            return False
        matrix = []
        for head, *row in lower_rows:
            factor = head / pivot if pivot else Fraction(0)
            matrix.append([a - factor * above for a, above in zip(row, pivot_row, strict=True)])
    return True


@for_all("norm-bound", over=ranges.relu_in(FORMATS, most_bits=64), examples=25, matrix=matrices)
def test_norm_bound(matrix: Sequence[Row]) -> int:
    """The bound on the spectral norm of a matrix is never below the true norm.

    For the bound s on ‖A‖₂, that is to say that s²I - AᵀA is positive semidefinite.
    """
    bound = spectral_norm(as_floats(matrix))
    if bound == np.inf:
        return 0
    columns = list(zip(*matrix, strict=True))
    gap = [[-exact_dot(left, right) for right in columns] for left in columns]
    for place in range(len(columns)):
        gap[place][place] += Fraction(bound) ** 2
    if not is_positive_semidefinite(gap):
        raise Refuted(f"{bound!r} is below the spectral norm", s=bound)
    return 1
