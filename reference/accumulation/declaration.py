"""A declaration of how an engine computes. docs/declarations.md explains each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NoReturn

from fpcheck.reference.accumulation.orders import GRAMMAR, UNSPECIFIED, normal_order
from fpcheck.reference.activations.definitions import define
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.errors import BadInput, FpcheckError

Direction = Literal["forward", "backward"]
DIRECTIONS: tuple[Direction, ...] = ("forward", "backward")
BIAS_PLACES = ("last", "first", "after-rounding", "after-first-block")

_CHOICES: dict[str, tuple[object, ...]] = {
    "fma": (False, True, UNSPECIFIED),
    "rounds_products": (False, True),
    "bias": (*BIAS_PLACES, UNSPECIFIED),
    "flushes_subnormals": (False, True, "inputs", "outputs", "sometimes"),
    "saturates": (False, True),
    "excess_precision": (False, True),
    "nan_from_infinity": (False, True),
}
# An entry of `when` picks sums by these keys, and changes those fields for them.
_SELECTORS = ("direction", "terms", "batch")
_SUM_FIELDS = ("accumulator", "fma", "rounds_products", "order", "bias")


def _refuse(key: str, value: object, wanted: str) -> NoReturn:
    raise BadInput(f"the declared {key} is {value!r:.60}; use {wanted}")


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 2**64


def _is_size_range(ends: object) -> bool:
    if not isinstance(ends, list | tuple) or len(ends) != 2:
        return False
    least, most = ends
    return _is_count(least) and (most is None or _is_count(most))


def _covers_size(entry: Mapping[str, Any], key: str, size: int) -> bool:
    """Whether an entry of `when` applies to that many "terms", or to a "batch" of that size."""
    least, most = entry.get(key, (0, None))
    return bool(least <= size and (most is None or size <= most))


def _checked_ulps(ulps: int | Mapping[str, int]) -> int | Mapping[str, int]:
    """`activation_ulps`, with each activation under its standard name."""
    counts = ulps.values() if isinstance(ulps, Mapping) else [ulps]
    if not all(map(_is_count, counts)):
        _refuse("activation_ulps", ulps, "a whole number, or one for each activation")
    if isinstance(ulps, Mapping):
        return {define(str(name)).name: count for name, count in ulps.items()}
    return ulps


@dataclass(frozen=True)
class Arithmetic:
    """How sums and activations are computed. The defaults are the arithmetic of the theorems.

    Each entry of `when` changes fields for the sums that match its `direction`, and its ranges
    (least, most or None) of `terms` and `batch`. Later entries win.
    """

    accumulator: str | None = None
    fma: bool | str = False
    rounds_products: bool = False
    order: str = "left-to-right"
    bias: str = "last"
    flushes_subnormals: bool | str = False
    saturates: bool = False
    excess_precision: bool = False
    activation_ulps: int | Mapping[str, int] = field(default=0, hash=False)
    when: Sequence[Mapping[str, Any]] = field(default=(), hash=False)
    nan_from_infinity: bool = False

    def __post_init__(self) -> None:
        for key, choices in _CHOICES.items():
            if getattr(self, key) not in choices:
                _refuse(key, getattr(self, key), ", ".join(map(repr, choices)))
        order = normal_order(str(self.order))
        if order is None:
            _refuse("order", self.order, GRAMMAR)
        object.__setattr__(self, "order", order)
        if self.accumulator is not None:
            object.__setattr__(self, "accumulator", get_format(str(self.accumulator)).name)
        object.__setattr__(self, "activation_ulps", _checked_ulps(self.activation_ulps))
        if not isinstance(self.when, list | tuple):
            _refuse("when", self.when, "a list")
        object.__setattr__(self, "when", tuple(map(self._checked_entry, self.when)))

    def _checked_entry(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(entry, Mapping) or entry.keys() - {*_SELECTORS, *_SUM_FIELDS}:
            _refuse("entry of when", entry, f"the keys {', '.join(_SELECTORS + _SUM_FIELDS)}")
        if entry.get("direction", "forward") not in DIRECTIONS:
            _refuse("direction", entry["direction"], "forward or backward")
        ranges = {key: entry[key] for key in ("terms", "batch") if key in entry}
        for key, ends in ranges.items():
            if not _is_size_range(ends):
                _refuse(key, ends, "(least, most), where most may be None")
        self._changed_by(entry)  # which checks the fields that the entry changes
        return {**entry, **{key: tuple(ends) for key, ends in ranges.items()}}

    def _changed_by(self, entry: Mapping[str, Any]) -> "Arithmetic":
        return replace(self, when=(), **{key: entry[key] for key in _SUM_FIELDS if key in entry})

    def for_sum(self, direction: Direction, terms: int, batch: int) -> "Arithmetic":
        """The declaration for one layer's sums. A backward sum has no bias."""
        if not self.when and (direction == "forward" or self.bias == "last"):
            return self
        changes: dict[str, Any] = {}
        for entry in self.when:
            in_range = _covers_size(entry, "terms", terms) and _covers_size(entry, "batch", batch)
            if in_range and entry.get("direction", direction) == direction:
                changes |= entry
        if direction == "backward":
            changes["bias"] = "last"
        return self._changed_by(changes)

    def for_batch(self, batch: int) -> "Arithmetic":
        """The declaration under which a few rows are summed as they are in a batch of that size."""
        entries = [
            {key: value for key, value in entry.items() if key != "batch"}
            for entry in self.when
            if _covers_size(entry, "batch", batch)
        ]
        return replace(self, when=entries)

    def accumulator_for(self, fmt: Format) -> Format:
        """The format of the partial sums. It must hold every value of the network's format."""
        wide = fmt if self.accumulator is None else get_format(self.accumulator)
        if wide.mantissa_bits < fmt.mantissa_bits or wide.emax < fmt.emax or wide.emin > fmt.emin:
            raise BadInput(f"the declared accumulator {wide} does not hold every value of {fmt}")
        return wide

    def ulps_of(self, activation: str) -> int:
        """How far the engine's activation may be from the correctly rounded one."""
        ulps = self.activation_ulps
        return ulps.get(activation, 0) if isinstance(ulps, Mapping) else ulps

    @property
    def fixes_sums(self) -> bool:
        """Whether a sum has one result. Ask it of what `for_sum` returns."""
        if self.excess_precision or self.nan_from_infinity:
            return False
        if self.flushes_subnormals == "sometimes":
            return False
        return UNSPECIFIED not in (self.order, self.bias, self.fma)

    def as_dict(self) -> dict[str, Any]:
        """The fields that differ from the defaults."""
        changed = {
            declared.name: getattr(self, declared.name)
            for declared in fields(self)
            if getattr(self, declared.name) != declared.default
        }
        if self.when:
            changed["when"] = list(self.when)
        return changed


