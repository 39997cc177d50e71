"""gfloat's account of each format and mode. Import it after `pytest.importorskip("gfloat")`."""

import gfloat
import numpy as np
from gfloat import RoundMode, formats

MODES = {
    "nearest-even": RoundMode.TiesToEven,
    "nearest-away": RoundMode.TiesToAway,
    "toward-zero": RoundMode.TowardZero,
    "up": RoundMode.TowardPositive,
    "down": RoundMode.TowardNegative,
}
_ITS_OWN = {
    "float4_e2m1fn": formats.format_info_ocp_e2m1,
    "float6_e2m3fn": formats.format_info_ocp_e2m3,
    "float6_e3m2fn": formats.format_info_ocp_e3m2,
    "float8_e4m3fn": formats.format_info_ocp_e4m3,
    "float8_e5m2": formats.format_info_ocp_e5m2,
    "float8_e8m0fnu": formats.format_info_ocp_e8m0,
    "float16": formats.format_info_binary16,
    "bfloat16": formats.format_info_bfloat16,
    "float32": formats.format_info_binary32,
}


def format_info(fmt):
    """gfloat's own description of the format, or else one made from its fields."""
    if fmt.dtype_name in _ITS_OWN:
        return _ITS_OWN[fmt.dtype_name]
    is_ieee = fmt.encoding == "ieee"
    half_the_exponents = 2 ** (fmt.exponent_bits - 1)
    return gfloat.FormatInfo(
        fmt.name,
        k=1 + fmt.exponent_bits + fmt.mantissa_bits,
        precision=fmt.mantissa_bits + 1,
        bias=half_the_exponents - 1 if is_ieee else half_the_exponents,
        is_signed=True,
        domain=gfloat.Domain.Extended if is_ieee else gfloat.Domain.Finite,
        has_nz=is_ieee,
        num_high_nans=2**fmt.mantissa_bits - 1 if is_ieee else 0,
        has_subnormals=True,
        is_twos_complement=False,
    )


def gfloat_round(fmt, x, mode):
    with np.errstate(all="ignore"):
        return gfloat.round_ndarray(format_info(fmt), x, MODES[mode], sat=fmt.saturates)


def every_value(fmt):
    """What each bit pattern stands for."""
    info = format_info(fmt)
    return gfloat.decode_ndarray(info, np.arange(2**info.k))
