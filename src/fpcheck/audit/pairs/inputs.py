"""The pairs that every kernel of a function gets: its *survey*.

Each input has its *values*, which up to 16 bits are all of them, and a few *chosen* ones. The
survey has every value of one input against the chosen values of the other, and scattered pairs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from fpcheck.audit.inputs import with_both_zeros
from fpcheck.audit.pairs.judging import Criterion
from fpcheck.audit.pairs.request import Request
from fpcheck.reference import Format
from fpcheck.reference.activations.expressions import Expression, X, Y, parts
from fpcheck.reference.activations.features import narrow
from fpcheck.reference.activations.functions import RealFunction
from fpcheck.reference.activations.products import Factor, without_overflow
from fpcheck.reference.activations.samples import sample_inputs, with_neighbours
from fpcheck.reference.arrays import Floats, Mask, is_among, same_bits, spread

_GRID_PAIRS = 2**18  # in one call of the kernel
_MOST_CORNERS = 8  # of each input
_MOST_CONSTANTS = 4
_LARGEST_ORDINARY = 16.0


class Effort(NamedTuple):
    """How many values each input has at most, how many are chosen, and the scattered pairs."""

    values: int
    chosen: int
    scattered: int


def effort_for(request: Request) -> Effort:
    """The reference costs least for a product, and most in a long mantissa."""
    if max(request.format.bits, request.output.bits) > 32:
        return Effort(values=2**11, chosen=20, scattered=2**11)
    if request.function.factors is None:
        return Effort(values=2**16, chosen=12, scattered=2**14)
    return Effort(values=2**16, chosen=48, scattered=2**15)


class Pairs(NamedTuple):
    """x and y broadcast: they are two rows, or a column and a row."""

    x: Floats
    y: Floats


def grid(x: Floats, y: Floats) -> Pairs:
    return Pairs(x=x[:, None], y=y[None, :])


class Axis(NamedTuple):
    """One input. `pivots` has a value for each result of the kernel, and they are all `chosen`.

    At a *pivot* this input's factor is as near to 1 as it gets, so the result shows the other one.
    `probes` are the chosen values and some ordinary ones.
    """

    values: Floats
    chosen: Floats
    pivots: Floats
    probes: Floats


@dataclass(frozen=True, kw_only=True)
class Survey:
    x: Axis
    y: Axis

    def pivot_lines(self) -> tuple[Pairs, Pairs]:
        """Every x at the pivots of y, and every y at the pivots of x. They have pairs in common."""
        return (
            grid(self.x.values, np.unique(self.y.pivots)),
            grid(np.unique(self.x.pivots), self.y.values),
        )

    def grids(self) -> Iterator[Pairs]:
        """Each pair that has a chosen value, once."""
        others = self.y.values[~np.isin(self.y.values, self.y.chosen)]
        for x in _batches(self.x.values, len(self.y.chosen)):
            yield grid(x, self.y.chosen)
        for y in _batches(others, len(self.x.chosen)):
            yield grid(self.x.chosen, y)

    def is_in_a_grid(self, x: Floats, y: Floats) -> Mask:
        in_first = is_among(y, self.y.chosen) & is_among(x, self.x.values)
        in_second = is_among(x, self.x.chosen) & is_among(y, self.y.values)
        return in_first | in_second


def _batches(values: Floats, partners: int) -> Iterator[Floats]:
    size = max(_GRID_PAIRS // partners, 1)
    return (values[start : start + size] for start in range(0, len(values), size))


def admitted(request: Request, numbers: Floats | Sequence[float]) -> Floats:
    """The distinct finite values in range that the numbers round to, ascending."""
    rounded = request.format.round(np.asarray(numbers, dtype=np.float64))
    return np.unique(rounded[np.isfinite(rounded) & request.policy.admits(rounded)] + 0.0)


def anywhere(request: Request, rng: np.random.Generator, count: int) -> Floats:
    """Each value in range is as likely as any other."""
    first, last = request.policy.ordinals(request.format)
    return request.format.from_ordinals(rng.integers(first, last, count, endpoint=True))


def ordinary(request: Request, rng: np.random.Generator, count: int) -> Floats:
    """Values such as a model has, from 1/8 to 8 in size, or else any in range."""
    sizes = np.ldexp(1 + rng.random(count), rng.integers(-3, 3, count))
    values = request.format.round(sizes * rng.choice([-1.0, 1.0], count))
    fits = np.isfinite(values) & request.policy.admits(values)
    return np.where(fits, values, anywhere(request, rng, count))


def plan_survey(request: Request, criteria: Sequence[Criterion]) -> Survey:
    products = [criterion.product for criterion in criteria]
    return Survey(
        x=_axis(request, X, [product.of_x if product else None for product in products]),
        y=_axis(request, Y, [product.of_y if product else None for product in products]),
    )


def _axis(request: Request, variable: Expression, factors: list[Factor | None]) -> Axis:
    fmt, effort = request.format, effort_for(request)
    rng = np.random.default_rng(0 if variable is X else 1)
    values = _values(request, rng, effort)
    pivots = np.array([_pivot(values, factor) for factor in factors])
    chosen = admitted(request, [*pivots, *_from_formula(request, variable, values), *_edges(fmt)])
    if request.is_exhaustive:
        chosen = values
    else:
        count = max(effort.chosen - len(chosen), 4)
        drawn = [ordinary(request, rng, count // 2), _ladder(request, rng, count - count // 2)]
        chosen = admitted(request, np.concatenate([chosen, *drawn]))
    probes = admitted(request, [*chosen, *ordinary(request, rng, 64), *np.arange(-12, 13) / 2])
    return Axis(
        values=with_both_zeros(fmt, np.union1d(values, probes)),
        chosen=with_both_zeros(fmt, chosen),
        pivots=pivots,
        probes=probes,
    )


def _values(request: Request, rng: np.random.Generator, effort: Effort) -> Floats:
    if request.can_sweep:
        return np.unique(request.every_value + 0.0)
    ends = request.format.from_ordinals(np.array(request.policy.ordinals(request.format)))
    samples = admitted(request, sample_inputs(request.format))
    samples = samples[spread(len(samples), effort.values // 2)]
    return admitted(request, [*ends, *samples, *anywhere(request, rng, effort.values // 8)])


def _pivot(values: Floats, factor: Factor | None) -> float:
    """An ordinary value if there is one. Of those that are as good, it is the nearest to 1."""
    is_ordinary = np.abs(values) <= _LARGEST_ORDINARY
    candidates = values[is_ordinary] if is_ordinary.any() else values
    if factor is not None and factor.inputs.bits > 16:  # the samples may lack the round numbers
        round_numbers = np.array([0.0, 1.0])
        is_inside = (values[0] <= round_numbers) & (round_numbers <= values[-1])
        candidates = np.append(candidates, round_numbers[is_inside])
    sizes = candidates if factor is None else factor.at(candidates).rounded
    with np.errstate(all="ignore"):
        binades_from_one = np.nan_to_num(np.abs(np.log2(np.abs(sizes))), nan=np.inf, posinf=np.inf)
    return float(candidates[np.lexsort([np.abs(candidates - 1), binades_from_one])[0]])


def _edges(fmt: Format) -> list[float]:
    return [0.0, -1.0, fmt.smallest, -(2.0**fmt.emin), fmt.largest, -fmt.largest]


def _ladder(request: Request, rng: np.random.Generator, count: int) -> Floats:
    """One value from each of `count` equal parts of the range."""
    first, last = request.policy.ordinals(request.format)
    shares = (np.arange(count) + rng.random(count)) / count
    ordinals = np.clip((first * (1 - shares) + last * shares).astype(np.int64), first, last)
    return request.format.from_ordinals(ordinals)


def _from_formula(request: Request, variable: Expression, values: Floats) -> Floats:
    """Each corner with its neighbours and a value well beyond it, and the formula's constants."""
    fmt, plain = request.format, request.function.definition.plain
    selectors = {part.arguments[0] for part in parts(plain) if part.op in ("branch", "corner")}
    corners: set[float] = set()
    for selector in selectors:
        if variable in parts(selector):
            signs = partial(_signs, request.function.with_expression(selector), variable)
            corners.update(_changes_of_sign(*narrow(fmt, values[spread(len(values), 256)], signs)))
    nearest = np.array(sorted(corners, key=lambda corner: (abs(corner), corner))[:_MOST_CORNERS])
    numbers = {abs(part.number) for part in parts(plain) if part.op == "constant"}
    constants = [float(number) for number in sorted(numbers) if 0 < number <= fmt.largest]
    beyond = nearest * 1.3
    return np.concatenate([with_neighbours(fmt, nearest, 1), beyond, constants[-_MOST_CONSTANTS:]])


