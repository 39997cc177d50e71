"""The bounds on a network's results that an engine is held to where its declaration leaves room.

The runs are the declared engine's, which shares no bounds with the enclosure.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_rows
from fpcheck.harness.checks import Cell
from fpcheck.harness.claims import Case
from fpcheck.harness.for_all import for_all
from fpcheck.harness.scope import Scope
from fpcheck.props.test_matmuls import loosenings
from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Arithmetic,
    DeclaredEngine,
    Format,
    Layer,
    Network,
    RoundedActivation,
    get_activation,
    get_format,
)
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arithmetic.operations import multiply
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.networks.enclosure import _Encloser, enclosure

Rows = Sequence[Sequence[float]]

FORMATS = ("e4m3fn", "e5m2", "float32")
ACTIVATIONS = ("abs(x)", *THEOREM_ACTIVATIONS, "abs(x)")  # it alone is least at a kink
ROWS = 24


def each_format(scope: Scope) -> list[Cell]:
    names = st.sampled_from(scope.activations or ACTIVATIONS)
    return [
        ranges.activation_cell(fmt.name, "drawn", st.builds(get_activation, names, st.just(fmt)))
        for fmt in scope.formats_or(FORMATS)
    ]


class EngineWithErrors(DeclaredEngine):
    """Its σ and σ′ are `ulps` off at every finite pre-activation, short of overflow.

    If it `masks`, a slope of 0 stops even a gradient of ∞ or NaN, as it does in the frameworks.
    """

    def __init__(self, arithmetic: Arithmetic, ulps: int, *, masks: bool) -> None:
        super().__init__(arithmetic)
        self._ulps, self._masks = ulps, masks

    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        products = super()._step_back(fmt, layer, gradient, slopes)
        return np.where(self._masks & (slopes == 0), 0.0, products)

    def _values(self, network: Network, pre: Floats) -> Floats:
        return self._moved(network.format, super()._values(network, pre), pre)

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return self._moved(network.format, super()._slopes(network, pre), pre)

    def _moved(self, fmt: Format, numbers: Floats, pre: Floats) -> Floats:
        is_finite, last = np.isfinite(numbers) & np.isfinite(pre), fmt.largest_ordinal
        ordinals = fmt.ordinals(np.where(is_finite, numbers, 0)) + self._ulps
        return np.where(is_finite, fmt.from_ordinals(np.clip(ordinals, -last, last)), numbers)


def require_allowed(
    network: Network, declared: Arithmetic, x: Rows, y: Rows, values: Floats, gradients: Floats
) -> int:
    """Returns how many results the enclosure does not leave open."""
    compared = 0
    for got, upstream in ((values, None), (gradients, as_floats(y))):
        bounds = enclosure(network, declared, as_floats(x), upstream)
        require_rows(bounds.allows(got), "not allowed", got=got, low=bounds.low, high=bounds.high)
        compared += int(np.count_nonzero(~bounds.is_open))
    return compared


def mixed_values(
    rng: np.random.Generator, fmt: Format, shape: tuple[int, ...], share: float, *, finite: bool
) -> Floats:
    """Values of about 1 in size, with that share at the ends of the format's range."""
    ends = [0.0, fmt.smallest, 2.0**fmt.emin, 2.0 ** (fmt.emax - 1), fmt.largest]
    if not finite and fmt.has_nan:
        ends += [np.inf, np.nan]
    unusual = rng.choice(ends, shape) * rng.choice([1, -1], shape)
    usual = np.clip(rng.normal(0, 1.5, shape), -fmt.largest, fmt.largest)
    return fmt.round(np.where(rng.random(shape) < share, unusual, usual))