_FIELD_NAMES = tuple(declared.name for declared in fields(Arithmetic))


def read_declaration(declared: object, fmt: Format) -> Arithmetic:
    """From None, an `Arithmetic`, a dict of its fields, or a dict of those by format name."""
    if isinstance(declared, Mapping):
        declared = _part_for_format(declared, fmt)
    if isinstance(declared, Mapping):
        declared = _from_fields(declared)
    arithmetic = Arithmetic() if declared is None else declared
    if not isinstance(arithmetic, Arithmetic):
        _refuse("arithmetic", declared, "a dict")
    for entry in ({}, *arithmetic.when):  # refuse an accumulator that is too narrow, in any entry
        arithmetic._changed_by(entry).accumulator_for(fmt)
    return arithmetic


def _part_for_format(declared: Mapping[Any, Any], fmt: Format) -> object:
    """If the keys are format names, the value for `fmt` or None. Otherwise the dict itself."""
    if not declared or declared.keys() & set(_FIELD_NAMES):
        return declared
    try:
        by_format = {get_format(str(name)): part for name, part in declared.items()}
    except FpcheckError:
        return declared
    return by_format.get(fmt)


def _from_fields(declared: Mapping[Any, Any]) -> Arithmetic:
    for key in declared:
        if key not in _FIELD_NAMES:
            known = ", ".join(_FIELD_NAMES)
            raise BadInput(f"the declaration has no field {key!r:.40}; it has {known}")
    return Arithmetic(**declared)
