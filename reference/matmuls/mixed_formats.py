"""What is allowed when a and b are of different formats.

Both are taken as values of one format that holds them. That changes nothing, except on a unit that
aligns its terms: it counts a subnormal factor at the least exponent of the factor's own format.
"""

from dataclasses import replace

import numpy as np

from fpcheck.reference.accumulation.bounds import Bounds
from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import NotCovered
from fpcheck.reference.matmuls.allowed import allowed_results
from fpcheck.reference.matmuls.keywords import Declared


def allowed_for_both(
    a: Floats, b: Floats, c: Floats | None, *, declared: Declared, rules: Arithmetic
) -> Bounds:
    """`allowed_results`, for matrices of the two declared formats."""
    fmt = declared.format
    if not _aligns_two_ranges(declared, rules):
        return allowed_results(a, b, c, format=fmt, arithmetic=rules)
    # Scaled like this, the subnormals of each operand are those of the shared format.
    a_scale = 2.0 ** (fmt.emin - declared.a_format.emin)
    b_scale = 2.0 ** (fmt.emin - declared.b_format.emin)
    scale = a_scale * b_scale
    scaled_c = None if c is None else c * scale
    _require_harmless_scaling(declared, rules, scaled_c)
    in_accumulator = replace(rules, output="float32")
    sums = allowed_results(
        a * a_scale, b * b_scale, scaled_c, format=fmt, arithmetic=in_accumulator
    )
    return Bounds(*(declared.output.round(end / scale, rules.output_rounding) for end in sums))


def _aligns_two_ranges(declared: Declared, rules: Arithmetic) -> bool:
    if rules.alignment_bits is None or rules.operands is not None:
        return False
    return declared.a_format.emin != declared.b_format.emin


def _require_harmless_scaling(declared: Declared, rules: Arithmetic, c: Floats | None) -> None:
    """Scaling is exact where nothing before the last rounding can underflow or overflow."""
    accumulator = rules.accumulator_for(declared.format)
    sums_stay_normal = (
        accumulator.name == "float32"
        and declared.format.exponent_bits <= 5
        and (c is None or bool(np.all(accumulator.contains(c))))
    )
    rounds_once = rules.partials is None and rules.bias not in ("after-rounding", "unspecified")
    is_ieee = declared.output.has_infinity and not (rules.flushes_subnormals or rules.saturates)
    if not (sums_stay_normal and rounds_once and is_ieee):
        raise NotCovered(
            f"aligned blocks of {declared.a_format} × {declared.b_format} are modelled only with "
            "float32 sums, one last rounding into a format that has ∞, and no flushing"
        )
