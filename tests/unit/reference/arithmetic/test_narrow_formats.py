"""Names and dtypes, the formats without NaN or signs, and the edges of MX blocks."""

import math
from copy import deepcopy

import ml_dtypes
import numpy as np
import pytest
from oracles import assert_bits

from fpcheck.reference import ROUNDING_MODES, BadInput, get_activation, get_format
from fpcheck.reference.arithmetic.names import namesake_note

FP4, E8M0, MXFP4 = get_format("fp4"), get_format("e8m0"), get_format("mxfp4")


@pytest.mark.parametrize(
    ("name", "others"),
    [
        ("float4_e2m1fn", ["e2m1fn", "FP4", "fp4_e2m1", "e2m1fn_sat", ml_dtypes.float4_e2m1fn]),
        ("float6_e2m3fn", ["e2m3fn", "fp6_e2m3", "f6E2M3FN"]),
        ("float6_e3m2fn", ["e3m2fn", np.dtype(ml_dtypes.float6_e3m2fn)]),
        ("float8_e8m0fnu", ["e8m0", "e8m0fnu", "torch.float8_e8m0fnu"]),
        ("float16", [np.float16, np.dtype(">f2"), "torch.half", "np.float16"]),
        ("bfloat16", [ml_dtypes.bfloat16, "jnp.bfloat16", "torch.bfloat16"]),
        ("float32", ["torch.float"]),
        ("float64", [float]),
    ],
)
def test_other_names_and_dtypes(name, others):
    assert {get_format(other) for other in others} == {get_format(name)}
    assert get_format(name).name == name


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (np.int8, "int8 is not a real floating-point type"),
        (np.dtype(bool), "bool is not a real floating-point type"),
        (np.complex64, "complex64 is not a real floating-point type"),
        ("torch.int32", "int32 is not a real floating-point type"),
        ("torch.float4_e2m1fn_x2", "packs two values"),
        (None, "not an object of type NoneType"),
        (np.zeros(2), "not an object of type ndarray"),
        (np.floating, "unknown format 'floating'"),
        ("float4_e3m2fn", "unknown format"),
        ("fp6", "unknown format"),
        ("mxfp8", "the block formats are mxfp8_e4m3"),
        ("e4m3fnu", "no e4m3fnu format"),
    ],
)
def test_what_is_no_format(name, message):
    with pytest.raises(BadInput, match=message):
        get_format(name)


@pytest.mark.parametrize("name", ["e2m1", "e2m3", "e3m2"])
def test_the_ieee_style_namesakes_keep_their_meaning(name):
    fmt, dtype = get_format(name), get_format(f"{name}fn")
    assert fmt.has_infinity
    assert f"ends at {fmt.largest:g}. " in namesake_note(name)
    assert f"ends at {dtype.largest:g}, write {dtype}" in namesake_note(name)
    assert namesake_note(dtype.name) is None


def test_ordinals_of_arrays_and_of_numbers():
    x = np.array([[-6, -0.0], [0.5, 4]], dtype=FP4.dtype)
    assert FP4.ordinal(x).tolist() == [[-7, 0], [1, 6]]
    assert FP4.from_ordinal([[-7, 0], [1, 6]]).tolist() == [[-6, 0], [0.5, 4]]
    for number in (4, 4.0, x[1, 1], np.float32(4), np.array(4.0)):
        assert (type(FP4.ordinal(number)), FP4.ordinal(number)) == (int, 6)
    assert type(FP4.from_ordinal(np.int64(6))) is float
    with pytest.raises(BadInput, match="NaN has no ordinal"):
        FP4.ordinal(math.nan)


def test_fp4_has_no_nan_and_stops_at_its_largest_value():
    assert_bits(FP4.round([np.inf, -7, np.nan]), [6, -6, np.nan])
    assert not FP4.contains([np.nan, np.inf]).any()
    assert (FP4.next_up(6.0), FP4.next_down(-6.0), FP4.next_up(4.0)) == (6, -6, 6)
    assert FP4.saturating() == FP4
    with pytest.raises(BadInput, match="x holds nan"):
        FP4.require([1, np.nan], "x")


def test_e8m0_has_only_positive_values():
    assert (E8M0.bits, E8M0.smallest, E8M0.largest) == (8, 2.0**-127, 2.0**127)
    assert E8M0.values(-5, 2.0**-126).tolist() == [2.0**-127, 2.0**-126]
    assert E8M0.values(-5, 0).size == 0
    assert E8M0.ordinal(E8M0.values()).tolist() == list(range(1, 256))
    assert_bits([E8M0.next_down(E8M0.smallest), E8M0.next_up(E8M0.largest)], np.nan)
    assert (E8M0.next_up(1.0), E8M0.next_down(1.0)) == (2, 0.5)
    for mode in ROUNDING_MODES:
        assert_bits(E8M0.round([0, -1, 1e-300], mode), [np.nan, np.nan, 2.0**-127])
    for foreign in (0.0, -1.0, 3.0):
        with pytest.raises(BadInput, match="no float8_e8m0fnu value"):
            E8M0.require(foreign, "x")


def test_an_unknown_mode_or_rule_is_refused():
    for call in (FP4.round, FP4.round_exact):
        with pytest.raises(BadInput, match="unknown rounding mode 'nearest'"):
            call(0, "nearest")
    with pytest.raises(BadInput, match="unknown scale rule 'round'"):
        MXFP4.round([1.0], scale_rule="round")


def test_a_nan_takes_its_own_block_and_no_other():
    x = np.ones(65)
    x[40] = np.nan
    blocks = MXFP4.quantize(x)
    assert_bits(blocks.scales, [0.25, np.nan, 0.25])
    assert FP4.contains(blocks.elements).all()
    assert_bits(blocks.values(), [1] * 32 + [np.nan] * 32 + [1])


def test_a_block_keeps_the_sign_of_zero_and_rounds_the_least_float64_up():
    assert_bits(MXFP4.round([-0.0, 0.0]), [-0.0, 0.0])
    assert_bits(MXFP4.round([2.0**100, 5e-324, -5e-324], "up"), [2.0**100, 2.0**97, -0.0])


@pytest.mark.parametrize(
    ("shape", "blocks"), [((0,), 0), ((3, 0), 0), ((0, 5), 1), ((2, 3, 64), 2)]
)
def test_the_shapes_of_blocks(shape, blocks):
    scales, elements = MXFP4.quantize(np.ones(shape))
    assert (scales.shape, elements.shape) == ((*shape[:-1], blocks), shape)


def test_a_block_format_is_no_format_of_single_numbers():
    assert get_format(deepcopy(MXFP4)) == MXFP4
    assert not hasattr(MXFP4, "largest")
    for call in (lambda: MXFP4.mantissa_bits, lambda: get_activation("relu", MXFP4)):
        with pytest.raises(BadInput, match="mxfp4 is a block format"):
            call()
    with pytest.raises(BadInput, match="not a single number"):
        MXFP4.round(1.0)