def _signs(selector: RealFunction, variable: Expression, values: Floats) -> Floats:
    """The other input is 1."""
    x, y = (values, 1.0) if variable is X else (1.0, values)
    return np.asarray(np.sign(selector.rounded(x, y, format=Format(11, 4)).numbers) + 0.0)


def _changes_of_sign(points: Floats, signs: Floats) -> list[float]:
    """The point on one side of each change: the zero, if there is one."""
    before = np.flatnonzero(~same_bits(signs[:-1], signs[1:]))
    return list(np.where(signs[before] == 0, points[before], points[before + 1]).tolist())


def scattered_pairs(request: Request, survey: Survey) -> Pairs:
    """Ordinary pairs, any pairs, equal and opposite ones, and those at the edges of the range."""
    count, rng = effort_for(request).scattered, np.random.default_rng(2)
    x, y = (rng.choice(axis.values, count // 8) for axis in (survey.x, survey.y))
    x[::2], y[::2] = (ordinary(request, rng, len(x[::2])) for _ in "xy")
    wide = without_overflow(Format(8, 23))
    g = request.function.rounded(x, survey.y.pivots[0], format=wide).numbers
    h = request.function.rounded(survey.x.pivots[0], y, format=wide).numbers
    groups = [
        (ordinary(request, rng, count), ordinary(request, rng, count)),
        (anywhere(request, rng, count // 2), anywhere(request, rng, count // 2)),
        (x, x),
        (x, -x),
        _at_edges(request.format, x, sizes=x, target=request.format),
        _at_edges(request.format, x, sizes=g, target=request.output),
        _at_edges(request.format, y, sizes=h, target=request.output)[::-1],
    ]
    x, y = np.concatenate(groups, axis=1)
    fits = np.isfinite(x) & np.isfinite(y) & request.policy.admits(x) & request.policy.admits(y)
    return Pairs(x=x[fits], y=y[fits])


def _at_edges(fmt: Format, x: Floats, *, sizes: Floats, target: Format) -> tuple[Floats, Floats]:
    """Each x with the partners that take its size to the largest, least normal and least value."""
    edges = np.array([target.largest, 2.0**target.emin, target.smallest])
    with np.errstate(all="ignore"):
        partners = fmt.round(edges[:, None] / sizes).ravel()
    exists = np.isfinite(partners) & (partners != 0)
    return np.repeat(np.tile(x, len(edges))[exists], 3), with_neighbours(fmt, partners[exists], 1)
