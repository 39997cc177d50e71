"""Whole networks: `build_network` gives the fragments of its outline, weight for weight."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np

from fpcheck.props.every_table.linking import Linker
from fpcheck.props.every_table.outlines import BUILD_OPTIONS, Row, expected_outline
from fpcheck.props.every_table.recording import DEPTH, Recorder, Unit
from fpcheck.props.every_table.suspects import Broken, failure_text
from fpcheck.props.every_table.tables import Tables
from fpcheck.reference import Layer, Network, Problem, build_network, evaluate
from fpcheck.reference.arrays import Floats, Integers
from fpcheck.reference.constructions.flat_tail.detectors import signal_level

_MOST_POINTS_IN_EVERY_ORDER = 256
_SHARES_OF_ZEROS = ((0.8, 0.8), (0.98, 0.98), (0.9, 1), (1, 1))  # in f and in g, of the last tables


def _assembled(tables: Tables, recorder: Recorder, rows: list[Row]) -> list[list[Unit]]:
    """The layers that the expected outline gives, from fragments that were each emitted alone."""
    bound, largest = max(abs(row.h) for row in rows), max(abs(row.f) for row in rows)
    level = signal_level(tables.points)
    outline = expected_outline(rows, bound, tables.banks(bound, largest), level)
    linker = Linker(recorder)
    results: list[list[int]] = []
    for gadget, *arguments in outline.gadgets:
        results.append(_link(linker, results, gadget, arguments))

    # The output adds the terms of all gadgets, and a layer with no unit gets an idle one.
    *hidden, parts = linker.layers
    sources = tuple(source for part in parts for source in part.sources)
    weights = tuple(weight for part in parts for weight in part.weights)
    layers = [units or [Unit(layer, (), (), 0.0)] for layer, units in enumerate(hidden, start=1)]
    return [*layers, [Unit(DEPTH, sources, weights, 0.0)]]


def _link(linker: Linker, results: list[list[int]], gadget: str, arguments: list[Any]) -> list[int]:
    recorder = linker.recorder

    def units_of(*places: int) -> list[int]:
        return [index for place in places for index in results[place]]

    if gadget == "gradient circuit":
        z, _, g, _ = arguments
        return linker.add(recorder.gradient_circuit(*arguments), z, g)
    if gadget == "value circuit":
        return linker.add(recorder.value_circuit(*arguments), arguments[0])
    if gadget == "hit":
        z, *settings = arguments
        return linker.add(recorder.hit(z.hex(), *settings), z)
    if gadget == "bank miss":
        (hits,) = arguments
        return linker.add(recorder.bank_miss(len(hits)), given=units_of(*hits))
    miss, bit, weight = arguments
    return linker.add(recorder.bank_units(bit, weight), given=units_of(miss))


def _is_layer(layer: Layer, units: list[Unit]) -> bool:
    return bool(
        np.diff(layer.indptr).tolist() == [len(unit.sources) for unit in units]
        and layer.indices.tolist() == [source for unit in units for source in unit.sources]
        and layer.weights.tolist() == [weight for unit in units for weight in unit.weights]
        and layer.bias.tolist() == [unit.bias for unit in units]
    )


def is_assembly(network: Network, rows: list[Row], tables: Tables, recorder: Recorder) -> bool:
    """Whether the contracts speak of this network. If they hold, it gives its table."""
    layers = _assembled(tables, recorder, rows)
    return (
        network.activation == tables.activation
        and (network.inputs, network.depth) == (1, DEPTH)
        and all(map(_is_layer, network.layers, layers))
    )


def _orders(count: int) -> Iterator[Integers]:
    """Orders of the points in which each comes right after each other once: a Williams design."""
    even = count + count % 2
    steps = np.arange(even)
    zigzag = np.where(steps % 2 == 1, (steps + 1) // 2, -steps // 2)
    for shift in range(even):
        order = (zigzag + shift) % even
        yield order[order < count]


def _rows_of(
    tables: Tables, order: Integers, number: int, zeros_in_f: float = 0, zeros_in_g: float = 0
) -> list[Row]:
    """From table to table, each point takes each f and each g in turn, and max|h| each value."""
    rng, count = np.random.default_rng(number), len(order)

    def in_turn(values: Sequence[float], places: Integers) -> Floats:
        # The positive values and then the negative ones, so that any half of them has a largest.
        listed = sorted({*values} - {0.0}, key=lambda value: (value < 0, abs(value)))
        return np.take(listed, places, mode="wrap")

    bounds = [bound for bound in tables.bounds if bound > 0]
    bound = 0.0 if zeros_in_g == 1 else bounds[-1 - number % len(bounds)]
    f, g = in_turn(tables.f, order + number), in_turn(tables.g, number - order)
    h = rng.choice([h for h in tables.h if 0 < abs(h) <= bound] or [0.0], count)
    h[rng.integers(count)] = bound
    f[rng.random(count) < zeros_in_f] = 0
    g[rng.random(count) < zeros_in_g] = 0
    z = np.unique(tables.z)[order]
    return [Row(*numbers) for numbers in np.column_stack([z, f, h, g]).tolist()]


def _sample_tables(tables: Tables) -> Iterator[list[Row]]:
    count = len(set(tables.z))
    if count > _MOST_POINTS_IN_EVERY_ORDER:
        orders: Iterable[Integers] = [np.arange(count)]
    else:
        needed = max(count + 1, len(tables.f), len(tables.g))
        orders = islice(cycle(_orders(count)), needed)
    for number, order in enumerate(orders):
        yield _rows_of(tables, order, number)
    for number, shares in enumerate(_SHARES_OF_ZEROS):
        yield _rows_of(tables, np.arange(count), number, *shares)
    for length in range(1, min(count, _MOST_POINTS_IN_EVERY_ORDER)):
        some = np.random.default_rng(length).choice(count, length, replace=False)
        yield _rows_of(tables, some, length)


def problem_of(tables: Tables, rows: list[Row]) -> Problem:
    z, f, h, g = zip(*rows, strict=True)
    return Problem(tables.activation, z, f, h, g)


def _fault_in(
    rows: list[Row], tables: Tables, recorder: Recorder, options: dict[str, Any]
) -> str | None:
    problem = problem_of(tables, rows)
    network = build_network(problem, **options)
    if not is_assembly(network, rows, tables, recorder):
        return "a network is made of its gadgets' fragments"
    # This follows from the rest of the proof, and so guards against a fault in that.
    values, gradients = evaluate(network, problem.x, problem.h[:, None])
    if (values[:, 0] != problem.f).any() or (gradients != problem.g).any():
        return "a network gives its table"
    return None


def check_assemblies(tables: Tables) -> Iterator[int]:
    """On tables of the whole line, and of each shorter length up to 255 rows.

    On a short line, each point comes right after each other one.
    """
    recorder = Recorder(tables.points)
    for rows, options in zip(_sample_tables(tables), cycle(BUILD_OPTIONS), strict=False):
        try:
            cause = _fault_in(rows, tables, recorder, options)
        except Exception as error:
            cause = failure_text(error)
        if cause:
            suspects = [{name: [value] for name, value in row._asdict().items()} for row in rows]
            raise Broken(f"assembly: {cause}", suspects, [max(abs(row.h) for row in rows)])
        yield 1
