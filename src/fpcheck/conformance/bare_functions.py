"""A bare function `f(a, b)` as an engine: it gives each product, and fpcheck does all the rest."""

from collections.abc import Callable

import numpy as np

from fpcheck.reference import Arithmetic, DeclaredEngine, Format, Layer, get_format
from fpcheck.reference.accumulation.declaration import Direction
from fpcheck.reference.arrays import Floats

DIVISION_OF_WORK = (
    "The function gave each product of both passes. "
    "fpcheck added the bias and the correctly rounded activation."
)
DEFAULT_FORMATS = ("float16", "bfloat16", "float32")

_SAMPLE_SIZE = 32  # which kernels for tensor cores take too
_SAMPLE_EXPONENTS = 6


class FunctionEngine(DeclaredEngine):
    """Walks a network as `DeclaredEngine` does, with `multiply(a, b)` in place of its own sums.

    Of the arithmetic it uses the output format, and flushing and saturation for its own steps.
    """

    def __init__(
        self, arithmetic: Arithmetic, multiply: Callable[[Floats, Floats], Floats]
    ) -> None:
        super().__init__(arithmetic)
        self._multiply = multiply

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        product = self._multiply(values, layer.dense().T)
        if direction == "backward":
            return product
        steps, output = self._steps(fmt), self.arithmetic.output_for(fmt)
        with_bias = steps.add(output, product, steps.load(steps.bias_format, layer.bias))
        # The addition would round a result that the function has failed to round, and so hide that.
        return np.where(output.contains(product), with_bias, product)

    def _in_format(self, fmt: Format, sums: Floats) -> Floats:
        """Even without a wider output, since the function may have failed to round."""
        return self._steps(fmt).store(fmt, sums)


def sample_operands(fmt: Format) -> tuple[Floats, Floats]:
    """Numbers of many sizes, whose exact sums need more bits than float32 has."""
    rng, shape = np.random.default_rng(0), (2, _SAMPLE_SIZE, _SAMPLE_SIZE)
    exponents = rng.integers(-_SAMPLE_EXPONENTS, _SAMPLE_EXPONENTS // 2, shape)
    numbers = np.ldexp(rng.normal(0, 1, shape), exponents)
    a, b = fmt.round(numbers.clip(-fmt.largest, fmt.largest))
    return a, b


def returned_format(fmt: Format, dtype: str, sample_product: Floats) -> Format:
    """The format of a function's results, which is that of their dtype.

    A float64 array often only carries narrower values, so there the values decide.
    """
    if dtype == "float64" and fmt.name != "float64":
        for narrower in (fmt, get_format("float32")):
            if narrower.contains(sample_product).all():
                return narrower
    return get_format(dtype)
