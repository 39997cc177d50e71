"""What an engine may do on purpose without having declared it, and the declaration to write."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from fpcheck.reference import Arithmetic, BadInput, Format, get_format
from fpcheck.reference.accumulation.declaration import holds, read_declaration
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.units import UNITS, units_like
from fpcheck.reference.arithmetic.modes import RoundingMode

Fields = dict[str, Any]  # of a declaration

OPERAND_TYPES = ("tf32", "float16", "bfloat16", "float32", "float8_e4m3fn", "float8_e5m2")
OPERAND_MODES: tuple[RoundingMode, ...] = ("toward-zero", "nearest-even", "nearest-away")
_ANY_SCHEME = {"order": UNSPECIFIED, "fma": UNSPECIFIED, "bias": UNSPECIFIED}
# These say nothing of how the products are summed, and so stay when a unit takes that over.
_KEPT_AROUND_A_UNIT = ("output", "output_rounding", "activation_ulps", "excess_precision")


class Proposal(NamedTuple):
    """A whole declaration, and in words how it differs from the engine's own."""

    cause: str
    fields: Fields

    def arithmetic(self, fmt: Format) -> Arithmetic:
        return read_declaration(self.fields, fmt)

    def with_fields(self, **more: Any) -> "Proposal":
        return self._replace(fields=self.fields | more)

    def __str__(self) -> str:
        tf32 = get_format("tf32").name
        fields = {key: "tf32" if value == tf32 else value for key, value in self.fields.items()}
        return f"{self.cause}; if that is meant, declare {fields}"


def operand_cause(name: str, mode: str) -> str:
    verb = "cut" if mode == "toward-zero" else "rounded"
    return f"the operands of each product are {verb} to {name}"


def narrower_operands(fmt: Format) -> list[str]:
    """The types into which a kernel may bring its operands, and so lose something."""
    return [name for name in OPERAND_TYPES if not holds(get_format(name), fmt)]


def tensor_cores(declared: Arithmetic, fmt: Format) -> Iterator[Proposal]:
    """Each model with fused blocks that takes the format, but for the one that is declared."""
    kept = {key: value for key, value in declared.as_dict().items() if key in _KEPT_AROUND_A_UNIT}
    seen = [(units_like(declared, fmt), declared.accumulator_for(fmt).name)]
    for unit in UNITS:
        fields = {"unit": unit.cards[0], "accumulator": unit.accumulator, **kept}
        if "block_size" not in unit.fields or not suits(fields, fmt):
            continue
        cards = units_like(read_declaration(fields, fmt), fmt)
        if (cards, unit.accumulator) in seen:
            continue
        seen.append((cards, unit.accumulator))
        cause = f"the sums are those of a tensor core, as on {', '.join(cards)}"
        yield Proposal(cause, fields)
        if fmt.name == "float32":  # a kernel may round to tf32 before the unit would cut
            for mode in OPERAND_MODES[1:]:
                yield Proposal(cause, fields | {"operand_rounding": mode})


def suits(fields: Fields, fmt: Format) -> bool:
    """Whether the fields agree with each other and with the format."""
    with suppress(BadInput):
        read_declaration(fields, fmt)
        return True
    return False


def looser_declarations(declared: Arithmetic, fmt: Format) -> Iterator[Proposal]:
    """Declarations that leave the order open, the strictest first."""
    for proposal in _looser_declarations(declared, fmt):
        if suits(proposal.fields, fmt):
            yield proposal


def _looser_declarations(declared: Arithmetic, fmt: Format) -> Iterator[Proposal]:
    any_scheme = declared.as_dict() | _ANY_SCHEME
    wide = "float64" if fmt.name == "float64" else "float32"
    for name in dict.fromkeys(["float64", wide]):
        yield _with_accumulator(declared, fmt, get_format(name))

    in_wide_sums = any_scheme | {"accumulator": wide}
    for name in narrower_operands(fmt):
        for mode in OPERAND_MODES:
            cause = f"{operand_cause(name, mode)}, and summed in an unspecified order"
            yield Proposal(cause, in_wide_sums | {"operands": name, "operand_rounding": mode})

    for proposal in tensor_cores(declared, fmt):
        if proposal.fields["accumulator"] == "float32":
            cause = f"the sums err as a tensor core's may, such as {proposal.fields['unit']}'s"
            yield Proposal(cause, proposal.fields | {"order": UNSPECIFIED, "bias": UNSPECIFIED})

    for name in dict.fromkeys([declared.output_for(fmt).name, "float16", "bfloat16"]):
        if not holds(get_format(name), get_format(wide)):
            cause = f"the results fit a split sum whose partial sums are rounded to {name}"
            yield Proposal(cause, in_wide_sums | any_split(name))

    for accumulator in dict.fromkeys([declared.accumulator_for(fmt), fmt]):
        yield _with_accumulator(declared, fmt, accumulator)


def any_split(partials: str) -> Fields:
    return {"split_k": UNSPECIFIED, "partials": partials}


def _with_accumulator(declared: Arithmetic, fmt: Format, accumulator: Format) -> Proposal:
    name = accumulator.name
    if accumulator.mantissa_bits < declared.accumulator_for(fmt).mantissa_bits:
        cause = f"sums are less precise than declared, though no worse than sums in {name}"
    else:
        cause = f"the results fit {name} sums in an unspecified order, not the declaration"
    return Proposal(cause, declared.as_dict() | _ANY_SCHEME | {"accumulator": name})
