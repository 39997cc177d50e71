"""The compiled loops of `closed_forms`.

They work in float64 from + - * / alone, with the series of `elementary`. An entry is
*settled* if both ends of its error round to the same value.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.grids import Grid, round_to_nearest
from fpcheck.reference.arithmetic.rounding import inlined
from fpcheck.reference.arrays import AnyArray

NAMES = ("relu", "elu", "gelu", "swish", "sigmoid", "tanh")
RELU, _ELU, _GELU, _SWISH, _SIGMOID, _TANH = range(len(NAMES))

# Relative to the sum of the terms' sizes. `_decay` is within 2^-50, and a few roundings follow it.
# GELU loses 8 bits more where 1/2 cancels, or in the rounding of x².
_ERROR, _ERROR_OF_GELU = 2.0**-45, 2.0**-37
_TINY = 2.0**-60  # below this size, no format tells σ from the first term of its series

# ln 2 in two parts. The first has 32 bits, so its product with any exponent is exact.
_LN2_HEAD, _LN2_TAIL = float.fromhex("0x1.62e42feep-1"), float.fromhex("0x1.a39ef35793c76p-33")
_EXPM1 = np.array([1 / math.factorial(k + 1) for k in range(14)])
_ERF = np.array([2**k / math.prod(range(1, 2 * k + 2, 2)) for k in range(34)])
_HALVES = 0.5 ** np.arange(512)


class Plan(NamedTuple):
    kind: int  # a place in `NAMES`
    far_depth: float  # each tail nears its line as exp(-depth) does, and rounds to it from here on
    least_normal: float
    settles_curves: bool
    grid: Grid


@inlined
def _horner(coefficients: AnyArray, t: float) -> Any:
    total = 0.0
    for k in range(len(coefficients) - 1, -1, -1):
        total = total * t + coefficients[k]
    return total


@inlined
def _decay(depth: float) -> tuple[float, float]:
    """exp(-depth) and 1 - exp(-depth), for a depth from 0 to 350."""
    halvings = int(depth / _LN2_HEAD + 0.5)
    rest = (halvings * _LN2_HEAD - depth) + halvings * _LN2_TAIL
    gain = rest * _horner(_EXPM1, rest)
    decay = (1 + gain) * _HALVES[halvings]
    return decay, (1 - decay if halvings else -gain)


@inlined
def _normal_tail(size: float, density: float) -> Any:
    """Φ(-size), given φ(size): a series of positive terms, and further out Laplace's fraction."""
    if size * size < 8:
        return 0.5 - density * size * _horner(_ERF, size * size / 2)
    fraction = size
    for k in range(72, 0, -1):
        fraction = size + k / fraction
    return density / fraction


@inlined
def _on_curve(kind: int, x: float, depth: float) -> tuple[float, float, float]:
    """σ, and σ′ as two terms that may cancel."""
    decay, rise = _decay(depth)
    if kind == _ELU:
        return -rise, decay, 0.0
    if kind == _GELU:
        density = decay / math.sqrt(2 * math.pi)
        tail = _normal_tail(abs(x), density)
        share = tail if x < 0 else 1 - tail
        return x * share, share, x * density
    bell = decay / ((1 + decay) * (1 + decay))
    if kind == _TANH:
        return (-rise if x < 0 else rise) / (1 + decay) + 0.0, 4 * bell, 0.0
    share = (decay if x < 0 else 1.0) / (1 + decay)
    if kind == _SIGMOID:
        return share, bell, 0.0
    return x * share, share, x * bell


@inlined
def _in_tail(kind: int, x: float) -> tuple[float, float]:
    """σ and σ′ as they round far out."""
    if x > 0:
        return (1.0, 0.0) if kind in (_SIGMOID, _TANH) else (x, 1.0)
    if kind in (_ELU, _TANH):
        return -1.0, 0.0
    if kind in (_GELU, _SWISH) and x > -math.inf:  # both underflow from below; the limits are +0
        return -0.0, -0.0
    return 0.0, 0.0


@inlined
def _near_zero(kind: int, x: float, least_normal: float) -> tuple[float, float]:
    """σ and σ′ as they round at a tiny x, and else NaN."""
    if abs(x) >= _TINY:
        return math.nan, math.nan
    if kind in (_ELU, _TANH):
        return x, 1.0
    if kind == _SIGMOID:
        return 0.5, 0.25
    may_be_a_tie = 0 < abs(x) < 2 * least_normal
    return (math.nan if may_be_a_tie else x / 2), 0.5


@inlined
def _settled(number: float, error: float, grid: Grid) -> Any:
    """What all numbers within the error round to, or NaN."""
    low = round_to_nearest(number - error, grid)
    high = round_to_nearest(number + error, grid)
    return low if low == high and np.signbit(low) == np.signbit(high) else math.nan


@inlined
def _entries(x: float, plan: Plan) -> tuple[float, float]:
    """σ and σ′ at a number, with NaN for one that is not settled."""
    kind, depth = plan.kind, abs(x)
    if kind == _GELU:
        depth = x * x / 2
    elif kind == _TANH:
        depth = 2 * depth
    if depth >= plan.far_depth or (kind == _ELU and x > 0):
        return _in_tail(kind, x)
    if not plan.settles_curves:
        return _near_zero(kind, x, plan.least_normal)
    value, first, second = _on_curve(kind, x, depth)
    error = _ERROR_OF_GELU if kind == _GELU else _ERROR
    slope = _settled(first + second, error * (abs(first) + abs(second)), plan.grid)
    return _settled(value, error * abs(value), plan.grid), slope


@compiled
def settle(pre: AnyArray, values: AnyArray, plan: Plan) -> int:
    """Fill `values` with σ(pre), and replace `pre` by σ′(pre). Returns how many are not settled.

    There `pre` stays, and the value is NaN. Most units do not change from one lane to the next.
    """
    last = value = slope = math.nan
    unsettled = 0
    for place in range(len(pre)):
        x = float(pre[place]) + 0.0  # σ(-0) is σ(0)
        if math.isnan(x):
            values[place] = pre[place] = math.nan
            continue
        if x != last:
            last = x
            value, slope = _entries(x, plan)
        if math.isnan(value) or math.isnan(slope):
            values[place] = math.nan
            unsettled += 1
        else:
            values[place], pre[place] = value, slope
    return unsettled


@compiled
def rectify(pre: AnyArray, values: AnyArray) -> None:
    """As `settle`, for ReLU. The loop has no jump, so it vectorises."""
    for place in range(len(pre)):
        x = pre[place]
        values[place] = 0 if x <= 0 else x
        pre[place] = 1 if x > 0 else values[place]
