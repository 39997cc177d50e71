"""A declaration of how an engine computes. docs/engines.md explains each field."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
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
_OF_A_SUM = ("accumulator", "fma", "rounds_products", "order", "bias")
_SELECTORS = ("direction", "terms", "batch")


def _refuse(key: str, value: object, wanted: str) -> NoReturn:
    raise BadInput(f"the declared {key} is {value!r:.60}; use {wanted}")


def _is_count(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value < 2**64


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
        order = normal_order(str(self.order)) or _refuse("order", self.order, GRAMMAR)
        object.__setattr__(self, "order", order)
        if self.accumulator is not None:
            object.__setattr__(self, "accumulator", get_format(str(self.accumulator)).name)
        ulps = self.activation_ulps
        if not all(map(_is_count, ulps.values() if isinstance(ulps, Mapping) else [ulps])):
            _refuse("activation_ulps", ulps, "a whole number, or one for each activation")
        if isinstance(ulps, Mapping):
            named = {define(str(name)).name: count for name, count in ulps.items()}
            object.__setattr__(self, "activation_ulps", named)
        if not isinstance(self.when, list | tuple):
            _refuse("when", self.when, "a list")
        object.__setattr__(self, "when", tuple(map(self._checked, self.when)))

    def _checked(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(entry, Mapping) or entry.keys() - {*_SELECTORS, *_OF_A_SUM}:
            _refuse("entry of when", entry, f"the keys {', '.join(_SELECTORS + _OF_A_SUM)}")
        if entry.get("direction", "forward") not in DIRECTIONS:
            _refuse("direction", entry["direction"], "forward or backward")
        ranges = {key: entry[key] for key in ("terms", "batch") if key in entry}
        for key, ends in ranges.items():
            is_pair = isinstance(ends, list | tuple) and len(ends) == 2
            if not (is_pair and _is_count(ends[0]) and (ends[1] is None or _is_count(ends[1]))):
                _refuse(key, ends, "(least, most), where most may be None")
        self._changed_by(entry)
        return {**entry, **{key: tuple(ends) for key, ends in ranges.items()}}

    def _changed_by(self, entry: Mapping[str, Any]) -> "Arithmetic":
        return replace(self, when=(), **{key: entry[key] for key in _OF_A_SUM if key in entry})

    def for_sum(self, direction: Direction, terms: int, batch: int) -> "Arithmetic":
        """The declaration for one layer's sums. A backward sum has no bias."""
        if not self.when and (direction == "forward" or self.bias == "last"):
            return self
        changes: dict[str, Any] = {}
        for entry in self.when:
            sizes = (
                (terms, *entry.get("terms", (0, None))),
                (batch, *entry.get("batch", (0, None))),
            )
            fits = all(
                least <= size and (most is None or size <= most) for size, least, most in sizes
            )
            if fits and entry.get("direction", direction) == direction:
                changes |= entry
        return self._changed_by(changes | ({"bias": "last"} if direction == "backward" else {}))

    def for_batch(self, batch: int) -> "Arithmetic":
        """The declaration under which a few rows are summed as they are in a batch of that size."""
        entries = []
        for entry in self.when:
            least, most = entry.get("batch", (0, None))
            if least <= batch and (most is None or batch <= most):
                entries.append({key: value for key, value in entry.items() if key != "batch"})
        return replace(self, when=entries)

    def accumulator_for(self, fmt: Format) -> Format:
        wide = fmt if self.accumulator is None else get_format(self.accumulator)
        if wide.mantissa_bits < fmt.mantissa_bits or wide.emax < fmt.emax or wide.emin > fmt.emin:
            raise BadInput(f"the declared accumulator {wide} does not hold every value of {fmt}")
        return wide

    def ulps_of(self, activation: str) -> int:
        ulps = self.activation_ulps
        return ulps.get(activation, 0) if isinstance(ulps, Mapping) else ulps

    @property
    def fixes_sums(self) -> bool:
        """Whether a sum has one result. Ask it of what `for_sum` returns."""
        if (
            self.excess_precision
            or self.nan_from_infinity
            or self.flushes_subnormals == "sometimes"
        ):
            return False
        return UNSPECIFIED not in (self.order, self.bias, self.fma)

    def as_dict(self) -> dict[str, Any]:
        """The fields that differ from the defaults."""
        chosen = {it.name: getattr(self, it.name) for it in fields(self)}
        changed = {it.name: chosen[it.name] for it in fields(self) if chosen[it.name] != it.default}
        return changed | ({"when": list(self.when)} if self.when else {})


def read_declaration(declared: object, fmt: Format) -> Arithmetic:
    """From None, an `Arithmetic`, a dict of its fields, or a dict of those by format name."""
    known = [it.name for it in fields(Arithmetic)]
    if isinstance(declared, Mapping) and declared and not declared.keys() & set(known):
        with suppress(FpcheckError):
            declared = {get_format(str(key)): it for key, it in declared.items()}.get(fmt)
    if isinstance(declared, Mapping):
        for key in declared.keys() - set(known):
            raise BadInput(f"the declaration has no field {key!r:.40}; it has {', '.join(known)}")
        declared = Arithmetic(**declared)
    arithmetic = Arithmetic() if declared is None else declared
    if not isinstance(arithmetic, Arithmetic):
        _refuse("arithmetic", declared, "a dict")
    for entry in ({}, *arithmetic.when):
        arithmetic._changed_by(entry).accumulator_for(fmt)
    return arithmetic
