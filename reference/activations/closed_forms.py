"""σ and σ′ of the theorems' six activations, quickly, for an engine that has no table.

Compiled loops settle the tails and the tiny inputs in every format, and nearly all of the curve in
a format that is well short of float64. What they leave goes to the methods of any formula.
"""

from functools import lru_cache

import numpy as np

from fpcheck.reference.activations import closed_form_loops as loops
from fpcheck.reference.activations.built_ins import BUILT_IN
from fpcheck.reference.activations.rounded import RoundedActivation
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.grids import grid_of
from fpcheck.reference.arrays import AnyArray

LEFT_TAIL = -2.0  # from here down, σ′ of each has one sign bit at every finite input

_KIND_OF_FORMULA = {BUILT_IN[name]: kind for kind, name in enumerate(loops.NAMES)}
_MOST_MANTISSA_BITS = 32  # with more, the error of the loops settles little
# σ and σ′ are within 4·depth·exp(-depth) of their tails. From these depths on, that is under half
# the least value of a format with 9 exponent bits, and of float64.
_FAR_DEPTH, _FAR_DEPTH_OF_FLOAT64 = 256.0, 760.0
_MOST_ONE_BY_ONE = 200  # more distinct points than this go to the methods for arrays


@lru_cache(maxsize=256)
def _plan(activation: RoundedActivation) -> loops.Plan:
    fmt = activation.format
    settles_curves = fmt.exponent_bits <= 9 and fmt.mantissa_bits <= _MOST_MANTISSA_BITS
    return loops.Plan(
        kind=_KIND_OF_FORMULA[activation.definition.formula],
        far_depth=_FAR_DEPTH if fmt.exponent_bits <= 9 else _FAR_DEPTH_OF_FLOAT64,
        least_normal=2.0**fmt.emin,
        settles_curves=settles_curves,
        grid=grid_of(fmt if settles_curves else get_format("float64")),
    )


def has_closed_form(activation: RoundedActivation) -> bool:
    return activation.definition.formula in _KIND_OF_FORMULA and activation.format.has_infinity


def is_quick(activation: RoundedActivation) -> bool:
    """Whether the loops settle nearly every entry."""
    if not has_closed_form(activation):
        return False
    plan = _plan(activation)
    return plan.kind == loops.RELU or plan.settles_curves


def activate(activation: RoundedActivation, pre: AnyArray, values: AnyArray) -> None:
    """Fill `values` with σ(pre), and replace `pre` by σ′(pre). Both are flat."""
    plan = _plan(activation)
    if plan.kind == loops.RELU:
        loops.rectify(pre, values)
        return
    if loops.settle(pre, values, plan) == 0:
        return
    places = np.flatnonzero(np.isnan(values) & ~np.isnan(pre))
    points, which = np.unique(pre[places], return_inverse=True)
    if len(points) > _MOST_ONE_BY_ONE:
        found = np.array(activation.value_and_derivative(points))
    else:
        found = np.array([activation.at(x + 0.0) for x in points.tolist()]).T
    values[places], pre[places] = found[:, which]
