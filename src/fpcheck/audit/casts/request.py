"""The cast that a kernel is declared to be, and the declarations that are refused."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fpcheck.reference import BadInput, Format
from fpcheck.reference.arithmetic.blocks import (
    BLOCK_SIZE,
    SCALE_RULES,
    BlockFormat,
    ScaleRule,
    get_any_format,
)
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import RoundingMode, rounding_mode
from fpcheck.reference.arrays import AnyArray, Floats, Mask, as_floats, same_bits

Bits = AnyArray  # unsigned integers, as wide as the dtype of the kernel's inputs


@dataclass(frozen=True, kw_only=True)
class Cast:
    """`blocks` is the MX format of the results, if any. `output` is then that of its elements."""

    format: Format
    output: Format
    blocks: BlockFormat | None
    rounding: RoundingMode
    scale_rule: ScaleRule
    saturates: bool

    @property
    def output_name(self) -> str:
        return (self.blocks or self.output).name

    @property
    def block_size(self) -> int:
        """How many results depend on each other."""
        return BLOCK_SIZE if self.blocks else 1

    @property
    def format_of_results(self) -> Format:
        """One that holds every right result. Ulps and severities are measured in it."""
        return get_format(f"e11m{self.output.mantissa_bits}") if self.blocks else self.output

    def apply(self, x: Floats) -> Floats:
        """The right results."""
        if self.blocks:
            return self.blocks.round(x, self.rounding, scale_rule=self.scale_rule)
        return self.round_element(x, self.rounding)

    def round_element(self, x: Floats, mode: RoundingMode) -> Floats:
        if self.saturates:
            x = np.clip(x, -self.output.largest, self.output.largest)
        return self.output.round(x, mode)

    def allowing_overflow(self, results: Floats, got: Floats) -> Floats:
        """A block can stand for more than the inputs' format holds, such as 65536 in float16.

        A kernel that answers in that format then overflows, and that is taken for its result.
        """
        if self.blocks is None:
            return results
        overflows = same_bits(got, np.copysign(self.format.overflow, results))
        return np.where(overflows & (np.abs(results) > self.format.largest), got, results)

    def leaves_open(self, x: Floats) -> Mask:
        """The inputs for which no result is required, since libraries differ on them."""
        if self.blocks:
            has_infinity = np.isinf(x).reshape(-1, BLOCK_SIZE).any(axis=1)
            return np.repeat(has_infinity, BLOCK_SIZE)
        if not self.output.is_signed:
            return x <= 0
        if not self.output.has_nan:
            return np.isnan(x)
        return np.zeros(x.shape, np.bool_)

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of the kernel's inputs."""
        return np.dtype(np.float64) if self.format.dtype is None else self.format.dtype

    @property
    def bits_dtype(self) -> np.dtype[Any]:
        return np.dtype(f"u{self.dtype.itemsize}")

    def encode(self, x: Floats) -> Bits:
        return x.astype(self.dtype).view(self.bits_dtype)

    def decode(self, bits: Bits) -> Floats:
        return as_floats(bits.view(self.dtype))

    @property
    def conditions(self) -> dict[str, Any]:
        """What two audits must share for one to be the other's baseline."""
        return {
            "operation": "cast",
            "format": self.format.name,
            "output": self.output_name,
            "rounding": self.rounding,
            "scale_rule": self.scale_rule if self.blocks else None,
            "saturate": self.saturates,
        }


def checked_cast(
    format: str | Format,
    output: str | Format | BlockFormat | None,
    *,
    rounding: str,
    scale_rule: str | None,
    saturate: bool,
) -> Cast:
    fmt = get_format(format)
    target = get_any_format(fmt if output is None else output)
    if isinstance(target, BlockFormat):
        return Cast(
            format=fmt.require_signed("the elements of a block"),
            output=target.element_format,
            blocks=target,
            rounding=rounding_mode(rounding),
            scale_rule=_checked_scale_rule("floor" if scale_rule is None else scale_rule),
            saturates=True,
        )
    if scale_rule is not None:
        raise BadInput(f"--scale-rule needs a block format such as mxfp4 as --output, not {target}")
    return Cast(
        format=fmt,
        output=replace(target, saturates=False),  # so that e4m3fn_sat is e4m3fn with --saturate
        blocks=None,
        rounding=rounding_mode(rounding),
        scale_rule="floor",
        saturates=bool(saturate) or target.saturates,
    )


def _checked_scale_rule(name: str) -> ScaleRule:
    if name not in SCALE_RULES:
        raise BadInput(
            f"unknown scale rule {str(name)[:40]!r}: use one of {', '.join(SCALE_RULES)}"
        )
    return name
