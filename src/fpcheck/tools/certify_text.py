"""The pieces of what `fpcheck certify` prints."""

import math
from collections.abc import Sequence

import numpy as np

from fpcheck.reference import Certificate, Format, get_format
from fpcheck.reference.accumulation.units import hardware_note
from fpcheck.reference.arrays import Integers, Mask
from fpcheck.reference.robustness.attacks import Counterexample
from fpcheck.reference.robustness.declared_runs import DeclaredRuns
from fpcheck.reference.robustness.runs import Runs
from fpcheck.support.columns import aligned

_MOST_LISTED = 12
_MOST_COORDINATES_SHOWN = 4


def _radius_text(radius: float) -> str:
    """Four digits that never overstate the radius."""
    if radius < 0:
        return "none"
    if not 1e-300 < radius < 1e300:
        return "0" if radius < 1 else "1e+300"
    last_digit = 10.0 ** (math.floor(math.log10(radius)) - 3)
    return f"{math.floor(radius / last_digit * (1 - 1e-12)) * last_digit:.4g}"


def _inputs_worth_listing(certificate: Certificate) -> Integers:
    """All inputs if they are few, and otherwise those that are not certified.

    Among the latter, those that are certified over the reals come first: rounding cost them.
    """
    inputs = np.arange(len(certificate.certified))
    if len(inputs) <= _MOST_LISTED:
        return inputs
    uncertified = inputs[~certificate.certified]
    holds_over_reals = certificate.certified_real[uncertified]
    return np.concatenate([uncertified[holds_over_reals], uncertified[~holds_over_reals]])


def _verdict_cells(certificate: Certificate, index: int) -> list[str]:
    return [
        str(certificate.predicted[index]),
        "certified" if certificate.certified_real[index] else "no",
        _radius_text(certificate.real_radius[index]),
        "certified" if certificate.certified[index] else "no",
        _radius_text(certificate.radius[index]),
        "none" if certificate.no_overflow[index] else "possible",
    ]


def input_table(certificate: Certificate, fmt: Format, labels: Integers | None) -> list[str]:
    """A line for each input that is worth listing."""
    inputs = _inputs_worth_listing(certificate).tolist()
    if not inputs:
        return []
    label_heading = [] if labels is None else ["label"]
    rows = [["input", *label_heading, "class", "real", "radius", fmt.name, "radius", "overflow"]]
    for index in inputs[:_MOST_LISTED]:
        label = [] if labels is None else [str(labels[index])]
        rows.append([str(index), *label, *_verdict_cells(certificate, index)])
    lines = aligned(rows)
    unlisted = len(inputs) - _MOST_LISTED
    if unlisted > 0:
        lines.append(f"and {unlisted:,} more that are not certified; --json has all")
    return lines


def _counterexample_line(example: Counterexample) -> str:
    if example.in_ball:
        place = f"In the ball of input {example.input}"
    else:
        place = f"At a decision boundary near input {example.input}"
    if len(example.x) <= _MOST_COORDINATES_SHOWN:
        point = f"x = {example.x.tolist()}"
    else:
        point = "a point (see --json)"
    return (
        f"{place}, the real certificate gives class {example.real_class} to radius "
        f"{example.radius:.3g}, but at {point} the run gives class {example.float_class}."
    )


def attack_lines(counterexamples: Sequence[Counterexample]) -> list[str]:
    if not counterexamples:
        return ["The attack found no counterexample, which proves nothing."]
    return [_counterexample_line(example) for example in counterexamples[:_MOST_LISTED]]


def share_text(is_counted: Mask) -> str:
    """Such as "2 of 3 (66.66%)". The percentage is rounded down."""
    count, total = int(is_counted.sum()), len(is_counted)
    return f"{count:,} of {total:,} ({10_000 * count // total / 100:g}%)"


def _either(formats: Sequence[Format]) -> str:
    tf32 = get_format("tf32")
    return " or ".join("tf32" if fmt == tf32 else fmt.name for fmt in formats)


def arithmetic_assumptions(runs: Runs) -> list[str]:
    """What the certificate takes the hardware to do."""
    if not isinstance(runs, DeclaredRuns):
        return [
            "Each product and sum is rounded to nearest. Tensor cores cut toward zero and are not "
            "covered; --arithmetic covers a named one, such as h100."
        ]
    source = "the declared arithmetic" if runs.unit is None else f"the model of {runs.unit}"
    assumptions = [f"Each layer is summed by {source}, in any blocks, order and split."]
    if runs.narrow_operands:
        assumptions[0] += f" Factors may be rounded or cut to {_either(runs.narrow_operands)}."
    if not any(way.partials for way in runs.ways):
        assumptions[0] += " No partial sum is stored in a format narrower than its accumulator."
    if runs.unit is not None and len(runs.accumulators) > 1:
        assumptions.append(
            f"{runs.unit} can sum in {_either(runs.accumulators)}, and both are covered. If your "
            "kernels sum in float32, --accumulator float32 gives a tighter certificate."
        )
    note = hardware_note(runs.declared, runs.format)
    return assumptions if note is None else [*assumptions, note]


def _sums_text(runs: Runs) -> str:
    if not isinstance(runs, DeclaredRuns):
        return f"sums in {runs.accumulator} in any order"
    return f"{runs.unit or 'declared'} sums in {_either(runs.accumulators)} in any order"


def covered_runs_text(runs: Runs, casts_inputs: bool) -> str:
    """The ways of running the model for which the certificate holds."""
    covered = [
        _sums_text(runs),
        "subnormals kept or flushed" if runs.flushes else "subnormals kept",
    ]
    if runs.rounds_before_bias:
        covered.append("a rounding before each bias")
    if casts_inputs:
        covered.append("the cast of inputs")
    return ", ".join(covered)
