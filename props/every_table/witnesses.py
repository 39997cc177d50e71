"""From a broken claim to a table whose network is wrong, on the engine and in exact rationals."""

import random
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from fpcheck.harness.table_shrinking import shrink_rows
from fpcheck.props.every_table.assemblies import problem_of
from fpcheck.props.every_table.outlines import BUILD_OPTIONS, Row
from fpcheck.props.every_table.suspects import Broken, Region, failure_text
from fpcheck.props.every_table.tables import Tables
from fpcheck.reference import Network, Problem, build_network, evaluate
from fpcheck.reference.networks import exact_engine

_TRIES = 90
_MOST_POINTS = 256  # that a table is filled up to
_MOST_UNITS_REPLAYED = 1_000  # in rationals, which takes a time that grows with their square


class Witness(NamedTuple):
    """A table, and what goes wrong on it. If the builder gives no network, that refutes nothing."""

    problem: Problem
    fault: str
    network: Network | None


def _some(choices: Sequence[float], rng: random.Random) -> Sequence[float]:
    return choices if len(choices) <= _MOST_POINTS else rng.sample(choices, _MOST_POINTS)


def _draw_row(
    tables: Tables, region: Region, free: Sequence[float], bound: float, rng: random.Random
) -> Row:
    upstreams = [h for h in _some(region.get("h", tables.h), rng) if abs(h) <= bound] or [bound]
    h = rng.choice([h for h in upstreams if h != 0] or upstreams)
    g = rng.choice(region.get("g", tables.g)) if h != 0 else 0.0
    return Row(z=rng.choice(free), f=rng.choice(region.get("f", tables.f)), h=h, g=g)


def _neighbours(tables: Tables, broken: Broken) -> list[Region]:
    """Rows beside the first suspect point."""
    if not broken.rows or "z" not in broken.rows[0]:
        return []
    fmt, z = tables.activation.format, broken.rows[0]["z"][0]
    return [{"z": [x]} for x in (fmt.next_down(z), fmt.next_up(z)) if x in tables.z]


def _regions(tables: Tables, broken: Broken, bound: float, seed: int) -> list[Region]:
    """By turns: the suspect points alone, with a row that has max|h|, and among many more."""
    if seed % 3 == 0 and (placed := [row for row in broken.rows if "z" in row]):
        return placed
    regions: list[Region] = [*broken.rows, {"h": [bound]}]
    if seed % 3 == 2:
        regions += [*_neighbours(tables, broken), *[{}] * _MOST_POINTS]
    return regions


def _draw_table(tables: Tables, broken: Broken, seed: int) -> Problem:
    rng = random.Random(seed)
    bound = rng.choice(broken.bounds) if broken.bounds else max(tables.bounds)
    regions = _regions(tables, broken, bound, seed)
    rows: dict[int, Row] = {}
    taken: set[float] = set()
    # The rows with the fewest points to choose from go first.
    by_choices = sorted(enumerate(regions), key=lambda pair: len(pair[1].get("z", tables.z)))
    for place, region in by_choices:
        if free := [z for z in _some(region.get("z", tables.z), rng) if z not in taken]:
            rows[place] = _draw_row(tables, region, free, bound, rng)
            taken.add(rows[place].z)
    return problem_of(tables, [rows[place] for place in sorted(rows)])


def _witness_of(problem: Problem, options: dict[str, Any]) -> Witness | None:
    try:
        network = build_network(problem, **options)
    except Exception as error:
        return Witness(problem, failure_text(error), None)
    values, gradients = evaluate(network, problem.x, problem.h[:, None])
    for name, got, wanted in (("f", values[:, 0], problem.f), ("g", gradients, problem.g)):
        if (got != wanted).any():
            row = int((got != wanted).argmax())
            x, gives, should = (column[row].item() for column in (problem.x, got, wanted))
            fault = f"at x = {x!r} the network gives {name} = {gives!r}, not {should!r}"
            return Witness(problem, fault, network)
    return None


def _replays_in_rationals(problem: Problem, network: Network) -> bool:
    if network.units > _MOST_UNITS_REPLAYED:
        return True
    engine = exact_engine.ExactEngine()
    values = engine.forward(network, problem.x)[:, 0]
    gradients = engine.backward(network, problem.x, problem.h[:, None])
    return bool((values != problem.f).any() or (gradients != problem.g).any())


def _shrunk(witness: Witness, options: dict[str, Any]) -> Witness:
    smallest = witness

    def fails(problem: Problem) -> bool:
        nonlocal smallest
        found = _witness_of(problem, options)
        if found is None or (found.network is None) != (witness.network is None):
            return False
        smallest = found
        return True

    shrink_rows(witness.problem, fails)
    return smallest


def find_witness(tables: Tables, broken: Broken) -> Witness | None:
    """A contract can be broken in a way that no table shows. Then there is none."""
    for seed, options in product(range(_TRIES), BUILD_OPTIONS):
        if found := _witness_of(_draw_table(tables, broken, seed), options):
            witness = _shrunk(found, options)
            if witness.network is None or _replays_in_rationals(witness.problem, witness.network):
                return witness
    return None
