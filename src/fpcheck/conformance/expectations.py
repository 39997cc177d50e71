"""What a declaration allows on a trial: bits where it fixes them, and else an enclosure."""

from functools import cache
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine, Format, Layer
from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arithmetic.operations import products_fit_float64
from fpcheck.reference.arrays import Floats, Integers, Mask, spread
from fpcheck.reference.networks.enclosure import enclosure

# `DeclaredEngine` takes about 0.1 µs a product, 50 µs a term of a sum, and with FMA beyond float32
# 10 µs a product. Past these limits it is asked for a sample of the results.
_MOST_PRODUCTS = 2**18
_MOST_TERMS = 1500
_SAMPLED_PRODUCTS = 2**16
_SAMPLED_WIDE_FMAS = 2**13
_LEAST_ROWS = 3
_MOST_FUSED_PRODUCTS = 2**24  # which take a few ns each


class Expectation(NamedTuple):
    """`is_bits` marks the results that have one right value, down to the sign of a zero."""

    bounds: Bounds
    is_bits: Mask


def expect(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> Expectation:
    """The results that the declaration allows.

    Where it fixes them but the trial is large, a sample gets bits and the rest an enclosure.
    """
    shape = trial.result_shape(direction)
    has_one_answer = is_fixed(arithmetic, trial, direction)
    if has_one_answer and _is_quick_to_run(arithmetic, trial, direction):
        results = run_engine(DeclaredEngine(arithmetic), trial, direction)
        return Expectation(bounds=Bounds.exactly(results), is_bits=np.ones(shape, bool))

    bounds = _enclose(arithmetic, trial, direction)
    if not has_one_answer or ((bounds.low == bounds.high) | bounds.is_nan).all():
        return Expectation(bounds=bounds, is_bits=np.zeros(shape, bool))

    rows, columns = _sample_of_results(arithmetic, trial, direction)
    engine = DeclaredEngine(arithmetic.for_batch(len(trial.x)))
    results, is_bits = np.zeros(shape), np.zeros(shape, bool)
    results[np.ix_(rows, columns)] = run_part(engine, trial, direction, rows, columns)
    is_bits[np.ix_(rows, columns)] = True
    low, high = np.where(is_bits, Bounds.exactly(results), bounds)
    return Expectation(bounds=Bounds(low, high), is_bits=is_bits)


def is_fixed(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> bool:
    """Whether the declaration leaves one right answer."""
    network = trial.network
    if network.depth > 1 and arithmetic.ulps_of(network.activation.name) > 0:
        return False
    return all(rules.fixes_sums for rules in _rules_of_sums(arithmetic, trial, direction))


def run_engine(engine: DeclaredEngine, trial: Trial, direction: Direction) -> Floats:
    if direction == "forward":
        return engine.forward(trial.network, trial.x)
    return engine.backward(trial.network, trial.x, trial.upstream)


def run_part(
    engine: DeclaredEngine, trial: Trial, direction: Direction, rows: Integers, columns: Integers
) -> Floats:
    """Some rows and columns of the result. With one layer, the others are not worked out."""
    network, trial = trial.network, trial.with_rows(rows)
    if network.depth > 1:
        return run_engine(engine, trial, direction)[:, columns]
    (layer,) = network.layers
    if direction == "forward":
        return engine.sums(network.format, direction, _with_units(layer, columns), trial.x)
    transposed = _with_units(layer.transposed, columns)
    return engine.sums(network.format, direction, transposed, trial.upstream)


def _rules_of_sums(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> list[Arithmetic]:
    """What is declared for each sum of a pass. The backward one runs the hidden layers first."""
    layers, batch = trial.network.layers, len(trial.x)
    forward = [arithmetic.for_sum("forward", layer.inputs, batch) for layer in layers]
    if direction == "forward":
        return forward
    return forward[:-1] + [arithmetic.for_sum("backward", layer.outputs, batch) for layer in layers]


def _is_quick_to_run(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> bool:
    batch, units = trial.result_shape(direction)
    all_rules = _rules_of_sums(arithmetic, trial, direction)
    is_compiled = all(_has_compiled_blocks(rules, trial.network.format) for rules in all_rules)
    if is_compiled and batch * trial.weights <= _MOST_FUSED_PRODUCTS:
        return True
    has_few_products = batch * trial.weights <= _MOST_PRODUCTS
    if trial.network.depth > 1:
        return has_few_products or batch <= _LEAST_ROWS
    return has_few_products and trial.weights // units <= _MOST_TERMS


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _enclose(arithmetic: Arithmetic, trial: Trial, direction: Direction) -> Bounds:
    upstream = trial.upstream if direction == "backward" else None
    # Idle BLAS threads spin, and would take the cores from the engine and from other workers.
    with _thread_pools().limit(limits=1, user_api="blas"):
        return enclosure(trial.network, arithmetic, trial.x, upstream)


def _has_compiled_blocks(rules: Arithmetic, fmt: Format) -> bool:
    return rules.block_size is not None and products_fit_float64(rules.accumulator_for(fmt))


def _has_wide_fma(rules: Arithmetic, fmt: Format) -> bool:
    return rules.fma is True and not products_fit_float64(rules.accumulator_for(fmt))


def _sample_of_results(
    arithmetic: Arithmetic, trial: Trial, direction: Direction
) -> tuple[Integers, Integers]:
    """The rows and columns of the result whose bits are worked out."""
    network = trial.network
    batch, units = trial.result_shape(direction)
    all_rules = _rules_of_sums(arithmetic, trial, direction)
    is_slow = any(_has_wide_fma(rules, network.format) for rules in all_rules)
    products = _SAMPLED_WIDE_FMAS if is_slow else _SAMPLED_PRODUCTS
    if network.depth > 1:
        return spread(batch, max(products // trial.weights, _LEAST_ROWS)), np.arange(units)
    sums = products * units // trial.weights
    rows = spread(batch, max(int(sums**0.5), sums // units))
    return rows, spread(units, sums // len(rows))


def _with_units(layer: Layer, units: Integers) -> Layer:
    """The layer with just those output units."""
    entries = [np.arange(layer.indptr[unit], layer.indptr[unit + 1]) for unit in units]
    kept = np.concatenate(entries)
    indptr = np.cumsum([0, *map(len, entries)])
    return Layer(layer.inputs, indptr, layer.indices[kept], layer.weights[kept], layer.bias[units])
