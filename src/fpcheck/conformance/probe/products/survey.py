"""What can be measured of a matmul before anything is known of its order of summation."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from fpcheck.conformance.probe.products.black_box import TILE, BlackBox, Multiply, Window
from fpcheck.conformance.probe.products.blocks import Block, find_block
from fpcheck.conformance.probe.products.operands import Narrowing, find_narrowing
from fpcheck.conformance.probe.products.outputs import find_output, find_output_rounding
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.matmuls.room import common_part

_LARGEST_TILE = 256


class Survey(NamedTuple):
    """`output_rounding` is the mode seen in the results. A fused step may be what rounds so."""

    box: BlackBox
    window: Window
    output: Format
    output_rounding: RoundingMode | None
    narrowing: Narrowing | None
    block: Block | None

    @property
    def format(self) -> Format:
        return self.box.format

    def around(self, accumulator: Format, **fields: Any) -> Arithmetic:
        """Sums in that accumulator and with those fields, between the operands and the output.

        Experiments use only operands that are kept whole, so their rounding is left to `declared`.
        """
        fmt, output = self.format, self.output
        if self.narrowing:
            fields["operands"] = self.narrowing.format.name
        if output != fmt:
            fields["output"] = output.name
        if self.output_rounding and not holds(output, accumulator):
            fields["output_rounding"] = self.output_rounding
        if accumulator != fmt or output != fmt:
            fields["accumulator"] = accumulator.name
        return Arithmetic(**fields)

    def declared(self, arithmetic: Arithmetic) -> Iterator[Arithmetic]:
        """With how and where its operands are narrowed, from the most exact way to say so."""
        narrowing = self.narrowing
        if narrowing is None:
            yield arithmetic
            return
        if narrowing.is_everywhere:
            yield replace(arithmetic, operand_rounding=narrowing.rounding)
        elif narrowing.is_by_size and holds(arithmetic.accumulator_for(self.format), self.format):
            yield replace(arithmetic, operands=None, when=[*arithmetic.when, _entry_of(narrowing)])
        if not narrowing.is_everywhere:
            yield replace(arithmetic, operand_rounding="unspecified")


def _entry_of(narrowing: Narrowing) -> dict[str, Any]:
    """An entry of `when`. It cannot select by units, so then it leaves the rounding open."""
    least = narrowing.least
    sizes = {"terms": least.terms, "batch": least.batch}
    entry: dict[str, Any] = {key: (size, None) for key, size in sizes.items() if size > 1}
    entry["operands"] = narrowing.format.name
    rounding = narrowing.rounding if least.units == 1 else UNSPECIFIED
    if rounding != "nearest-even":
        entry["operand_rounding"] = rounding
    return entry


def survey_products(multiply: Multiply, fmt: Format, output: Format | None = None) -> Survey:
    output = find_output(multiply, fmt, output)
    narrowing = find_narrowing(multiply, fmt, output)
    box = BlackBox(multiply=multiply, format=fmt, operands=fmt)
    if narrowing:
        # The kernel that narrows its operands is the one whose sums are of interest.
        tile = max(narrowing.least.batch, narrowing.least.units, TILE)
        tile = tile if tile <= _LARGEST_TILE else TILE
        box = replace(box, operands=common_part(narrowing.format, fmt), tile=tile)
    window = box.window()
    return Survey(
        box=box,
        window=window,
        output=output,
        output_rounding=find_output_rounding(box, output, window),
        narrowing=narrowing,
        block=find_block(box, window),
    )
