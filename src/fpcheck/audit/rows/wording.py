"""What an audit of rows assumed and what it tried, in sentences, and its plot."""

from collections.abc import Collection

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.wording import refused_layouts, rough, told_apart
from fpcheck.audit.rows.kernel import RowKernel
from fpcheck.audit.rows.kinds import OF_A_LAYOUT
from fpcheck.audit.rows.layouts import LayoutCheck
from fpcheck.audit.rows.request import Request
from fpcheck.audit.rows.survey import Survey
from fpcheck.reference.rows.internals import DIVISION_ULPS, FUNCTION_ULPS
from fpcheck.support.plots import Axis, Plot, Series, linear_axis, plot
from fpcheck.support.texts import counted

_MOST_LENGTHS_LISTED = 4


def title(request: Request) -> str:
    results = "" if request.output == request.format else f", with results in {request.output}"
    return f"{request.operation} in {request.format}{results}"


def scope(survey: Survey, kernel: RowKernel) -> str:
    words = counted(survey.rows_by_length.total(), "sampled row")
    return words if kernel.no_backward is None else f"{words} (values only)"


def lengths_in_words(lengths: Collection[int]) -> str:
    in_order = sorted(lengths)
    if len(in_order) > _MOST_LENGTHS_LISTED:
        return f"rows of {len(in_order)} lengths from {in_order[0]:,} to {in_order[-1]:,}"
    return f"rows of length {' or '.join(f'{length:,}' for length in in_order)}"


def assumptions(request: Request, kernel: RowKernel) -> list[str]:
    functions = "rsqrt" if request.operation.is_norm else "exp and log"
    sentences = [
        f"Allowed: internals in {request.internals.format}, sums in any order, {functions} within "
        f"{FUNCTION_ULPS} ulps, division within {DIVISION_ULPS}, and one rounding to nearest into "
        f"{request.output}. docs/rows.md derives the bounds."
    ]
    if kernel.no_backward is None:
        sentences.append(f"The backward pass may use the result as rounded to {request.output}.")
    else:
        sentences.append(
            f"Values only: the kernel {kernel.no_backward}. A NumPy kernel can return "
            "(values, backward), where backward(upstream) gives the gradient."
        )
    if request.operation.is_norm and 2 * request.format.emax >= request.internals.format.emax:
        limit = rough(request.internals.format.largest**0.5 / 2)
        sentences.append(
            f"Squares overflow {request.internals.format} in a row whose 2-norm nears {limit}, so "
            "a wrong result there is the remark internal-overflow."
        )
    if request.output.dtype_name not in (None, kernel.dtype):
        sentences.append(
            f"Its results come as {kernel.dtype}, and were rounded to {request.output}; --output "
            "names another format to judge them in."
        )
    if kernel.uses_jit:
        sentences.append("It ran under jax.jit.")
    return sentences


def coverage(
    request: Request,
    kernel: RowKernel,
    survey: Survey,
    layouts: LayoutCheck,
    differences: list[KernelFault],
) -> list[str]:
    counts = sorted(survey.row_counts)
    rows = f"{counts[0]:,}" if len(counts) == 1 else f"{counts[0]:,} to {counts[-1]:,}"
    sentences = [f"Tried: {lengths_in_words(survey.rows_by_length)}; rows in a matrix: {rows}."]
    if kernel.compiles and not request.only_shapes:
        sentences.append("jax compiles each shape, so it got fewer; --shape ROWS,LENGTH adds one.")
    if not request.operation.is_norm and not survey.has_masks:
        sentences.append("No row was masked, as -∞ is not among the inputs.")
    if loose := survey.loose.total():
        sentences.append(
            f"For {loose:,} of the {survey.results.total():,} results, the allowance is too wide "
            "to show much: above 1, and above every result of the row."
        )
    for of in survey.results:
        if not survey.decided_rows[of]:
            sentences.append(
                f"No row decides the {of}: in each, the allowance is too wide or an overflow "
                "excuses the error. Try a --range nearer to 0."
            )
    if survey.refusals:
        sentences.append(f"It {refusals_in_words(survey)}.")
    sentences += _optional_refusals_in_words(survey)
    sentences += _layouts_in_words(layouts)
    if any(fault.fails for fault in differences):  # its faults may be behind its remarks too
        return sentences
    remarks = [remark for remark in differences if remark.standing == "remark"]
    return sentences + _remarks_in_words(request, remarks)


