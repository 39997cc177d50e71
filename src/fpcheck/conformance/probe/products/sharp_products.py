"""A bare function's products on the operands of `audit matmul`, against a declaration.

A network's weights are finite and rounded like its inputs, so its trials leave some of these out.
"""

import time
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.probe.products.black_box import Multiply, shape_of
from fpcheck.conformance.running import PREFIX
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls.allowed import allowed_results
from fpcheck.reference.matmuls.operands import FILLINGS

_SHAPES = (
    Shape(8, 3, 8),
    Shape(17, 37, 9),
    Shape(64, 64, 64),
    Shape(8, 2051, 8),
    Shape(4, 8200, 4),
)


class Product(NamedTuple):
    a: Floats
    b: Floats
    got: Floats
    filling: str

    def fault(self, fmt: Format, arithmetic: Arithmetic) -> str | None:
        """The first result that the declaration does not allow, in words."""
        allowed = allowed_results(self.a, self.b, format=fmt, arithmetic=arithmetic)
        is_wrong = ~(allowed.allows(self.got) & arithmetic.output_for(fmt).contains(self.got))
        if not is_wrong.any():
            return None
        row, column = np.argwhere(is_wrong)[0].tolist()
        low, high = allowed.low[row, column], allowed.high[row, column]
        expected = f"{low} to {high}" if low < high else f"{low}"
        if allowed.is_nan[row, column]:
            expected = "nan"
        return (
            f"on the operands of kind {self.filling} in a product of "
            f"{shape_of(self.a, self.b)}, result[{row}, {column}] is "
            f"{self.got[row, column]}, expected {expected}; `fpcheck audit matmul` shrinks that"
        )


def check_products(
    multiply: Multiply, fmt: Format, arithmetic: Arithmetic, seed: int
) -> tuple[Result, Product | None]:
    """The result, and the first product that is wrong."""
    started = time.perf_counter()
    cases, inputs, wrong, fault = 0, 0, None, None
    for tried in _products(multiply, fmt, arithmetic, seed):
        cases, inputs = cases + 1, inputs + tried.got.size
        if fault := tried.fault(fmt, arithmetic):
            wrong = tried
            break
    result = Result(
        statement=PREFIX + "products",
        format=fmt.name,
        verdict="refuted" if fault else "sampled",
        cases=cases,
        seconds=time.perf_counter() - started,
        passed=fault is None,
        inputs=inputs,
        note=fault,
    )
    return result, wrong


def _products(
    multiply: Multiply, fmt: Format, arithmetic: Arithmetic, seed: int
) -> Iterator[Product]:
    rng = np.random.default_rng(seed)
    for shape, (name, filling) in product(_SHAPES, FILLINGS.items()):
        rules = arithmetic.for_sum("forward", shape.terms, shape.batch)
        a, b = filling(rng, shape, fmt, rules)
        yield Product(a=a, b=b, got=multiply(a, b), filling=name)
