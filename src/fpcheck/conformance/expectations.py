"""What a declaration allows on a trial: bits where it fixes them, and else its enclosure."""

from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine, Format, Layer
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import products_fit_float64
from fpcheck.reference.arrays import Floats, Integers, Mask
from fpcheck.reference.networks.enclosure import enclosure

# The engine that gives bits takes about 0.1 µs a product, 50 µs a term of a sum, and with FMA
# beyond float32 10 µs a product. Past these limits it is asked for a sample of the results.
_MOST_PRODUCTS = 2**18
_MOST_TERMS = 1500
_SAMPLED_PRODUCTS = 2**16
_SAMPLED_WIDE_FMAS = 2**13
_LEAST_ROWS = 3


class Expectation(NamedTuple):
    """`is_bits` marks the results that have one right value, down to the sign of a zero."""

    bounds: Bounds
    is_bits: Mask


@cache
def _thread_pools() -> ThreadpoolController:
    """Idle BLAS threads spin, and would take the cores from the engine and from other workers."""
    return ThreadpoolController()


def run_engine(engine: DeclaredEngine, trial: Trial, direction: Direction) -> Floats:
    return engine.forward(*trial[:2]) if direction == "forward" else engine.backward(*trial)


def _rules_of_sums(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> list[Arithmetic]:
    layers, batch = trial.network.layers, len(trial.x)
    rules = [arithmetic.for_sum("forward", it.inputs, batch) for it in layers]
    if direction == "backward":
        rules[-1:] = [arithmetic.for_sum("backward", it.outputs, batch) for it in layers]
    return rules


def is_fixed(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> bool:
    """Whether the declaration leaves one right answer."""
    network = trial.network
    is_exact = network.depth == 1 or not arithmetic.ulps_of(network.activation.name)
    return is_exact and all(it.fixes_sums for it in _rules_of_sums(arithmetic, trial, direction))


def spread(size: int, count: int) -> Integers:
    """Up to `count` places below `size`, evenly apart, from the last one down to the first."""
    return np.unique(np.linspace(size - 1, 0, min(max(count, 1), size)).astype(np.int64))


def _has_wide_fma(rules: Arithmetic, fmt: Format) -> bool:
    return rules.fma is True and not products_fit_float64(rules.accumulator_for(fmt))


def _sample(
    arithmetic: Arithmetic, trial: Trial, direction: Direction
) -> tuple[Integers, Integers]:
    """The rows and columns of the result whose bits are worked out."""
    network, (batch, units) = trial.network, trial.result_shape(direction)
    rules = _rules_of_sums(arithmetic, trial, direction)
    is_slow = any(_has_wide_fma(it, network.format) for it in rules)
    products = _SAMPLED_WIDE_FMAS if is_slow else _SAMPLED_PRODUCTS
    if network.depth > 1:
        return spread(batch, max(products // trial.weights, _LEAST_ROWS)), np.arange(units)
    sums = products * units // trial.weights
    rows = spread(batch, max(int(sums**0.5), sums // units))
    return rows, spread(units, sums // len(rows))


def expect(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> Expectation:
    shape, has_bits = trial.result_shape(direction), is_fixed(arithmetic, trial, direction)
    if trial.network.depth > 1:
        is_quick = shape[0] <= _LEAST_ROWS or shape[0] * trial.weights <= _MOST_PRODUCTS
    else:
        terms = trial.weights // shape[1]
        is_quick = terms <= _MOST_TERMS and shape[0] * trial.weights <= _MOST_PRODUCTS
    if has_bits and is_quick:
        result = run_engine(DeclaredEngine(arithmetic), trial, direction)
        return Expectation(Bounds.exactly(result), np.ones(shape, bool))

    upstream = trial.upstream if direction == "backward" else None
    with _thread_pools().limit(limits=1, user_api="blas"):
        bounds = enclosure(trial.network, arithmetic, trial.x, upstream)
    is_bits = np.zeros(shape, bool)
    if not has_bits or ((bounds.low == bounds.high) | bounds.is_nan).all():
        return Expectation(bounds, is_bits)

    rows, columns = _sample(arithmetic, trial, direction)
    engine = DeclaredEngine(arithmetic.for_batch(shape[0]))
    bits = np.zeros(shape)
    bits[np.ix_(rows, columns)] = run_part(engine, trial, direction, rows, columns)
    is_bits[np.ix_(rows, columns)] = True
    return Expectation(Bounds(*np.where(is_bits, Bounds.exactly(bits), bounds)), is_bits)


def _some_units(layer: Layer, units: Integers) -> Layer:
    runs = [np.arange(layer.indptr[unit], layer.indptr[unit + 1]) for unit in units]
    kept, indptr = np.concatenate(runs), np.cumsum([0, *map(len, runs)])
    return Layer(layer.inputs, indptr, layer.indices[kept], layer.weights[kept], layer.bias[units])


def run_part(
    engine: DeclaredEngine, trial: Trial, direction: Direction, rows: Integers, columns: Integers
) -> Floats:
    """Some rows and columns of the result. With one layer, the others are not worked out."""
    network, x, upstream = trial.network, trial.x[rows], trial.upstream[rows]
    if network.depth > 1:
        return run_engine(engine, Trial(network, x, upstream), direction)[:, columns]
    (layer,) = network.layers
    if direction == "forward":
        return engine.sums(network.format, direction, _some_units(layer, columns), x)
    return engine.sums(network.format, direction, _some_units(layer.transposed, columns), upstream)
