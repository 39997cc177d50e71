"""The course of a probe: experiments, candidate declarations, and the check of those."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from fpcheck.conformance.checks import EngineUnderTest, Failure, NoAnswer
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.probe.activation_errors import UnboundedError, activation_error
from fpcheck.conformance.probe.candidates import Candidates
from fpcheck.conformance.probe.declaring import is_regular
from fpcheck.conformance.probe.products.black_box import Multiply
from fpcheck.conformance.probe.products.findings import ProductFindings
from fpcheck.conformance.probe.products.survey import survey_products
from fpcheck.conformance.probe.size_ranges import SizeRange
from fpcheck.conformance.probe.validation import Validator
from fpcheck.conformance.running import diagnose
from fpcheck.conformance.trials.families import Activations
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.harness.results import Result
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.arrays import Floats


class Inference(NamedTuple):
    """What the probe concluded.

    `results` and `coverage` are those of the trials that `arithmetic` was checked on.
    `is_declarable` is false if a fault was seen that no declaration describes.
    """

    arithmetic: Arithmetic
    fma: bool
    shapes: list[SizeRange]
    unexplained: list[str]
    results: list[Result]
    is_declarable: bool
    coverage: dict[str, Coverage]  # by statement
    products: ProductFindings


def infer(
    engine: Engine, activations: Activations, seed: int, output: Format | None = None
) -> Inference:
    """Experiment on the engine, and check what that suggests on trials drawn from the seed."""
    fmt = activations[0].format
    survey = survey_products(_multiply_or_nan(engine, fmt), fmt, output)
    engine.hold_to(fmt, Arithmetic(output=survey.output.name))
    candidates = Candidates(engine, activations[0], survey)
    declarations: Iterator[Arithmetic] = iter(candidates)

    unexplained: list[str] = []
    if not engine.is_function:  # whose activations are fpcheck's own
        first = next(declarations)
        declarations = chain([first], declarations)
        ulps, unexplained = _activation_errors(engine, first, activations)
        if unexplained or any(ulps.values()):
            declarations = (replace(declared, activation_ulps=ulps) for declared in declarations)
        bounded = [activation for activation in activations if activation.name in ulps]
        activations = bounded or activations

    validator = Validator(engine, activations, seed)
    best = validator.first_that_holds(declarations)
    arithmetic = best.arithmetic
    if best.failure:
        unexplained.append(_explanation(engine, validator.hold_to(arithmetic), best.failure))
    elif not best.holds:
        unexplained.append(str(best.outcomes[-1].result.note))
    elif arithmetic.order == "unspecified" or (candidates.ranges and not arithmetic.fixes_sums):
        unexplained.append("no order that the probe knows fits every case, so it is left open")
    if engine.is_function and engine.output_of(fmt) != survey.output:
        arithmetic = replace(arithmetic, output=survey.output.name)  # its dtype says otherwise

    return Inference(
        arithmetic=arithmetic,
        fma=candidates.fuses,
        shapes=_ranges_that_apply(candidates.ranges, arithmetic),
        unexplained=unexplained,
        results=[outcome.result for outcome in best.outcomes],
        is_declarable=best.holds,
        coverage=best.coverage,
        products=ProductFindings.of(candidates.search, arithmetic, engine.is_function),
    )


def _ranges_that_apply(ranges: list[SizeRange], arithmetic: Arithmetic) -> list[SizeRange]:
    """None of them, if a split or a fused step explains the sums that they could not."""
    if not ranges or not arithmetic.fixes_sums:
        return ranges
    is_plain = not arithmetic.is_split and arithmetic.block_size is None
    return ranges if is_plain and is_regular(ranges) else []


def _multiply_or_nan(engine: Engine, fmt: Format) -> Multiply:
    """An experiment finds nothing in a shape that the engine fails on. The trials report that."""
    failed: list[Shape] = []

    def multiply(a: Floats, b: Floats) -> Floats:
        shape = Shape(batch=len(a), terms=len(b), units=b.shape[1])
        if not any(smaller.fits_in(shape) for smaller in failed):
            product = engine.product(a, b, fmt)
            if not isinstance(product, NoAnswer):
                return product
            failed.append(shape)
        return np.full((shape.batch, shape.units), np.nan)

    return multiply


def _activation_errors(
    engine: EngineUnderTest, arithmetic: Arithmetic, activations: Activations
) -> tuple[dict[str, int], list[str]]:
    """The ulps of each activation that has a bound, and what is wrong with each of the others."""
    ulps, faults = {}, []
    for activation in activations:
        error = activation_error(engine, arithmetic, activation)
        if isinstance(error, UnboundedError):
            faults.append(error.description)
        else:
            ulps[activation.name] = error
    return ulps, faults


def _explanation(engine: EngineUnderTest, arithmetic: Arithmetic, failure: Failure) -> str:
    shrunk, cause = diagnose(engine, arithmetic, failure)
    return f"{cause}. With {shrunk.trial.describe()}, {shrunk.describe()}"
