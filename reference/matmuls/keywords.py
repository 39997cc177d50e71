"""From the keywords that a test passes to the declarations that its result may fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from fpcheck.reference.accumulation.declaration import (
    Arithmetic,
    holds,
    read_declaration,
    stated_fields,
)
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.unit_table import unit_fields
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.errors import BadInput
from fpcheck.reference.matmuls.allowed import usual_arithmetic

_TOLERANCES = {"atol", "rtol", "max_ulps"}


@dataclass(frozen=True)
class Declared:
    """What the user says about a kernel. `fields` are laid over `arithmetic`."""

    a_format: Format
    b_format: Format
    output: Format
    arithmetic: Any = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    has_bias: bool = False

    def __post_init__(self) -> None:
        for fmt in (self.a_format, self.b_format):
            fmt.require_signed("a matmul")
        if tolerances := sorted(self.fields.keys() & _TOLERANCES):
            raise BadInput(
                f"a matmul takes no {tolerances[0]}, since what is allowed follows from its "
                "arithmetic; declare that, as in accumulator='float16' or operands='tf32'"
            )

    @property
    def format(self) -> Format:
        """The narrowest format that holds the values of both operands."""
        first, second = self.a_format, self.b_format
        for wide, narrow in ((first, second), (second, first)):
            if holds(wide, narrow) and (wide.has_infinity or not narrow.has_infinity):
                return wide
        mantissa_bits = max(first.mantissa_bits, second.mantissa_bits)
        exponent_bits = max(first.exponent_bits, second.exponent_bits)
        joined = Format(exponent_bits, mantissa_bits)
        if holds(joined, first) and holds(joined, second):
            return joined
        return Format(exponent_bits + 1, mantissa_bits)

    @property
    def expression(self) -> str:
        return "a @ b + c" if self.has_bias else "a @ b"

    def candidates(self) -> list[Arithmetic]:
        """One declaration, or two for a card that has two instructions for this output."""
        if self.arithmetic is None:
            return [self._read({**self._usual_fields(), **self.fields})]
        # An accumulator is not laid over another: two that differ are refused.
        changes = {key: value for key, value in self.fields.items() if key != "accumulator"}
        stated = {**self._stated_fields(), **changes}
        accumulator = self._accumulator(stated)
        arithmetic = self._read(stated, accumulator)
        card_may_choose = stated.get("unit") is not None and accumulator is None
        if card_may_choose and arithmetic.accumulator != "float32":
            return [self._read(stated, accumulator=get_format("float32")), arithmetic]
        return [arithmetic]

    def stated_output(self) -> Format | None:
        """The format that `arithmetic` gives the results, if it names one."""
        output = stated_fields(self.arithmetic, self.format).get("output")
        return None if output is None else get_format(output)

    def _stated_fields(self) -> dict[str, Any]:
        """For two formats, a unit's name is replaced by the fields that it has for both."""
        stated = stated_fields(self.arithmetic, self.format)
        if stated.get("unit") is None or self.a_format == self.b_format:
            return stated
        of_unit = [
            unit_fields(stated["unit"], fmt, output=None, accumulator=self._accumulator(stated))
            for fmt in (self.a_format, self.b_format)
        ]
        if self.a_format.bits != self.b_format.bits or of_unit[0] != of_unit[1]:
            raise BadInput(
                f"fpcheck has no model of {stated['unit']} for {self.a_format} × {self.b_format}; "
                "cast both to the format that the kernel multiplies in"
            )
        return {**of_unit[0], **stated, "unit": None}

    def _accumulator(self, stated: Mapping[str, Any]) -> Format | None:
        name = self.fields.get("accumulator") or stated.get("accumulator")
        return None if name is None else get_format(name)

    def _usual_fields(self) -> dict[str, Any]:
        stated = usual_arithmetic(self.format, output=self.output).as_dict()
        if self.fields.get("operands") is not None:
            stated["operand_rounding"] = UNSPECIFIED
        if self.fields.get("partials") is not None and "split_size" not in self.fields:
            stated["split_k"] = UNSPECIFIED
        return stated

    def _read(self, stated: Mapping[str, Any], accumulator: Format | None = None) -> Arithmetic:
        if not self.has_bias and stated.get("bias") == UNSPECIFIED:
            stated = {**stated, "bias": "last"}  # with no c, its place leaves no room
        return read_declaration(stated, self.format, output=self.output, accumulator=accumulator)
