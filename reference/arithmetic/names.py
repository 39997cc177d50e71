"""The names of formats: what a user may type or pass, and the layout that it stands for."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from fpcheck.reference.errors import BadInput

Encoding = Literal["ieee", "fn", "fnuz", "fnu"]


class Layout(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    encoding: Encoding


# The dtypes that have NaN, a zero and negative values.
USUAL_DTYPES = {
    Layout(5, 10, "ieee"): "float16",
    Layout(8, 7, "ieee"): "bfloat16",
    Layout(8, 23, "ieee"): "float32",
    Layout(11, 52, "ieee"): "float64",
    Layout(3, 4, "ieee"): "float8_e3m4",
    Layout(4, 3, "ieee"): "float8_e4m3",
    Layout(5, 2, "ieee"): "float8_e5m2",
    Layout(4, 3, "fn"): "float8_e4m3fn",
    Layout(4, 3, "fnuz"): "float8_e4m3fnuz",
    Layout(5, 2, "fnuz"): "float8_e5m2fnuz",
}
DTYPES_WITHOUT_NAN = {
    Layout(2, 1, "fn"): "float4_e2m1fn",
    Layout(2, 3, "fn"): "float6_e2m3fn",
    Layout(3, 2, "fn"): "float6_e3m2fn",
}
DTYPE_NAMES = {**USUAL_DTYPES, **DTYPES_WITHOUT_NAN, Layout(8, 0, "fnu"): "float8_e8m0fnu"}

# Each MX block format, and the format of its elements.
BLOCK_ELEMENTS = {
    "mxfp8_e4m3": "float8_e4m3fn",
    "mxfp8_e5m2": "float8_e5m2",
    "mxfp6_e2m3": "float6_e2m3fn",
    "mxfp6_e3m2": "float6_e3m2fn",
    "mxfp4": "float4_e2m1fn",
}

_ALIASES = {
    alias: layout
    for layout, aliases in {
        "e5m10": "float16 fp16 f16 half binary16",
        "e8m7": "bfloat16 bf16",
        "e8m10": "tf32",
        "e8m23": "float32 fp32 f32 single binary32 torch.float",
        "e11m52": "float64 fp64 f64 double binary64",
        "e2m1fn": "float4 fp4 f4 float4_e2m1 fp4_e2m1",
        "e2m3fn": "float6_e2m3 fp6_e2m3",
        "e3m2fn": "float6_e3m2 fp6_e3m2",
        "e8m0fnu": "e8m0 ue8m0 float8_e8m0 fp8_e8m0",
    }.items()
    for alias in aliases.split()
}

# The largest value of an IEEE-style format, and that of the "fn" dtype with the same fields.
_LARGEST_OF_NAMESAKES = {"e2m1": (3, 6), "e2m3": (3.75, 7.5), "e3m2": (14, 28)}

_MODULE = re.compile(r"^(torch|numpy|np|ml_dtypes|jax\.numpy|jnp)\.")
_NAME = re.compile(
    r"(?P<width>(float|fp)[468]_|f[468])?e(?P<exponent>[0-9]{1,4})m(?P<mantissa>[0-9]{1,4})"
    r"(?P<encoding>fn|fnuz|fnu)?(?P<saturates>_sat)?"
)
_OTHER_DTYPE = re.compile(r"(q?u?int|complex)[0-9]*|bool_?|long|short")


def name_of(dtype: object) -> str:
    """The name of a NumPy, ml_dtypes, torch or jax dtype or scalar type. Text is its own name."""
    if isinstance(dtype, str):
        return dtype
    if isinstance(dtype, np.dtype):
        return str(dtype.name)
    if not isinstance(dtype, type):
        return _printed_name(dtype)
    try:
        return str(np.dtype(dtype).name)
    except TypeError:  # an abstract type, such as np.floating
        return dtype.__name__


def _printed_name(dtype: object) -> str:
    """A torch dtype and a block format print as their names."""
    if type(dtype).__name__ in ("dtype", "BlockFormat"):
        return str(dtype)
    raise BadInput(f"a format is a name or a dtype, not an object of type {type(dtype).__name__}")


@lru_cache(maxsize=1024)
def read_name(name: str) -> tuple[Layout, bool]:
    """The layout that a name stands for, and whether the name asks for saturation."""
    text = name.strip().lower()
    text = _MODULE.sub("", _ALIASES.get(text, text))
    parts = _NAME.fullmatch(_ALIASES.get(text, text))
    if parts is None:
        raise BadInput(_why_unknown(name, text))
    encoding: Any = parts["encoding"] or "ieee"
    layout = Layout(
        exponent_bits=int(parts["exponent"]),
        mantissa_bits=int(parts["mantissa"]),
        encoding=encoding,
    )
    if parts["width"] and not _has_width(layout, int(parts["width"].strip("floatp_"))):
        raise BadInput(_why_unknown(name, text))
    return layout, bool(parts["saturates"])


def _has_width(layout: Layout, bits: int) -> bool:
    """Whether a name may start with `float<bits>_`. Below 8 bits, only the dtypes' names do."""
    sign_bits = 0 if layout.encoding == "fnu" else 1
    fits = sign_bits + layout.exponent_bits + layout.mantissa_bits == bits
    return fits and (bits == 8 or layout in DTYPES_WITHOUT_NAN)


def why_not_scalar(block_name: str) -> str:
    return (
        f"{block_name} is a block format, and this needs a format of single numbers, "
        f"such as {BLOCK_ELEMENTS[block_name]}, the format of its elements"
    )


def _why_unknown(name: str, text: str) -> str:
    if text in BLOCK_ELEMENTS:
        return why_not_scalar(text)
    if _OTHER_DTYPE.fullmatch(text):
        return f"unknown format: {text[:40]} is not a real floating-point type"
    if text == "float4_e2m1fn_x2":
        return f"{text} packs two values into a byte: unpack them, and use float4_e2m1fn"
    if text.startswith("mx"):
        return f"unknown format {name[:40]!r}: the block formats are {', '.join(BLOCK_ELEMENTS)}"
    return f"unknown format {name[:40]!r}: use {', '.join(DTYPE_NAMES.values())}, or e<E>m<M>"


def namesake_note(name: str) -> str | None:
    """What to tell a user who typed e2m1, e2m3 or e3m2, and may mean the dtype of that layout."""
    text = name.strip().lower()
    if text not in _LARGEST_OF_NAMESAKES:
        return None
    largest, largest_of_dtype = _LARGEST_OF_NAMESAKES[text]
    dtype = DTYPE_NAMES[read_name(f"{text}fn")[0]]
    return (
        f"{text} is the IEEE-style format, which has ∞ and NaN and ends at {largest:g}. "
        f"For the one of ml_dtypes and the MX formats, which ends at {largest_of_dtype:g}, "
        f"write {dtype} or {text}fn"
    )
