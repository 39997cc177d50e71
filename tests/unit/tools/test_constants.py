"""`fpcheck round`, and the error of a cast."""

from fractions import Fraction

import numpy as np
import pytest

from fpcheck.constants import Stored, cast_error, stored
from fpcheck.reference import get_format
from fpcheck.reference.arithmetic.formats import NAMED_FORMATS


@pytest.mark.parametrize("fmt", NAMED_FORMATS, ids=str)
@pytest.mark.parametrize(
    "text", ["0.1", "-3.14159265358979", "6.6743e-11", "-0", "1e30", "0x1p-16"]
)
def test_stored_bits_are_the_dtypes(text, fmt):
    number = float.fromhex(text) if "x" in text else float(text)
    with np.errstate(over="ignore"):
        cast = np.array(number).astype(fmt.dtype)
    assert stored(text, fmt).bits == cast.view(f"u{cast.itemsize}")


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("1e-999999999", "-1.00e-999999999"),
        ("-2.5e-10001", "+2.50e-10001"),
        ("0.0009995e-20000", "-1.00e-20003"),
        ("1.245e-20000", "-1.24e-20000"),
        (f"1e-{10**40}", f"-1.00e-{10**40}"),
        ("0x1p-10000", "-5.01e-3011"),
        ("0x1p-10001", "-2.51e-3011"),
        ("-0x1.8p-999999999", "+6.50e-301029996"),
        ("0e-999999999", "0"),
        ("0e999999999", "0"),
        ("1e999999999", "-"),
    ],
)
def test_the_error_of_a_number_with_a_huge_exponent(fpcheck, text, error):
    status, out, _ = fpcheck(f"round {text} --format float64")
    relative = error if error in ("0", "-") else "-1.00e+0"
    assert (status, out.splitlines()[1].split()[4:6]) == (0, [error, relative])


def test_an_error_too_small_to_write_out_is_not_made_up():
    assert stored("1e-10000", "float64").error == -Fraction(1, 10**10000)
    assert stored("1e-999999999", "float64") == Stored(
        "float64", value=0, bits=0, error=None, fate="underflow"
    )


def test_the_fate_and_the_error_of_a_constant():
    assert stored("0.1", "float16").error == Fraction(819, 8192) - Fraction(1, 10)
    cases = {
        "6.62607e-34": "underflow",
        "1e-6": "subnormal",
        "65519": "rounded",
        "65520": "overflow",
    }
    assert {text: stored(text, "float16").fate for text in cases} == cases
    saturated = stored("1e3", "e4m3fn_sat")
    assert (saturated.value, saturated.bits) == (448, 0x7E)
    assert (saturated.error, saturated.fate) == (None, "overflow")


def test_what_is_no_number_gets_one_line(fpcheck):
    status, out, err = fpcheck("round 1 two")
    assert (status, out, err.count("\n")) == (2, "", 1)


def test_the_counts_of_a_cast_error():
    error = cast_error(np.array([0, 1, 1e-6, 1e-9, 0.1]), get_format("fp16"))
    assert (error.numbers, error.changed, error.subnormal, error.underflow) == (5, 3, 1, 1)


@pytest.mark.parametrize("fmt", ["fp4", "e2m3fn", "e3m2fn", "e8m0"])
def test_stored_bits_in_the_narrow_formats(fmt):
    for text in ["0.1", "-3.14159265358979", "3", "-0", "1e30", "1e39", "0x1p-200"]:
        number = float.fromhex(text) if "x" in text else float(text)
        with np.errstate(all="ignore"):
            cast = np.array(number).astype(get_format(fmt).dtype)
        assert stored(text, fmt).bits == cast.view(np.uint8)


@pytest.mark.parametrize(
    ("arguments", "row"),
    [
        ("-0.1 --format fp4 --rounding down", "0x9 subnormal -4.00e-1 +4.00e+0 -0.5"),
        ("65535 --format fp16 --rounding down", "0x7bff rounded -3.10e+1 -4.73e-4 65504"),
        ("65536 --format fp16 --rounding down", "0x7bff overflow - - 65504"),
        ("65505 --format fp16 --rounding up", "0x7c00 overflow - - inf"),
        ("1e-20000 --format fp4 --rounding up", "0x1 subnormal +5.00e-1 +5.00e+19999 0.5"),
        ("7 --format fp4", "0x7 overflow - - 6"),
        ("-1 --format e8m0", "0xff invalid - - nan"),
        ("4 --format mxfp4 --scale-rule ceil", "× 2^0 0x6 exact 0 0 4"),
        # No float64 tells this number from 4.
        (f"4.{1:020} --format mxfp4 --scale-rule ceil", "× 2^1 0x4 rounded -1.00e-20 -2.50e-21 4"),
    ],
)
def test_modes_and_blocks_in_the_command(fpcheck, arguments, row):
    status, out, _ = fpcheck(f"round {arguments}")
    assert (status, out.splitlines()[1].split()[2:]) == (0, row.split())


def test_a_namesake_gets_one_note(fpcheck):
    status, out, err = fpcheck("round 6 --format e2m1,fp4 --format E2M1")
    assert (status, out.split()[-1]) == (0, "inf")
    assert len(err.splitlines()) == 1
    assert "write float4_e2m1fn" in err
