"""`fpcheck depths`: the least depth of each theorem, found by building and running hard tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fpcheck.reference import (
    THEOREM_ACTIVATIONS,
    Format,
    NotCovered,
    Problem,
    RoundedActivation,
    build_shallowest,
    get_format,
    input_bound,
    upstream_bound,
    value_limit,
)
from fpcheck.reference.constructions.ranges import require_theorem_format
from fpcheck.support.columns import aligned
from fpcheck.support.progress import progress_bar
from fpcheck.targets.names import find_activation
from fpcheck.tools.build import require_exact

__all__ = ["Depths", "least_depths"]

FORMATS = ("e4m2", "e4m3", "e4m3fn_sat", "e5m2", "float16", "bfloat16", "float32", "float64")
_GRID_TARGET = 2.0**8


class Depths(NamedTuple):
    """For one activation in one format. None is "not covered"."""

    format: str
    activation: str
    full_range: int | None  # Theorem 3.1
    grid: int | None  # the same, on a uniform grid with moderate targets
    several_losses: int | None  # Theorem 3.2


def _hardest(activation: RoundedActivation, sizes_of_h: int) -> Problem:
    """The closest and the farthest points of X, with the least and the largest targets."""
    fmt, bound, most = activation.format, input_bound(activation), upstream_bound(activation)
    tiny, top = fmt.smallest, value_limit(activation, most)
    x, f = np.array([[-bound, 0, tiny, bound], [tiny, top, -top, 1]]).repeat(sizes_of_h, axis=1)
    h, g = np.resize([tiny, -most], len(x)), np.resize([fmt.largest, tiny, -fmt.largest], len(x))
    return Problem(activation, x, f, h, g)


def _grid(activation: RoundedActivation) -> Problem:
    """Nine points from -1 to 1, with targets from 2^-8 to 2^8 as far as the ranges go."""
    fmt = activation.format
    sizes = np.geomspace(1 / _GRID_TARGET, _GRID_TARGET, 9) * 0.9 * np.resize([1, -1], 9)
    sizes[0] = 1 / _GRID_TARGET
    targets = fmt.round(np.clip(sizes, -fmt.largest, fmt.largest))
    h = np.clip(targets[::-1], -upstream_bound(activation), upstream_bound(activation))
    return Problem(activation, fmt.round(np.linspace(-1, 1, 9)), np.roll(targets, 3), h, targets)


def _depth(activation: RoundedActivation, sizes_of_h: int | None) -> int | None:
    try:
        problem = _hardest(activation, sizes_of_h) if sizes_of_h else _grid(activation)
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
        require_theorem_format(activation.format)
    found = []
    with progress_bar("building", len(chosen)) as progress:
        for it in chosen:
            found.append(Depths(it.format.name, it.name, *(_depth(it, n) for n in (1, None, 2))))
            progress(1)
    return found


def _paper(fmt: Format) -> str:
    if not fmt.has_infinity:
        return "-"
    first = "7" if fmt.exponent_bits >= 6 else "8-13" if fmt.exponent_bits == 4 else "?"
    return f"{first}/-/{2 ** (fmt.exponent_bits + 1) + 2 * fmt.mantissa_bits + 9}"


def depth_table(found: Sequence[Depths]) -> list[str]:
    rows: dict[str, list[str]] = {}
    for it in found:
        rows.setdefault(it.format, []).append("/".join(str(depth or "-") for depth in it[2:]))
    head = ["format", *dict.fromkeys(it.activation for it in found), "the paper"]
    body = [[name, *cells, _paper(get_format(name))] for name, cells in rows.items()]
    legend = "Theorem 3.1 on the full ranges / on a uniform grid / Theorem 3.2; - is not covered"
    return [*aligned([head, *body]), legend]
