"""The values that each field of a declaration takes, and the fields that contradict each other."""

from collections.abc import Mapping
from typing import Any, NoReturn

from fpcheck.reference.accumulation.orders import (
    ALTERNATE_PAIRS,
    GRAMMAR,
    UNSPECIFIED,
    normal_order,
)
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES
from fpcheck.reference.errors import BadInput

BIAS_PLACES = ("last", "first", "after-rounding", "after-first-block")

_CHOICES: dict[str, tuple[object, ...]] = {
    "fma": (False, True, UNSPECIFIED),
    "rounds_products": (False, True),
    "bias": (*BIAS_PLACES, UNSPECIFIED),
    "flushes_subnormals": (False, True, "inputs", "outputs", "sometimes"),
    "saturates": (False, True),
    "excess_precision": (False, True),
    "nan_from_infinity": (False, True),
    "operand_rounding": (*ROUNDING_MODES, UNSPECIFIED),
    "output_rounding": ROUNDING_MODES,
    "block_rounding": ROUNDING_MODES,
}
_FORMAT_FIELDS = ("accumulator", "operands", "output", "partials")
# Each of these is None, or a whole number between these two.
_LIMITS = {
    "split_size": (1, 2**31),
    "block_size": (1, 4096),
    "alignment_bits": (1, 200),
    "block_bits": (1, 52),
    "late_join_bits": (1, 200),
}


def refuse(key: str, value: object, wanted: str) -> NoReturn:
    raise BadInput(f"the declared {key} is {value!r:.60}; use {wanted}")


def checked_field(key: str, value: Any) -> Any:
    """The value in its standard spelling, refused unless the field takes it."""
    if key in _CHOICES and value not in _CHOICES[key]:
        refuse(key, value, ", ".join(map(repr, _CHOICES[key])))
    if key in _LIMITS and value is not None:
        least, most = _LIMITS[key]
        if not (_is_count(value) and least <= value <= most):
            refuse(key, value, f"None, or a whole number from {least} to {most:,}")
    if key == "split_k" and value != UNSPECIFIED and not (_is_count(value) and value >= 1):
        refuse(key, value, "a whole number from 1 up, or 'unspecified'")
    if key in _FORMAT_FIELDS and value is not None:
        return get_format(value).name
    if key == "order":
        return normal_order(str(value)) or refuse(key, value, GRAMMAR)
    if key == "activation_ulps":
        return _checked_ulps(value)
    return value


def is_size_range(ends: object) -> bool:
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return False
    least, most = ends
    return _is_count(least) and (most is None or _is_count(most))


def refuse_clashes(declared: Mapping[str, Any]) -> None:
    """Refuse fields that contradict each other. `declared` holds those not at their defaults."""
    needs = {
        "operand_rounding": "operands",
        "alignment_bits": "block_size",
        "block_rounding": "block_size",
        "block_bits": "block_size",
        "late_join_bits": "alignment_bits",
    }
    for key, needed in needs.items():
        if key in declared and needed not in declared:
            _clash(f"it sets {key} but no {needed}")
    if "split_k" in declared and "split_size" in declared:
        _clash("it sets both split_k and split_size, and a sum is cut in one way only")
    if "partials" in declared and "split_k" not in declared and "split_size" not in declared:
        _clash("it sets partials, but without split_k or split_size there are no partial sums")
    order = declared.get("order")
    if "block_size" not in declared:
        if order == ALTERNATE_PAIRS:
            _clash(f"the order {order} deals terms to fused blocks, but it sets no block_size")
        return
    if "rounds_products" in declared:
        _clash("it sets rounds_products, but with block_size the products are exact")
    if order not in (None, ALTERNATE_PAIRS, UNSPECIFIED):
        _clash(f"block_size makes one chain of steps, not the order {order}; try split_size")
    if order == ALTERNATE_PAIRS and declared["block_size"] % 2 == 1:
        _clash(f"the order {order} needs an even block_size")


def _clash(cause: str) -> NoReturn:
    raise BadInput(f"the declaration contradicts itself: {cause}")


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 2**64


def _checked_ulps(ulps: int | Mapping[str, int]) -> int | Mapping[str, int]:
    """`activation_ulps`, with each activation under its standard name."""
    counts = ulps.values() if isinstance(ulps, Mapping) else [ulps]
    if not all(map(_is_count, counts)):
        refuse("activation_ulps", ulps, "a whole number, or one for each activation")
    if isinstance(ulps, Mapping):
        return {define(str(name)).name: count for name, count in ulps.items()}
    return ulps
