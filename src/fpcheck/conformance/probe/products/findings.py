"""What the experiments on raw products found, in words and as JSON."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from fpcheck.conformance.probe.products.models import Match, ModelSearch
from fpcheck.conformance.probe.products.operands import Narrowing
from fpcheck.conformance.probe.products.splits import Split
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arithmetic.formats import get_format

_TF32, _FLOAT32 = get_format("tf32"), get_format("float32")
_HOW_ROUNDED = {
    "nearest-even": "rounded to nearest-even",
    "nearest-away": "rounded to nearest with ties away from zero",
    "toward-zero": "cut toward zero",
    "up": "rounded up",
    "down": "rounded down",
    "to-odd": "rounded to odd",
    UNSPECIFIED: "not rounded in one way on both sides",
}


def usual_name(fmt: Format) -> str:
    return "tf32" if fmt == _TF32 else fmt.name


@dataclass(frozen=True)
class ProductFindings:
    """`arithmetic` is the declaration that the probe settled on.

    `step_modes` are the rounding modes of a fused step that fit. `is_function` makes the findings
    include what a network engine's declaration says plainly enough, such as its accumulator.
    """

    format: Format
    arithmetic: Arithmetic
    narrowing: Narrowing | None
    split: Split | None
    matches: list[Match]
    step_modes: list[str]
    is_function: bool

    @classmethod
    def of(cls, search: ModelSearch, arithmetic: Arithmetic, is_function: bool) -> Self:
        return cls(
            format=search.survey.format,
            arithmetic=arithmetic,
            narrowing=search.survey.narrowing,
            split=search.split,
            matches=search.matches,
            step_modes=search.modes_that_fit(arithmetic),
            is_function=is_function,
        )

    @property
    def output(self) -> Format:
        return self.arithmetic.output_for(self.format)

    @property
    def accumulator(self) -> Format:
        return self.arithmetic.accumulator_for(self.format)

    @property
    def narrow_partials(self) -> Format | None:
        return self.split.narrow_partials(self.arithmetic, self.format) if self.split else None

    def cards(self, *, unchecked_only: bool = False) -> list[str]:
        units = [match.unit for match in self.matches]
        if unchecked_only:
            units = [unit for unit in units if not unit.is_checked]
        return list(dict.fromkeys(card for unit in units for card in unit.cards))

    def sentences(self) -> list[str]:
        """Nothing for a network engine that only adds whole products in IEEE operations."""
        seen = [*self._on_operands(), *self._on_steps(), *self._on_split(), *self._on_units()]
        has_plain_output = self.output == self.format and (
            self.arithmetic.output_rounding == "nearest-even"
        )
        if not seen and has_plain_output and not self.is_function:
            return []
        losses = [f"LOSES ACCURACY: {loss}." for loss in self.losses()]
        return [*seen, self._on_output(), *losses]

    def as_json(self) -> dict[str, Any]:
        arithmetic, narrowing = self.arithmetic, self.narrowing
        is_fused = arithmetic.block_size is not None
        operands_from = None
        if narrowing and not narrowing.is_everywhere:
            operands_from = narrowing.least._asdict()
        return {
            "operands": usual_name(narrowing.format if narrowing else self.format),
            "operand_rounding": narrowing.rounding if narrowing else None,
            "operands_from": operands_from,
            **self._split_as_json(),
            "block_size": arithmetic.block_size,
            "alignment_bits": arithmetic.alignment_bits,
            "block_rounding": arithmetic.block_rounding if is_fused else None,
            "block_bits": arithmetic.block_bits_for(self.format) if is_fused else None,
            "late_join_bits": arithmetic.late_join_bits,
            "output": usual_name(self.output),
            "output_rounding": arithmetic.output_rounding,
            "units": self.cards(),
            "unchecked_units": self.cards(unchecked_only=True),
            "accuracy_losses": list(self.losses()),
        }

    def _split_as_json(self) -> dict[str, Any]:
        split = self.split
        if split is None:
            size = self.arithmetic.split_size  # that of a named unit
            return {"split_k": 1, "split_size": size, "split_from": None, "partials": None}
        return {
            "split_k": split.parts or (1 if split.size else UNSPECIFIED),
            "split_size": split.size,
            "split_from": split.first,
            "partials": usual_name(self.narrow_partials or self.accumulator),
        }

    def _on_operands(self) -> Iterator[str]:
        narrowing = self.narrowing
        if narrowing is None:
            return
        how = f"Operands: {usual_name(narrowing.format)}, {_HOW_ROUNDED[narrowing.rounding]}"
        if narrowing.is_everywhere:
            yield f"{how}."
        elif narrowing.is_by_size:
            yield f"{how}, only from the shape {narrowing.least} on (M×K×N)."
        else:
            yield f"{how}, only at some shapes, such as {narrowing.seen_at} (M×K×N)."

    def _on_steps(self) -> Iterator[str]:
        arithmetic = self.arithmetic
        size, alignment = arithmetic.block_size, arithmetic.alignment_bits
        if size is None:
            return
        products = "1 exact product" if size == 1 else f"{size} exact products"
        yield f"Fused blocks: one step adds {products} to a running sum in {self.accumulator}."
        if alignment is None:
            yield "Alignment: no term of a step was seen to be cut."
        else:
            yield f"Alignment: each term is cut {alignment} bits below the greatest exponent."
        if arithmetic.late_join_bits:
            yield (
                "The running sum joins late, with the products' total cut toward -∞ "
                f"{arithmetic.late_join_bits} bits below the greatest exponent."
            )
        how, bits = _HOW_ROUNDED[arithmetic.block_rounding], arithmetic.block_bits_for(self.format)
        yield f"A step's total is {how}, and keeps {bits} fraction bits."
        if others := [mode for mode in self.step_modes if mode != arithmetic.block_rounding]:
            yield f"The results do not tell that rounding apart from {', '.join(others)}."

    def _on_split(self) -> Iterator[str]:
        split = self.split
        if split is None:
            return
        sums = "each sum" if split.first == 1 else f"a sum of {split.first:,} terms or more"
        if split.size:
            runs = f"runs of {split.size:,} terms"
        elif split.parts:
            runs = f"{split.parts} runs"
        else:
            runs = f"runs whose length varies; it is {split.run:,} for {split.seen_at:,} terms"
        partials = usual_name(self.narrow_partials or self.accumulator)
        if split.is_added_narrowly and split.partials:
            partials = f"{usual_name(split.partials)}, and so is their total"
        if self.narrow_partials and split.partials_from > 1:
            partials += f" from {split.partials_from:,} terms on"
        yield f"Split-K: {sums} is cut into {runs}. The partial sums are in {partials}."

    def _on_units(self) -> Iterator[str]:
        models = []
        for match in self.matches:
            cards = ", ".join(match.unit.cards)
            if len(self.matches) > 1:
                cards += f" with {match.unit.accumulator} sums"
            is_checked = match.unit.is_checked
            models.append(cards if is_checked else f"{cards} (not checked against hardware)")
        if len(models) == 1:
            yield f"Named model: {models[0]}."
        elif models:
            yield f"Named models, which the results do not tell apart: {'; '.join(models)}."
        elif self.arithmetic.block_size is not None:
            yield "No named unit has this model."

    def _on_output(self) -> str:
        if holds(self.output, self.accumulator):
            return f"Output: {usual_name(self.output)}, from sums in {self.accumulator}."
        how = _HOW_ROUNDED[self.arithmetic.output_rounding]
        return f"Output: {usual_name(self.output)}, {how} from sums in {self.accumulator}."

    def losses(self) -> Iterator[str]:
        """Where it keeps less than a matmul that sums whole operands in float32 or wider."""
        fmt, arithmetic = self.format, self.arithmetic
        if self.narrowing:
            yield _narrower("operands", self.narrowing.format, fmt)
        usual = fmt if holds(fmt, _FLOAT32) else _FLOAT32
        if not holds(self.accumulator, usual):
            yield _narrower("running sums", self.accumulator, usual)
        if self.narrow_partials:
            yield _narrower("partial sums", self.narrow_partials, self.accumulator)
        kept = min(arithmetic.alignment_bits or usual.mantissa_bits, arithmetic.block_bits or 52)
        if kept < usual.mantissa_bits:
            yield f"a step keeps {kept} fraction bits, where {usual} has {usual.mantissa_bits}"
        if arithmetic.rounds_products:
            yield f"products are rounded to {fmt} before they are added"
        if self.output.mantissa_bits < fmt.mantissa_bits:
            yield _narrower("results", self.output, fmt)
        if arithmetic.output_rounding != "nearest-even":
            yield f"results are {_HOW_ROUNDED[arithmetic.output_rounding]}, not to nearest-even"
        if arithmetic.flushes_subnormals == "sometimes":
            yield "subnormal numbers may be flushed to zero"
        elif arithmetic.flushes_subnormals:
            yield "subnormal numbers are flushed to zero"
        if arithmetic.saturates:
            yield "a result that overflows becomes the largest finite value"
        if arithmetic.nan_from_infinity:
            yield "a sum with an infinite operand may be NaN"


def _narrower(what: str, narrow: Format, wide: Format) -> str:
    if narrow.mantissa_bits >= wide.mantissa_bits:
        return f"{what} are in {usual_name(narrow)}, which has less range than {wide}"
    return (
        f"{what} are in {usual_name(narrow)}, with {narrow.mantissa_bits} fraction bits "
        f"where {wide} has {wide.mantissa_bits}"
    )
