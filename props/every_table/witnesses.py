"""From a broken claim to a table whose network is wrong, on the engine and in exact rationals."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from fpcheck.harness.table_shrinking import shrink_rows
from fpcheck.props.every_table.assemblies import problem_of
from fpcheck.props.every_table.outlines import Row
from fpcheck.props.every_table.suspects import Broken, Region
from fpcheck.props.every_table.tables import Tables
from fpcheck.reference import Problem, build_network, evaluate
from fpcheck.reference.networks import exact_engine

_TRIES = 60
_MOST_POINTS = 256  # that a table is filled up to
_MOST_UNITS_REPLAYED = 1_000  # in rationals, which takes a time that grows with their square


class Witness(NamedTuple):
    """A table, and what goes wrong on it. If the builder gives no network, that refutes nothing."""

    problem: Problem
    fault: str
    has_network: bool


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


def _draw_table(tables: Tables, broken: Broken, seed: int) -> Problem:
    """The suspect rows, a row with max|h|, and for some seeds many more."""
    rng = random.Random(seed)
    bound = rng.choice(broken.bounds) if broken.bounds else max(tables.bounds)
    regions = [*broken.rows, {"h": [bound]}]
    if seed % 2 == 1:
        regions += [*_neighbours(tables, broken), *[{}] * _MOST_POINTS]
    rows: dict[int, Row] = {}
    taken: set[float] = set()
    # The rows with the fewest points to choose from go first.
    by_choices = sorted(enumerate(regions), key=lambda pair: len(pair[1].get("z", tables.z)))
    for place, region in by_choices:
        if free := [z for z in _some(region.get("z", tables.z), rng) if z not in taken]:
            rows[place] = _draw_row(tables, region, free, bound, rng)
            taken.add(rows[place].z)
    return problem_of(tables, [rows[place] for place in sorted(rows)])


def _witness_of(problem: Problem) -> Witness | None:
    try:
        network = build_network(problem)
    except Exception as error:
        return Witness(problem, f"the builder raises {type(error).__name__}: {error}", False)
    values, gradients = evaluate(network, problem.x, problem.h[:, None])
    is_wrong = (values[:, 0] != problem.f) | (gradients != problem.g)[:, 0]
    if not is_wrong.any():
        return None
    row = int(is_wrong.argmax())
    x, f, g = (column[row].item() for column in (problem.x, problem.f, problem.g))
    value, gradient = values[row].item(), gradients[row].item()
    fault = (
        f"at x = {x!r} the network gives f = {value!r} and g = {gradient!r}, not {f!r} and {g!r}"
    )
    return Witness(problem, fault, True)


def _replays_in_rationals(problem: Problem) -> bool:
    network = build_network(problem)
    if network.units > _MOST_UNITS_REPLAYED:
        return True
    engine = exact_engine.ExactEngine()
    values = engine.forward(network, problem.x)[:, 0]
    gradients = engine.backward(network, problem.x, problem.h[:, None])
    return bool((values != problem.f).any() or (gradients != problem.g).any())


def _shrunk(witness: Witness) -> Witness:
    smallest = witness

    def fails(problem: Problem) -> bool:
        nonlocal smallest
        found = _witness_of(problem)
        if found is None or found.has_network != witness.has_network:
            return False
        smallest = found
        return True

    shrink_rows(witness.problem, fails)
    return smallest


def find_witness(tables: Tables, broken: Broken) -> Witness | None:
    """A contract can be broken in a way that no table shows. Then there is none."""
    for seed in range(_TRIES):
        if found := _witness_of(_draw_table(tables, broken, seed)):
            witness = _shrunk(found)
            if not witness.has_network or _replays_in_rationals(witness.problem):
                return witness
    return None
