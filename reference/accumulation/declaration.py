"""A declaration of how an engine computes. docs/declarations.md explains each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

from fpcheck.reference.accumulation.field_checks import BIAS_PLACES as BIAS_PLACES
from fpcheck.reference.accumulation.field_checks import (
    checked_field,
    is_size_range,
    refuse,
    refuse_clashes,
)
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.unit_table import UNIT_NAMES, unit_fields, unit_name
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.errors import BadInput, FpcheckError

Direction = Literal["forward", "backward"]
DIRECTIONS: tuple[Direction, ...] = ("forward", "backward")

# An entry of `when` picks sums by these keys, and changes those fields for them.
_SELECTORS = ("direction", "terms", "batch")
_SUM_FIELDS = (
    *("accumulator", "fma", "rounds_products", "order", "bias", "operands", "operand_rounding"),
    *("split_k", "split_size", "partials"),
    *("block_size", "alignment_bits", "block_rounding", "block_bits", "late_join_bits"),
)


def holds(wide: Format, narrow: Format) -> bool:
    """Whether every finite value of `narrow` is a value of `wide`."""
    has_the_range = wide.largest >= narrow.largest and wide.emin <= narrow.emin
    return has_the_range and wide.mantissa_bits >= narrow.mantissa_bits


def _covers_size(entry: Mapping[str, Any], key: str, size: int) -> bool:
    """Whether an entry of `when` applies to that many "terms", or to a "batch" of that size."""
    least, most = entry.get(key, (0, None))
    return bool(least <= size and (most is None or size <= most))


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
    operands: str | None = None
    operand_rounding: RoundingMode | Literal["unspecified"] = "nearest-even"
    output: str | None = None
    output_rounding: RoundingMode = "nearest-even"
    split_k: int | str = 1
    split_size: int | None = None
    partials: str | None = None
    block_size: int | None = None
    alignment_bits: int | None = None
    block_rounding: RoundingMode = "nearest-even"
    block_bits: int | None = None
    late_join_bits: int | None = None

    def __post_init__(self) -> None:
        changed = {}
        for key, default in _DEFAULTS.items():
            if getattr(self, key) is not default:
                value = checked_field(key, getattr(self, key))
                object.__setattr__(self, key, value)
                if value != default:
                    changed[key] = value
        refuse_clashes(changed)
        if not isinstance(self.when, list | tuple):
            refuse("when", self.when, "a list")
        object.__setattr__(self, "when", tuple(map(self._checked_entry, self.when)))

    def _checked_entry(self, entry: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(entry, Mapping) or entry.keys() - {*_SELECTORS, *_SUM_FIELDS}:
            refuse("entry of when", entry, f"the keys {', '.join(_SELECTORS + _SUM_FIELDS)}")
        if entry.get("direction", "forward") not in DIRECTIONS:
            refuse("direction", entry["direction"], "forward or backward")
        ranges = {key: entry[key] for key in ("terms", "batch") if key in entry}
        for key, ends in ranges.items():
            if not is_size_range(ends):
                refuse(key, ends, "(least, most), where most may be None")
        self._changed_by(entry)  # which checks the fields that the entry changes
        return {**entry, **{key: tuple(ends) for key, ends in ranges.items()}}

    def _changed_by(self, entry: Mapping[str, Any]) -> "Arithmetic":
        if not entry and not self.when:
            return self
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

    def operands_for(self, fmt: Format) -> Format:
        """The format of the factors that are multiplied, for inputs of `fmt`."""
        return fmt if self.operands is None else get_format(self.operands)

    def output_for(self, fmt: Format) -> Format:
        """The format of the results, for inputs of `fmt`."""
        return fmt if self.output is None else get_format(self.output)

    def accumulator_for(self, fmt: Format) -> Format:
        """The format of the running sums. It must hold every value that is multiplied.

        If none is declared, it is the format of the inputs, or of the output where that is wider.
        """
        if self.accumulator is None:
            output = self.output_for(fmt)
            return output if holds(output, fmt) else fmt
        wide, operands = get_format(self.accumulator), self.operands_for(fmt)
        if not (holds(wide, fmt) or holds(wide, operands)):
            raise BadInput(
                f"the declared accumulator {wide} does not hold every value of {operands}"
            )
        return wide

    def block_bits_for(self, fmt: Format) -> int:
        """The fraction bits that the result of a fused step keeps."""
        accumulator = self.accumulator_for(fmt)
        if self.block_bits is not None and self.block_bits > accumulator.mantissa_bits:
            raise BadInput(
                f"the declared block_bits is {self.block_bits}, but the accumulator "
                f"{accumulator} has only {accumulator.mantissa_bits} fraction bits"
            )
        return self.block_bits or accumulator.mantissa_bits

    @property
    def is_split(self) -> bool:
        """Whether a sum is cut into runs, each with a partial sum of its own."""
        return self.split_k != 1 or self.split_size is not None

    def run_length(self, terms: int) -> int:
        """The terms in each run of a sum that `fixes_sums`. The last run may be shorter."""
        return self.split_size or max(-(-terms // int(self.split_k)), 1)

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
        return not self.unspecified_fields

    @property
    def unspecified_fields(self) -> list[str]:
        """The fields that are left open. `fma` is not among them where products are exact."""
        keys = ["order", "bias", "operand_rounding", "split_k"]
        if self.block_size is None:
            keys.append("fma")
        return [key for key in keys if getattr(self, key) == UNSPECIFIED]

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


_DEFAULTS = {declared.name: declared.default for declared in fields(Arithmetic)}
_KEYS = (*_DEFAULTS, "unit")


def read_declaration(
    declared: object,
    fmt: Format,
    *,
    output: Format | None = None,
    accumulator: Format | None = None,
) -> Arithmetic:
    """From None, a unit's name, an `Arithmetic`, a dict of fields, or a dict of those by format.

    `output` and `accumulator` fill in those fields, and must agree with them where they are set.
    """
    stated = stated_fields(declared, fmt)
    for key, given in (("output", output), ("accumulator", accumulator)):
        if given is not None:
            if _stated_format(stated, key) not in (None, given):
                raise BadInput(f"the {key} is given as {given}, but declared as {stated[key]}")
            stated[key] = given.name
    if output == fmt:
        del stated["output"]  # which is the default
    if stated.get("unit") is not None:
        stated = _on_top_of_unit(stated, fmt)
    stated.pop("unit", None)
    arithmetic = Arithmetic(**stated)
    for entry in ({}, *arithmetic.when):
        _check_formats(arithmetic._changed_by(entry), fmt)
    return arithmetic


def _check_formats(rules: Arithmetic, fmt: Format) -> None:
    """Refuse what cannot be done to inputs of this format, such as too narrow an accumulator."""
    for name in (rules.accumulator, rules.operands, rules.output, rules.partials):
        if name is not None:
            get_format(name).require_signed("sums of products")
    rules.block_bits_for(fmt)
    if rules.rounds_products and not holds(rules.accumulator_for(fmt), fmt):
        raise BadInput(
            f"the declared accumulator {rules.accumulator} does not hold products rounded to {fmt}"
        )


def part_for_format(declared: object, fmt: Format) -> object:
    """Of a dict by format name, the value for `fmt` or None. Any other declaration as it is."""
    if not isinstance(declared, Mapping) or not declared or declared.keys() & set(_KEYS):
        return declared
    try:
        by_format = {get_format(str(name)): part for name, part in declared.items()}
    except FpcheckError:
        return declared
    return by_format.get(fmt)


def stated_fields(declared: object, fmt: Format) -> dict[str, Any]:
    """The fields that a declaration of any kind states for `fmt`. A unit stays a name."""
    declared = part_for_format(declared, fmt)
    if declared is None:
        return {}
    if isinstance(declared, Arithmetic):
        return declared.as_dict()
    if isinstance(declared, str) and unit_name(declared) is not None:
        return {"unit": declared}
    if not isinstance(declared, Mapping):
        refuse("arithmetic", declared, f"a dict, or one of the names {', '.join(UNIT_NAMES)}")
    for key in declared:
        if key not in _KEYS:
            raise BadInput(f"the declaration has no field {key!r:.40}; it has {', '.join(_KEYS)}")
    return dict(declared)


def _stated_format(stated: Mapping[str, Any], key: str) -> Format | None:
    return None if stated.get(key) is None else get_format(stated[key])


def _on_top_of_unit(stated: Mapping[str, Any], fmt: Format) -> dict[str, Any]:
    """The unit's fields for the stated formats, with the stated fields laid over them."""
    of_unit = unit_fields(
        stated["unit"],
        _stated_format(stated, "operands") or fmt,
        output=_stated_format(stated, "output") or fmt,
        accumulator=_stated_format(stated, "accumulator"),
    )
    return {**of_unit, **stated, "accumulator": of_unit["accumulator"]}