def _optional_refusals_in_words(survey: Survey) -> list[str]:
    """The first refusal of rows that are not finite, and the first of long ones."""
    sentences: dict[str, str] = {}
    for trial, failure in survey.optional_refusals.items():
        rows = " with NaN and ∞ in it" if trial.has_non_finite_rows else ""
        sentences.setdefault(rows, f"On a {trial.shape} matrix{rows}, it {failure}.")
    return list(sentences.values())


def _layouts_in_words(layouts: LayoutCheck) -> list[str]:
    sentences = []
    if layouts.tried:
        shapes = [str(layout.shape) for layout in layouts.tried if layout.view == "plain"]
        views = dict.fromkeys(layout.view for layout in layouts.tried if layout.view != "plain")
        sentences.append(
            f"Ordinary rows also ran in these layouts: {', '.join([*shapes, *views])}."
        )
    if layouts.refused:
        layout, refusal = layouts.refused[0]
        sentences.append(refused_layouts(len(layouts.refused), layout, refusal))
    return sentences


def refusals_in_words(survey: Survey) -> str:
    """This completes "It ..."."""
    shape, failure = next(iter(survey.refusals.items()))
    others = len(survey.refusals) - 1
    elsewhere = f", and gave no answer on {counted(others, 'other shape')}" if others else ""
    advice = "; if" if survey.row_counts else ". It is called as f(x), with no other argument. If"
    return (
        f"{failure} on a {shape} matrix{elsewhere}{advice} it takes some shapes only, "
        "name them with --shape ROWS,LENGTH --only-shapes"
    )


def _remarks_in_words(request: Request, remarks: list[KernelFault]) -> list[str]:
    """One sentence for each kind, with its gravest example."""
    sentences: dict[str, str] = {}
    for remark in remarks:
        meaning = request.policy.kinds[remark.kind].meaning
        if remark.kind == "internal-underflow":
            example = f"It is up to {rough(remark.size.absolute)} in the {remark.of}"
        else:
            got, expected = told_apart(request.output, remark.got, remark.expected)
            example = f"At {remark.at} the {remark.of} is {got}, not {expected}"
        sentence = f"{remark.kind}: {meaning}. {example}; --fail-on {remark.kind} fails on it."
        sentences.setdefault(remark.kind, sentence)
    return list(sentences.values())


def plots(survey: Survey, faults: list[KernelFault]) -> list[Plot]:
    faults = [fault for fault in faults if fault.kind != OF_A_LAYOUT]
    return [
        _plot_by_length(survey, of, [fault for fault in faults if fault.of == of])
        for of in dict.fromkeys(fault.of for fault in faults)
    ]


def _plot_by_length(survey: Survey, of: str, faults: list[KernelFault]) -> Plot:
    marks = []
    for fault in faults:
        counts = survey.counts_by_length[fault.key]
        shares = [100 * counts[n] / (n * max(survey.rows_by_length[n], 1)) for n in counts]
        marks.append(Series(label=fault.kind, x=np.array(list(counts), float), y=np.array(shares)))
    binades = max(survey.rows_by_length).bit_length()
    lengths = Axis(
        position=lambda length: np.asarray(np.log2(length) / binades),
        ticks=[(2.0**power, f"{2**power:,}") for power in range(0, binades, 2)],
    )
    shares_axis = linear_axis(np.concatenate([series.y for series in marks]))
    heading = f"Wrong results in the {of}, in %, by the length of the row"
    return plot(heading, x_axis=lengths, y_axis=shares_axis, lines=[], marks=marks)
