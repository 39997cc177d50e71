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
)
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.networks.enclosure import enclosure

Rows = Sequence[Sequence[float]]

FORMATS = ("e4m3fn", "e5m2", "float32")
ROWS = 24


def each_format(scope: Scope) -> list[Cell]:
    names = st.sampled_from(scope.activations or THEOREM_ACTIVATIONS)
    return [
        ranges.activation_cell(fmt.name, "drawn", st.builds(get_activation, names, st.just(fmt)))
        for fmt in scope.formats_or(FORMATS)
    ]


class EngineWithErrors(DeclaredEngine):
    """Its σ and σ′ are `ulps` off at every finite pre-activation, short of overflow."""

    def __init__(self, arithmetic: Arithmetic, ulps: int) -> None:
        super().__init__(arithmetic)
        self._ulps = ulps

    def _values(self, network: Network, pre: Floats) -> Floats:
        return self._moved(network.format, super()._values(network, pre), pre)

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return self._moved(network.format, super()._slopes(network, pre), pre)

    def _moved(self, fmt: Format, numbers: Floats, pre: Floats) -> Floats:
        is_finite, last = np.isfinite(numbers) & np.isfinite(pre), fmt.largest_ordinal
        ordinals = fmt.ordinals(np.where(is_finite, numbers, 0)) + self._ulps
        return np.where(is_finite, fmt.from_ordinals(np.clip(ordinals, -last, last)), numbers)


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
def trials_with_declarations(draw: st.DrawFn, activation: RoundedActivation) -> Case:
    fixed = draw(strategies.arithmetics(activation.format, kernels=draw(st.booleans())))
    ulps = draw(st.sampled_from([0, 0, 2, -2]))
    loose = replace(
        draw(loosenings(fixed)),
        activation_ulps=abs(ulps),
        excess_precision=draw(st.sampled_from([False, False, False, True])),
    )
    return draw(trials(activation)) | {"fixed": fixed, "loose": loose, "ulps": ulps}


@for_all("network-within-bounds", over=each_format, examples=40, cases=trials_with_declarations)
def test_network_within_bounds(
    network: Network, x: Rows, y: Rows, fixed: Arithmetic, loose: Arithmetic, ulps: int
) -> int:
    """A declaration that leaves room allows the values and gradients of each engine that meets it.

    It counts the results that are not left open.
    """
    engine, compared = EngineWithErrors(fixed, ulps), 0
    passes = [(engine.forward(network, x), None), (engine.backward(network, x, y), as_floats(y))]
    for got, upstream in passes:
        bounds = enclosure(network, loose, as_floats(x), upstream)
        require_rows(bounds.allows(got), "not allowed", got=got, low=bounds.low, high=bounds.high)
        compared += int(np.count_nonzero(~bounds.is_open))
    return compared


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
