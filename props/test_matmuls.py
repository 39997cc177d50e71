"""What holds of a @ b + c under every declaration. docs/declarations.md lists the statements."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from hypothesis import strategies as st

from fpcheck import strategies
from fpcheck.harness import ranges
from fpcheck.harness.assertions import require_rows
from fpcheck.harness.claims import Case
from fpcheck.harness.for_all import for_all
from fpcheck.reference import Arithmetic, Format, get_format, matmul
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.steps import Steps
from fpcheck.reference.accumulation.unit_table import UNITS, operand_name
from fpcheck.reference.accumulation.units import named_arithmetic
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.reference.matmuls.allowed import allowed_results
from fpcheck.reference.matmuls.draws import wild_values
from fpcheck.reference.matmuls.exact_product import exact_matmul
from fpcheck.reference.matmuls.operands import FILLINGS

EACH_KIND_OF_FORMAT = ranges.in_formats(
    "float4_e2m1fn", "e4m3fn", "e5m2fnuz", "float16", "bfloat16", "float32", "float64"
)
USUAL_FORMATS = ranges.in_formats("e4m3fn", "float16", "bfloat16", "float32")

_GENERATORS = st.integers(0, 2**32).map(np.random.default_rng)
_TERMS = st.sampled_from([1, 2, 3, 4, 5, 8, 13, 37])
# A row or a column alone takes another loop than a wide or a tall product.
_ROWS_AND_COLUMNS = st.sampled_from([(1, 1), (2, 3), (1, 9), (9, 1)])


def fixed_declarations(fmt: Format) -> st.SearchStrategy[Arithmetic]:
    """Any drawn one, and a third of the time that of a named unit if one takes the format."""
    drawn = strategies.arithmetics(fmt, kernels=True)
    named = [
        named_arithmetic(unit.cards[0], fmt, output=get_format(unit.accumulator))
        for unit in UNITS
        if operand_name(fmt) in unit.formats
    ]
    if not named:
        return drawn
    return st.sampled_from([drawn, drawn, st.sampled_from(named)]).flatmap(lambda kind: kind)


def _wild_operands(
    rng: np.random.Generator, sizes: tuple[int, int, int], fmt: Format, arithmetic: Arithmetic
) -> dict[str, Floats]:
    rows, terms, columns = sizes
    return {
        "a": wild_values(rng, fmt, (rows, terms)),
        "b": wild_values(rng, fmt, (terms, columns)),
        "c": wild_values(rng, Steps(fmt, arithmetic).bias_format, (rows, columns)),
    }


@st.composite
def products(draw: st.DrawFn, fmt: Format) -> Case:
    """A declaration, and operands from all over the range, with zeros, ∞ and NaN."""
    arithmetic = draw(fixed_declarations(fmt))
    rows, columns = draw(_ROWS_AND_COLUMNS)
    operands = _wild_operands(draw(_GENERATORS), (rows, draw(_TERMS), columns), fmt, arithmetic)
    return {"arithmetic": arithmetic, **operands}


@for_all("matmul-is-exact", over=EACH_KIND_OF_FORMAT, examples=15, cases=products)
def test_matmul_is_exact(
    fmt: Format, arithmetic: Arithmetic, a: Floats, b: Floats, c: Floats
) -> int:
    """The compiled matmul gives the bits of its twin in exact rationals, under any declaration."""
    got = matmul(a, b, c, format=fmt, arithmetic=arithmetic).ravel()
    expected = exact_matmul(fmt, arithmetic, a, b, c).ravel()
    return require_rows(same_bits(got, expected), "other bits", got=got, expected=expected)


@st.composite
def loosenings(draw: st.DrawFn, fixed: Arithmetic) -> Arithmetic:
    """The declaration with one or more of its choices left open."""
    openings: list[dict[str, Any]] = [
        {"order": UNSPECIFIED, "fma": UNSPECIFIED},
        {"bias": UNSPECIFIED},
        {"split_k": UNSPECIFIED, "split_size": None},
    ]
    if fixed.operands is not None:
        openings.append({"operand_rounding": UNSPECIFIED})
    if fixed.flushes_subnormals:
        openings.append({"flushes_subnormals": "sometimes"})
    loose = fixed
    for opening in draw(st.lists(st.sampled_from(openings), min_size=1, max_size=3)):
        loose = replace(loose, **opening)
    return loose


@st.composite
def refinements(draw: st.DrawFn, fmt: Format) -> Case:
    """Half have wild operands. The others have sharp ones, which leave the bounds little room."""
    fixed = draw(fixed_declarations(fmt))
    loose, rng, sizes = draw(loosenings(fixed)), draw(_GENERATORS), (8, draw(_TERMS), 8)
    operands = _wild_operands(rng, sizes, fmt, fixed)
    if draw(st.booleans()):
        filling = FILLINGS[draw(st.sampled_from(list(FILLINGS)))]
        operands["a"], operands["b"] = filling(rng, sizes, fmt, loose)
    if draw(st.integers(0, 2)) < 2:
        operands["c"] = np.zeros_like(operands["c"])
    return {"fixed": fixed, "loose": loose, **operands}


@for_all("matmul-within-bounds", over=EACH_KIND_OF_FORMAT, examples=25, cases=refinements)
def test_matmul_within_bounds(
    fmt: Format, fixed: Arithmetic, loose: Arithmetic, a: Floats, b: Floats, c: Floats
) -> int:
    """A declaration that leaves room allows the result of each one that fixes its choices."""
    got = matmul(a, b, c, format=fmt, arithmetic=fixed)
    bounds = allowed_results(a, b, c, format=fmt, arithmetic=loose)
    low, high = bounds.low.ravel(), bounds.high.ravel()
    require_rows(bounds.allows(got).ravel(), "not allowed", got=got.ravel(), low=low, high=high)
    return int(np.count_nonzero(~bounds.is_open))


def _whole_operands(
    rng: np.random.Generator, fmt: Format, terms: int, largest_sum: float
) -> dict[str, Floats]:
    """Whole numbers of the format, whose products' sizes add up to `largest_sum` at most."""
    largest = math.floor(min(math.sqrt(largest_sum / terms), 2.0**30))
    a, b = rng.integers(-largest, largest + 1, (2, 6, terms))
    return {"a": fmt.round(a, "toward-zero"), "b": fmt.round(b.T, "toward-zero")}


