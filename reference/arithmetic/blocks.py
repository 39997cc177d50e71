"""The MX block formats: 32 narrow elements that share one scale, a power of two."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn, get_args, overload

import numpy as np
from numpy.typing import ArrayLike

from fpcheck.reference.arithmetic import names
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arithmetic.modes import RoundingMode
from fpcheck.reference.arrays import Floats, Mask, as_floats
from fpcheck.reference.errors import BadInput

ScaleRule = Literal["floor", "ceil", "rceil", "even"]
SCALE_RULES: tuple[ScaleRule, ...] = get_args(ScaleRule)
BlockName = Literal["mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4"]
BLOCK_SIZE = 32


class _NotScalar(BadInput, AttributeError):
    """A block format was asked for what only a format of single numbers has."""


class Blocks(NamedTuple):
    """An array in a block format. Its last axis has one scale for each block of elements."""

    scales: Floats
    elements: Floats

    def values(self) -> Floats:
        """The numbers that the blocks stand for: each element times its block's scale."""
        return self.elements * _for_each_element(self.scales, self.elements.shape[-1])


def _for_each_element(scales: Floats, length: int) -> Floats:
    return np.repeat(scales, BLOCK_SIZE, axis=-1)[..., :length]


@dataclass(frozen=True, repr=False)
class BlockFormat:
    """An MX format. Get one from `get_format`.

    The last axis of an array is cut into blocks of 32, of which the last may be shorter.
    """

    name: str

    def __post_init__(self) -> None:
        if self.name not in names.BLOCK_ELEMENTS:
            known = ", ".join(names.BLOCK_ELEMENTS)
            raise BadInput(f"unknown block format {str(self.name)[:40]!r}: use one of {known}")

    def __repr__(self) -> str:
        return f"get_format({self.name!r})"

    def __str__(self) -> str:
        return self.name

    def __getattr__(self, attribute: str) -> NoReturn:
        """Code that takes this for a `Format` gets one line on why it is none."""
        if attribute in dir(Format) or attribute in Format.__annotations__:
            raise _NotScalar(names.why_not_scalar(self.name))
        raise AttributeError(f"a block format has no attribute {attribute!r}")

    @property
    def block_size(self) -> int:
        return BLOCK_SIZE

    @property
    def element_format(self) -> Format:
        """The format of the elements, which saturate although float8_e5m2 has an ∞."""
        return get_format(names.BLOCK_ELEMENTS[self.name])

    @property
    def scale_format(self) -> Format:
        return get_format("float8_e8m0fnu")

    def round(
        self,
        values: ArrayLike,
        mode: RoundingMode = "nearest-even",
        *,
        scale_rule: ScaleRule = "floor",
    ) -> Floats:
        """The numbers that `values` become in this format. `mode` rounds the elements."""
        return self.quantize(values, mode, scale_rule=scale_rule).values()

    def quantize(
        self,
        values: ArrayLike,
        mode: RoundingMode = "nearest-even",
        *,
        scale_rule: ScaleRule = "floor",
    ) -> Blocks:
        """The scales and the elements that `values` become.

        A block with a NaN has the scale NaN, and zeros for elements.
        """
        x = as_floats(values)
        if x.ndim == 0:
            raise BadInput(f"{self} rounds blocks along an array's last axis, not a single number")
        block_starts = np.arange(0, x.shape[-1], BLOCK_SIZE)
        scales = self._scales(np.maximum.reduceat(np.abs(x), block_starts, axis=-1), scale_rule)
        with np.errstate(all="ignore"):
            scaled = x / _for_each_element(scales, x.shape[-1])
        # A quotient that underflows float64 must still round as a number that is not 0.
        scaled = np.where(scaled == 0, x, scaled)
        largest = self.element_format.largest
        scaled = np.nan_to_num(np.clip(scaled, -largest, largest), nan=0.0)
        return Blocks(scales=scales, elements=self.element_format.round(scaled, mode))

    def _scales(self, maxima: Floats, scale_rule: ScaleRule) -> Floats:
        """The scale of each block, from its greatest magnitude."""
        # Beyond these limits, which take in 0 and ∞, the scale is clamped in any case.
        half_significands, exponents = np.frexp(np.clip(maxima, 2.0**-200, 2.0**200))
        exponents = exponents - 1 - self.element_format.emax
        exponents += self._needs_next_scale(2 * half_significands, scale_rule)
        exponents = np.clip(exponents, self.scale_format.emin, self.scale_format.emax)
        return np.where(np.isnan(maxima), np.nan, np.ldexp(1.0, exponents))

    def _needs_next_scale(self, significands: Floats, scale_rule: ScaleRule) -> Mask:
        """Whether the rule doubles the scale, given the greatest magnitude's significand."""
        elements = self.element_format
        if scale_rule == "floor":
            return np.zeros(significands.shape, dtype=np.bool_)
        if scale_rule == "ceil":
            return significands > 1
        if scale_rule == "rceil":
            return significands > elements.largest / 2.0**elements.emax
        if scale_rule == "even":
            return np.asarray(elements.round(significands) == 2)
        known = ", ".join(SCALE_RULES)
        raise BadInput(f"unknown scale rule {str(scale_rule)[:40]!r}: use one of {known}")


# A name that is not known until the program runs is taken for that of a scalar format.
@overload
def get_any_format(name: BlockName | BlockFormat) -> BlockFormat: ...  # type: ignore[overload-overlap]
@overload
def get_any_format(name: object) -> Format: ...
def get_any_format(name: object) -> Format | BlockFormat:
    """Look up `float16`, `bf16`, `float4_e2m1fn`, `e6m9`, `mxfp4` and the like. `_sat` saturates.

    A dtype or scalar type of NumPy, ml_dtypes, torch or jax will do for a name.
    """
    if isinstance(name, BlockFormat):
        return name
    if isinstance(name, str) and name.strip().lower() in names.BLOCK_ELEMENTS:
        return BlockFormat(name.strip().lower())
    return get_format(name)
