"""What no network gives a bare function: ∞ and NaN in b, other layouts, and reused arrays."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import NoAnswer
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.running import PREFIX
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.matmuls import operands
from fpcheck.reference.matmuls.allowed import allowed_results
from fpcheck.targets.matmuls import OperandLayout
from fpcheck.targets.memory_layouts import Layout

NAME = "operands"
_SHAPES = (Shape(8, 9, 8), Shape(17, 33, 24), Shape(64, 64, 64))
_GAP = 16  # elements between rows, which keeps the rows as aligned as they were


class _Form(NamedTuple):
    """`words` completes "Results are wrong when ...".

    If there are `earlier` operands, a call on those comes first, and its arrays are used again.
    """

    words: str
    a: Floats
    b: Floats
    a_layout: OperandLayout = None
    b_layout: OperandLayout = None
    earlier: tuple[Floats, Floats] | None = None

    def product(self, engine: Engine, fmt: Format) -> Floats | NoAnswer:
        if self.earlier is not None:
            return engine.product_after(self.earlier, self.a, self.b, fmt)
        return engine.product(self.a, self.b, fmt, a_layout=self.a_layout, b_layout=self.b_layout)


class FormsOutcome(NamedTuple):
    """`not_run` lists the layouts that the function refused, as it is free to."""

    result: Result
    not_run: str | None


def check_forms(engine: Engine, arithmetic: Arithmetic, fmt: Format, seed: int) -> FormsOutcome:
    started, rng = time.perf_counter(), np.random.default_rng(seed)
    cases, compared, refused = 0, 0, {}
    cause = witness = None
    for form in _forms(engine, arithmetic, fmt, rng):
        got = form.product(engine, fmt)
        if isinstance(got, NoAnswer) and got.kind == "raised" and (form.a_layout or form.b_layout):
            refused[form.words] = got.message
            continue
        cases += 1
        if isinstance(got, NoAnswer):
            cause = f"the engine {got.message} when {form.words}"
            break
        allowed = allowed_results(form.a, form.b, format=fmt, arithmetic=arithmetic)
        is_wrong = ~(allowed.allows(got) & arithmetic.output_for(fmt).contains(got))
        if is_wrong.any():
            cause = f"results are wrong when {form.words}"
            low, high, wrong = (float(array[is_wrong][0]) for array in (*allowed, got))
            witness = {"got": wrong.hex(), "low": low.hex(), "high": high.hex()}
            break
        compared += int(np.count_nonzero(~allowed.is_open))

    result = Result(
        statement=PREFIX + NAME,
        format=fmt.name,
        verdict="sampled",
        cases=cases,
        seconds=time.perf_counter() - started,
        passed=True,
        inputs=compared,
    )
    if cause is not None:
        result = replace(result, verdict="refuted", passed=False, note=cause, witness=witness)
    elif compared == 0:
        result = replace(result, verdict="unknown", passed=False, note="nothing was compared")
    reasons = [f"when {words}, the function {message}" for words, message in refused.items()]
    return FormsOutcome(result=result, not_run="; ".join(reasons) or None)


def _forms(
    engine: Engine, arithmetic: Arithmetic, fmt: Format, rng: np.random.Generator
) -> Iterator[_Form]:
    """Each shape's plain form comes first, so that no other is blamed for a fault of every form."""
    for shape in _SHAPES:
        rules = arithmetic.for_sum("forward", shape.terms, shape.batch)
        a, b = operands.exact_sums(rng, shape, fmt, rules)
        yield _Form("the sums are exact in any order", a, b)
        earlier = operands.exact_sums(rng, shape, fmt, rules)
        yield _Form("the arrays of a call are filled anew for the next", a, b, earlier=earlier)
        if engine.facts["framework"] != "jax":  # whose arrays have no layouts
            yield _Form("a is transposed in memory", a, b, a_layout="transposed")
            yield _Form("b is transposed in memory", a, b, b_layout="transposed")
            yield _Form("the rows of a have gaps between them", a, b, a_layout=_with_gaps(a))
            yield _Form("the rows of b have gaps between them", a, b, b_layout=_with_gaps(b))
        if fmt.has_nan:
            yield _Form("both operands hold ∞ or NaN", *operands.non_finite(rng, shape, fmt, rules))


def _with_gaps(matrix: Floats) -> Layout:
    return Layout(shape=matrix.shape, strides=(matrix.shape[1] + _GAP, 1))
