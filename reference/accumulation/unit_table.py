"""The matrix units of named hardware, as data. docs/tensor-cores.md gives the sources."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.errors import BadInput


@dataclass(frozen=True)
class Unit:
    """What some cards do with operands of some formats, when they sum in one accumulator."""

    cards: tuple[str, ...]
    formats: tuple[str, ...]
    accumulator: str
    fields: Mapping[str, Any] = field(hash=False)  # of `Arithmetic`
    is_checked: bool = False  # against results recorded on the hardware


_TF32 = get_format("tf32").name
_HALVES = ("float16", "bfloat16")
_FP8 = ("float8_e4m3fn", "float8_e5m2")
_AMPERE_AND_ADA = ("a100", "a2", "ada", "l40s")
_HOPPER_AND_BLACKWELL = ("h100", "h200", "b200")


def _tensor_cores(
    cards: tuple[str, ...],
    formats: tuple[str, ...],
    *,
    is_checked: bool = True,
    block_bits: int | None = None,
    **shared_fields: Any,
) -> list[Unit]:
    """NVIDIA's step is cut into float32. For float16 and fp8 it can also be rounded to float16."""
    shared_fields = {"bias": "first", **shared_fields}
    cutting = {**shared_fields, "block_rounding": "toward-zero", "block_bits": block_bits}
    units = [Unit(cards, formats, "float32", fields=cutting, is_checked=is_checked)]
    narrow = tuple(name for name in formats if name in ("float16", *_FP8))
    if narrow:
        units.append(Unit(cards, narrow, "float16", fields=shared_fields, is_checked=is_checked))
    return units


def _unchecked(card: str, formats: tuple[str, ...], **fields: Any) -> Unit:
    return Unit((card,), formats, "float32", fields=fields, is_checked=False)


UNITS = (
    *_tensor_cores(("v100",), ("float16",), block_size=4, alignment_bits=23),
    *_tensor_cores(_AMPERE_AND_ADA, _HALVES, block_size=8, alignment_bits=24),
    *_tensor_cores(_AMPERE_AND_ADA, (_TF32,), block_size=4, alignment_bits=24),
    *_tensor_cores(("ada", "l40s"), _FP8, block_size=16, alignment_bits=13, block_bits=13),
    *_tensor_cores(_HOPPER_AND_BLACKWELL, _HALVES, block_size=16, alignment_bits=25),
    *_tensor_cores(_HOPPER_AND_BLACKWELL, (_TF32,), block_size=8, alignment_bits=25),
    *_tensor_cores(("h100", "h200"), _FP8, block_size=32, alignment_bits=13, block_bits=13),
    *_tensor_cores(
        ("h100-mma-sync", "h200-mma-sync", "b200-mma-sync"),
        _FP8,
        is_checked=False,
        operands="float16",
        block_size=16,
        alignment_bits=25,
        order="alternate-pairs",
        split_size=32,
        bias="after-first-block",
    ),
    _unchecked("mi100", ("float16",), block_size=4, bias="first"),
    _unchecked("mi100", ("bfloat16",), block_size=2, bias="first"),
    _unchecked(
        "mi250",
        _HALVES,
        order="pairwise(adjacent)",
        split_size=4,
        bias="after-first-block",
        flushes_subnormals=True,
    ),
    _unchecked("mi300", _HALVES, block_size=8, alignment_bits=24, late_join_bits=31, bias="first"),
    _unchecked("mi300", (_TF32,), block_size=4, alignment_bits=24, late_join_bits=31, bias="first"),
    _unchecked(
        "amx",
        ("bfloat16",),
        order="lanes(2)",
        fma=True,
        split_size=32,
        bias="after-first-block",
        flushes_subnormals=True,
    ),
    _unchecked(
        "avx512-bf16",
        ("bfloat16",),
        order="swapped-pairs",
        fma=True,
        bias="first",
        flushes_subnormals=True,
    ),
)

UNIT_NAMES = tuple(dict.fromkeys(card for unit in UNITS for card in unit.cards))


def unit_name(text: object) -> str | None:
    """The standard spelling of a unit's name, or None if the text names no unit."""
    name = str(text).strip().lower().replace("_", "-")
    return name if name in UNIT_NAMES else None


def unit_fields(
    name: object, fmt: Format, *, output: Format | None, accumulator: Format | None
) -> dict[str, Any]:
    """The fields of `Arithmetic` for a named unit whose factors are values of `fmt`."""
    card = unit_name(name)
    if card is None:
        raise BadInput(f"no arithmetic is named {name!r:.40}; use {', '.join(UNIT_NAMES)}")
    units = {unit.accumulator: unit for unit in _units_for(card, fmt)}
    if accumulator is None:
        unit = units.get((output or fmt).name, units["float32"])
    elif accumulator.name in units:
        unit = units[accumulator.name]
    else:
        raise BadInput(f"{card} sums {fmt} in {' or '.join(units)}, and not in {accumulator}")
    fields = {"accumulator": unit.accumulator, **unit.fields}
    if fmt.name == "float32":  # the unit ignores the bits that tf32 lacks
        fields |= {"operands": _TF32, "operand_rounding": "toward-zero"}
    return fields


def operand_name(fmt: Format) -> str | None:
    """The name by which `Unit.formats` knows the factors of that format."""
    if fmt.name in ("float32", _TF32):
        return _TF32
    return fmt.dtype_name


@cache
def _units_for(card: str, fmt: Format) -> list[Unit]:
    of_card = [unit for unit in UNITS if card in unit.cards]
    of_format = [unit for unit in of_card if operand_name(fmt) in unit.formats]
    if not of_format:
        names = dict.fromkeys(name for unit in of_card for name in unit.formats)
        known = ", ".join(names).replace(_TF32, "tf32, float32 (as tf32)")
        raise BadInput(f"fpcheck has no model of {card} for {fmt}; it has one for {known}")
    return of_format
