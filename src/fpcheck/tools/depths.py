"""`fpcheck depths`: the least depth of each theorem, found by building and running hard tables."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Format,
    NotCovered,
    Problem,
    RoundedActivation,
    build_shallowest,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.constructions.selection import require_covered_format
from fpcheck.support.columns import aligned
from fpcheck.support.progress import progress_bar
from fpcheck.targets.names import find_activation
from fpcheck.tools.build import require_exact

FORMATS = ("e4m2", "e4m3", "e4m3fn_sat", "e5m2", "float16", "bfloat16", "float32", "float64")
_GRID_POINTS = 9
_LARGEST_GRID_TARGET = 2.0**8


class Depths(NamedTuple):
    """The least depths for one activation in one format. None means "not covered"."""

    format: str
    activation: str
    full_range: int | None  # Theorem 3.1
    grid: int | None  # the same, on a uniform grid with moderate targets
    several_losses: int | None  # Theorem 3.2


def _full_range_problem(activation: RoundedActivation, rows_per_point: int = 1) -> Problem:
    """The closest and the farthest points of the domain, with the least and the largest targets."""
    fmt = activation.format
    largest_x = input_bound(activation)
    largest_h = upstream_bound(activation)
    largest_f = value_limit(activation, largest_h)
    x = np.repeat([-largest_x, 0, fmt.smallest, largest_x], rows_per_point)
    f = np.repeat([fmt.smallest, largest_f, -largest_f, 1], rows_per_point)
    h = np.resize([fmt.smallest, -largest_h], len(x))
    g = np.resize([fmt.largest, fmt.smallest, -fmt.largest], len(x))
    return Problem(activation, x=x, f=f, h=h, g=g)


def _several_losses_problem(activation: RoundedActivation) -> Problem:
    """The same points, each with two upstream gradients of different sizes."""
    return _full_range_problem(activation, rows_per_point=2)


def _grid_problem(activation: RoundedActivation) -> Problem:
    """Nine points from -1 to 1, with targets from 2^-8 to 2^8 as far as the ranges go."""
    fmt = activation.format
    largest_h = upstream_bound(activation)
    powers = np.geomspace(1 / _LARGEST_GRID_TARGET, _LARGEST_GRID_TARGET, _GRID_POINTS)
    targets = powers * 0.9 * np.resize([1, -1], _GRID_POINTS)  # 0.9 fills their mantissas
    targets[0] = 1 / _LARGEST_GRID_TARGET
    targets = fmt.round(np.clip(targets, -fmt.largest, fmt.largest))
    return Problem(
        activation,
        x=fmt.round(np.linspace(-1, 1, _GRID_POINTS)),
        f=np.roll(targets, 3),
        h=np.clip(targets[::-1], -largest_h, largest_h),
        g=targets,
    )


def _least_depth(
    make_problem: Callable[[RoundedActivation], Problem], activation: RoundedActivation
) -> int | None:
    try:
        problem = make_problem(activation)
        network = build_shallowest(problem)
    except NotCovered:
        return None
    require_exact(network, problem)
    return network.depth


def least_depths(
    formats: Sequence[str | Format] = FORMATS, activations: Sequence[str] = THEOREM_ACTIVATIONS
) -> list[Depths]:
    """Each depth is that of a network which was built, and was exact on its table."""
    chosen = dict.fromkeys(find_activation(name, fmt) for fmt in formats for name in activations)
    for activation in chosen:
        require_covered_format(activation.format)
    all_depths = []
    with progress_bar("building", len(chosen)) as progress:
        for activation in chosen:
            depths = Depths(
                format=activation.format.name,
                activation=activation.name,
                full_range=_least_depth(_full_range_problem, activation),
                grid=_least_depth(_grid_problem, activation),
                several_losses=_least_depth(_several_losses_problem, activation),
            )
            all_depths.append(depths)
            progress(1)
    return all_depths


def _cell(depths: Depths) -> str:
    columns = depths.full_range, depths.grid, depths.several_losses
    return "/".join("-" if depth is None else str(depth) for depth in columns)


def _cell_of_the_paper(fmt: Format) -> str:
    """The depths that the paper states for the format."""
    if not fmt.has_infinity:
        return "-"
    if fmt.exponent_bits >= 6:
        theorem_3_1 = "7"
    elif fmt.exponent_bits == 4:
        theorem_3_1 = "8-13"
    else:
        theorem_3_1 = "?"
    theorem_3_2 = 2 ** (fmt.exponent_bits + 1) + 2 * fmt.mantissa_bits + 9
    return f"{theorem_3_1}/-/{theorem_3_2}"


def depth_table(all_depths: Sequence[Depths]) -> list[str]:
    """A row for each format and a column for each activation, and then a legend."""
    cells_by_format: dict[str, list[str]] = {}
    for depths in all_depths:
        cells_by_format.setdefault(depths.format, []).append(_cell(depths))
    activations = dict.fromkeys(depths.activation for depths in all_depths)
    rows = [["format", *activations, "the paper"]]
    for name, cells in cells_by_format.items():
        rows.append([name, *cells, _cell_of_the_paper(get_format(name))])
    legend = "Theorem 3.1 on the full ranges / on a uniform grid / Theorem 3.2; - is not covered"
    return [*aligned(rows), legend]