@st.composite
def trials(draw: st.DrawFn, activation: RoundedActivation, widest: int = 6) -> Case:
    """A network and a batch. In some, large terms cancel, which spreads the allowed sums out."""
    fmt, rng = activation.format, np.random.default_rng(draw(st.integers(0, 2**32)))
    widths = draw(st.lists(st.integers(1, widest), min_size=3, max_size=4))
    share = draw(st.sampled_from([0.0, 0.05, 0.3]))
    layers = []
    for inputs, outputs in pairwise(widths):
        weights = mixed_values(rng, fmt, (outputs, inputs), share, finite=True)
        layers.append(
            Layer.from_dense(weights, mixed_values(rng, fmt, (outputs,), share, finite=True))
        )
    x, y = (mixed_values(rng, fmt, (ROWS, widths[end]), share, finite=False) for end in (0, -1))
    if widths[0] > 2 and draw(st.booleans()):
        weights = layers[0].dense()
        weights[:, 0], weights[:, -1] = 1, -1
        layers[0] = Layer.from_dense(weights, layers[0].bias)
        x[:, 0] = x[:, -1] = 2.0 ** min(fmt.mantissa_bits + 1, fmt.emax)
    return {"network": Network(activation, layers), "x": x.tolist(), "y": y.tolist()}


