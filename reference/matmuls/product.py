"""a @ b + c, bit for bit, under any declaration that fixes the result."""

from functools import lru_cache
from typing import Any

from fpcheck.reference.accumulation.declaration import Arithmetic, read_declaration
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput
from fpcheck.reference.matmuls.inputs import (
    Shapes,
    common_format,
    read_numbers,
)

# Reading a declaration takes as long as 50,000 products do, so a name is read only once.
_read_name = lru_cache(maxsize=64)(read_declaration)


def matmul(
    a: Any,
    b: Any,
    c: Any = None,
    *,
    format: Any = None,
    output: Any = None,
    arithmetic: Any = None,
    accumulator: Any = None,
) -> Floats:
    """a @ b + c as the declared arithmetic computes it, in float64 and shaped as `np.matmul`.

    a and b hold values of `format`, which is by default that of their dtype. The results are values
    of `output`, by default the same. `arithmetic` is a unit's name such as "h100", a dict of fields
    or an `Arithmetic`; by default each sum runs from left to right and every operation is rounded.
    c is added where the declaration puts the bias, and is +0 if it is left out.
    """
    a, b = read_numbers(a, "a"), read_numbers(b, "b")
    c = read_numbers(0.0 if c is None else c, "c")
    fmt = common_format(a, b) if format is None else get_format(format)
    read = _read_name if isinstance(arithmetic, str) else read_declaration
    declared = read(
        arithmetic,
        fmt.require_signed("a matmul"),
        output=None if output is None else get_format(output),
        accumulator=None if accumulator is None else get_format(accumulator),
    )
    shapes = Shapes.of(a.shape, b.shape, c.shape)
    rules = declared.for_sum("forward", shapes.terms, shapes.rows)
    _require_one_result(rules)
    from fpcheck.reference.matmuls.tiles import product_in_tiles  # which imports numba

    return product_in_tiles(Steps(format=fmt, arithmetic=rules), shapes, a, b, c)


def _require_one_result(rules: Arithmetic) -> None:
    if rules.fixes_sums:
        return
    causes = [f"{key} is unspecified" for key in rules.unspecified_fields]
    causes += [
        f"{key} is set" for key in ("excess_precision", "nan_from_infinity") if getattr(rules, key)
    ]
    if rules.flushes_subnormals == "sometimes":
        causes.append("flushes_subnormals is 'sometimes'")
    raise BadInput(f"the declaration allows more than one result, as {' and '.join(causes)}")