def _formats_on_the_way(fmt: Format, arithmetic: Arithmetic) -> list[Format]:
    roundings = Roundings(fmt, arithmetic)
    return [roundings.products, *roundings.sum_formats]


@st.composite
def exact_sums(draw: st.DrawFn, fmt: Format) -> Case:
    """Whole numbers whose sums fit the fewest bits that the declaration keeps anywhere."""
    fixed = replace(draw(fixed_declarations(fmt)), operands=None, operand_rounding="nearest-even")
    formats, terms = _formats_on_the_way(fmt, fixed), draw(_TERMS)
    kept = [fixed.alignment_bits, fixed.late_join_bits, *(way.mantissa_bits for way in formats)]
    largest_sum = min(2.0 ** min(filter(None, kept)), *(way.largest / 2 for way in formats))
    operands = _whole_operands(draw(_GENERATORS), fmt, terms, largest_sum)
    return {"loose": draw(loosenings(fixed)), **operands}


@for_all("exact-sums-stay-exact", over=USUAL_FORMATS, examples=15, cases=exact_sums)
def test_exact_sums_stay_exact(fmt: Format, loose: Arithmetic, a: Floats, b: Floats) -> int:
    """Where no order can round a sum, only its one rounding into the output is allowed."""
    output = loose.output_for(fmt)
    exact = (a.astype(np.int64) @ b.astype(np.int64)).astype(np.float64)
    if loose.saturates:
        exact = np.clip(exact, -output.largest, output.largest)
    expected = output.round(exact, loose.output_rounding).ravel()
    bounds = allowed_results(a, b, format=fmt, arithmetic=loose)
    is_required = bounds.is_single & bounds.allows(expected.reshape(exact.shape))
    low, high = bounds.low.ravel(), bounds.high.ravel()
    return require_rows(is_required.ravel(), "not required", expected=expected, low=low, high=high)


@st.composite
def symmetric_products(draw: st.DrawFn, fmt: Format) -> Case:
    """No rounding goes up or down, and so no block joins late."""
    case = draw(products(fmt))
    arithmetic = replace(case["arithmetic"], late_join_bits=None)
    for key in ("operand_rounding", "output_rounding", "block_rounding"):
        if getattr(arithmetic, key) in ("up", "down"):
            arithmetic = replace(arithmetic, **{key: "toward-zero"})
    return {**case, "arithmetic": arithmetic}


@for_all("matmul-negation", over=USUAL_FORMATS, examples=10, cases=symmetric_products)
def test_matmul_negation(
    fmt: Format, arithmetic: Arithmetic, a: Floats, b: Floats, c: Floats
) -> int:
    """Negating a and c negates a @ b + c, unless a rounding goes up or down. +0 counts as -0."""
    expected = -matmul(a, b, c, format=fmt, arithmetic=arithmetic).ravel()
    got = matmul(-a, b, -c, format=fmt, arithmetic=arithmetic).ravel()
    is_same = (got == expected) | (np.isnan(got) & np.isnan(expected))
    return require_rows(is_same, "not the negative", got=got, expected=expected)


@st.composite
def products_with_headroom(draw: st.DrawFn, fmt: Format) -> Case:
    """Whole numbers, which cannot underflow, small enough that nothing overflows when scaled."""
    arithmetic, terms = draw(fixed_declarations(fmt)), draw(_TERMS)
    scale, roundings = draw(st.sampled_from([2.0, 4.0, 32.0])), Roundings(fmt, arithmetic)
    largest_factor = min(fmt.largest, roundings.operands.largest, 2.0**60) / 2 / scale
    formats = [roundings.output, *_formats_on_the_way(fmt, arithmetic)]
    # Narrowing can double each factor, and the last rounding the sum.
    headroom = 8 * scale * float(roundings.growth(terms))
    largest_sum = min(min(way.largest for way in formats) / headroom, largest_factor**2 * terms)
    operands = _whole_operands(draw(_GENERATORS), fmt, terms, largest_sum)
    return {"arithmetic": arithmetic, "scale": scale, **operands}


@for_all("matmul-scaling", over=USUAL_FORMATS, examples=10, cases=products_with_headroom)
def test_matmul_scaling(
    fmt: Format, arithmetic: Arithmetic, scale: float, a: Floats, b: Floats
) -> int:
    """Scaling a by a power of two scales a @ b, as long as nothing overflows or underflows."""
    expected = scale * matmul(a, b, format=fmt, arithmetic=arithmetic).ravel()
    got = matmul(scale * a, b, format=fmt, arithmetic=arithmetic).ravel()
    require_rows(same_bits(got, expected), "not scaled", got=got, expected=expected)
    return int(np.count_nonzero(expected))