@st.composite
def single_units(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """One hidden unit, whose value is an output with no more rounding. So its bounds show whole.

    Its sum may lose a small term between two large ones, so the allowed range holds 0.
    """
    fmt, rng = activation.format, np.random.default_rng(draw(st.integers(0, 2**32)))
    hidden, last = Layer.from_dense([[1, 1, -1]], [0]), Layer.from_dense([[1]], [0])
    x, y = (mixed_values(rng, fmt, (ROWS, width), 0.2, finite=False) for width in (3, 1))
    x[: ROWS // 2, ::2] = 2.0 ** min(fmt.mantissa_bits + 1, fmt.emax)
    return {"network": Network(activation, [hidden, last]), "x": x.tolist(), "y": y.tolist()}


@st.composite
def trials_with_declarations(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    if draw(st.integers(0, 2)) == 2:
        engine = {"fixed": Arithmetic(), "ulps": 0, "masks": False}
        return draw(single_units(activation)) | engine | {"loose": Arithmetic(order=UNSPECIFIED)}
    fixed = draw(strategies.arithmetics(activation.format, kernels=draw(st.booleans())))
    ulps = draw(st.sampled_from([0, 0, 2, -2]))
    loose = replace(
        draw(loosenings(fixed)),
        activation_ulps=abs(ulps),
        excess_precision=draw(st.sampled_from([False, False, False, True])),
    )
    engine = {"fixed": fixed, "ulps": ulps, "masks": draw(st.booleans())}
    return draw(trials(activation)) | engine | {"loose": loose}


@for_all("network-within-bounds", over=each_format, examples=40, cases=trials_with_declarations)
def test_network_within_bounds(
    network: Network, x: Rows, y: Rows, fixed: Arithmetic, loose: Arithmetic, ulps: int, masks: bool
) -> int:
    """A declaration with room allows the values and gradients of each engine that meets it."""
    engine = EngineWithErrors(fixed, ulps, masks=masks)
    values, gradients = engine.forward(network, x), engine.backward(network, x, y)
    return require_allowed(network, loose, x, y, values, gradients)


@st.composite
def units_less_their_value(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """One hidden unit, and biases that cancel its rounded values, to leave what rounding took."""
    fmt, rng = activation.format, np.random.default_rng(draw(st.integers(0, 2**32)))
    x = mixed_values(rng, fmt, (ROWS, 1), 0.0, finite=True)
    last = Layer.from_dense(np.ones((ROWS, 1)), -activation.value(x[:, 0]))
    network = Network(activation, [Layer.from_dense([[1]], [0]), last])
    return {"network": network, "x": x.tolist(), "y": np.eye(ROWS).tolist()}


@for_all(
    "unrounded-within-bounds",
    over=each_format,
    examples=15,
    cases=lambda activation: units_less_their_value(activation) | trials(activation),
)
def test_unrounded_within_bounds(network: Network, x: Rows, y: Rows) -> int:
    """A declaration of excess precision allows a run in float64 that rounds its results alone."""
    wide, fmt = network.cast(get_format("float64")), network.format
    values, gradients = DeclaredEngine().forward(wide, x), DeclaredEngine().backward(wide, x, y)
    loose = Arithmetic(excess_precision=True)
    return require_allowed(network, loose, x, y, fmt.round(values), fmt.round(gradients))


@st.composite
def ranges_around_points(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """Pre-activations and gradients, each as rows of a lower end, a point and an upper end."""
    fmt, rng = activation.format, np.random.default_rng(draw(st.integers(0, 2**32)))

    def rows() -> list[list[float]]:
        triples = np.sort(mixed_values(rng, fmt, (8 * ROWS, 3), 0.3, finite=False))
        triples[::4] = triples[::4, [1]]  # ranges of one value
        triples[np.isnan(triples).any(axis=1)] = np.nan if fmt.has_nan else 0.0
        return [row.tolist() for row in triples]

    # These may have a slope of 0 between slopes of both signs, and meet the largest gradient.
    far = min(64.0, fmt.largest)
    across = [[-1.0, 0.0, 1.0], [-far, -far, 1.0]]
    largest = [np.inf if fmt.has_infinity else fmt.largest] * 3
    return {"pre": rows() + across, "gradients": rows() + [largest] * len(across)}


def with_a_wave(scope: Scope) -> list[Cell]:
    """By default there is also a σ that turns on both sides of 0, and near it."""
    if scope.formats or scope.activations:
        return each_format(scope)
    wave = get_activation("sin(4*x)", "e5m2")
    return [*each_format(scope), ranges.activation_cell(wave.format.name, "listed", wave)]


@for_all("step-within-bounds", over=with_a_wave, examples=25, cases=ranges_around_points)
def test_step_within_bounds(activation: RoundedActivation, pre: Rows, gradients: Rows) -> int:
    """The bounds on σ, σ′ and gradient ⊗ σ′ over ranges allow the results at a point of them.

    Where σ′ is 0, they allow both the product and the 0 of a framework that masks it.
    """

    def ends_and_point(rows: Rows) -> tuple[Bounds, Floats]:
        low, point, high = as_floats(rows).T
        return Bounds(low, high).nan_where(np.isnan(point)), point

    (pre_bounds, x), (gradient_bounds, y) = ends_and_point(pre), ends_and_point(gradients)
    encloser = _Encloser(activation, Arithmetic())
    with np.errstate(all="ignore"):
        value_bounds, slope_bounds = encloser.activated(pre_bounds)
        product_bounds = encloser.product(gradient_bounds, slope_bounds)
    value, slope = activation.value_and_derivative(x)
    product = multiply(activation.format, y, slope)
    for name, bounds, got in (
        ("σ", value_bounds, value),
        ("σ′", slope_bounds, slope),
        ("the product", product_bounds, product),
        ("the masked product", product_bounds, np.where(slope == 0, 0.0, product)),
    ):
        witness = {"pre": x, "gradient": y, "low": bounds.low, "high": bounds.high}
        require_rows(bounds.allows(got), f"{name} is not allowed", got=got, **witness)
    return len(x)


@st.composite
def chains(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    """A network of one unit to a layer and no biases, and a batch."""
    case = draw(trials(activation, widest=1))
    layers = [Layer.from_dense(layer.dense(), [0.0]) for layer in case["network"].layers]
    return case | {"network": Network(activation, layers)}


@for_all("bounds-are-sharp", over=each_format, examples=15, cases=chains)
def test_bounds_are_sharp(network: Network, x: Rows, y: Rows) -> int:
    """Where each sum is one product and nothing overflows, the enclosure allows one result."""
    engine, inputs, upstream = DeclaredEngine(), as_floats(x), as_floats(y)
    results = np.hstack([engine.forward(network, x), engine.backward(network, x, y)])
    sums = np.hstack([*engine.hidden(network, inputs)[0], results])
    is_finite = np.isfinite(sums).all(axis=1)
    bounds = [enclosure(network, Arithmetic(), inputs, it) for it in (None, upstream)]
    low, high = (np.hstack(ends) for ends in zip(*bounds, strict=True))
    is_sharp = (low == results) & (high == results)
    witness = {"got": results[is_finite], "low": low[is_finite], "high": high[is_finite]}
    return require_rows(is_sharp[is_finite], "more than one result is allowed", **witness)
