"""What an audit of two inputs says beside its result: what it allowed, tried and left out."""

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.wording import DIGITS_OF_AN_INPUT, inputs_in, refused_layouts, rough
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.kinds import QUANTITIES
from fpcheck.audit.pairs.layouts import LayoutCheck, describe
from fpcheck.audit.pairs.request import Request
from fpcheck.audit.pairs.sweep import Sweep
from fpcheck.audit.pairs.upstream import UpstreamCheck
from fpcheck.support.numerals import shortest
from fpcheck.support.texts import counted


def title(request: Request) -> str:
    words = f"{request.function.name} in {request.format}"
    if request.output != request.format:
        words += f", with results in {request.output}"
    return words


def scope(examiner: Examiner, swept: Sweep | None) -> str:
    """As "all 64,516 pairs"."""
    request, cases = examiner.request, examiner.accounts[0].cases
    if request.is_exhaustive:
        return f"all {cases:,} pairs"
    if swept is None:
        return f"{cases:,} sampled pairs"
    if any(swept.skipped):
        return f"{cases:,} sampled pairs, and part of a sweep of {swept.pairs:,}"
    if swept.pairs == request.value_count**2:
        return f"all {swept.pairs:,} pairs"
    return f"{cases:,} sampled pairs, and the {swept.pairs:,} of shard {request.shard}"


def assumptions(examiner: Examiner, swept: Sweep | None) -> list[str]:
    request = examiner.request
    near = f"within {counted(request.max_ulps, 'ulp')}"
    sentences = [f"A result passes {near} of the correctly rounded one."]
    if request.factor_format is None:
        sentences.append(
            "The formula is not written as a product g(x)·h(y), so no rounding of an intermediate "
            "is allowed for; raise --max-ulps if the kernel has one."
        )
    else:
        sentences.append(
            f"Kernels round σ(x) before they multiply, so the rounded product of two factors also "
            f"passes if each is {near} in {request.factor_format}, even where one is subnormal or "
            f"underflows. An input, or a clamp of one, must be exact."
        )
    if examiner.kernel.takes_upstream:
        sentences.append(
            "The backward pass may round once more, as in the upstream gradient times y."
        )
    if examiner.kernel.was_rounded:
        sentences.append("Some results were no values of their format, and were rounded into it.")
    if swept is not None and swept.assumed is not None:
        sentences.append(swept.assumed)
    return sentences


def coverage(
    examiner: Examiner, layouts: LayoutCheck, upstream: UpstreamCheck | None, swept: Sweep | None
) -> list[str]:
    sentences = [*_pairs_tried(examiner, swept), *_carried_errors(examiner)]
    if len(examiner.criteria) == 1:
        sentences.append("The kernel gives no derivatives, so none were checked.")
    if upstream is not None and not upstream.cases:
        sentences.append("The format or --range is too narrow to check upstream gradients but 1.")
    for of, account in zip(QUANTITIES, examiner.accounts, strict=False):
        if account.undefined:
            pairs = counted(account.undefined, "pair")
            sentences.append(f"The {of} is undefined at {pairs}, which were not judged.")
        if account.undecided:
            pairs = counted(account.undecided, "pair")
            sentences.append(f"At {pairs} the reference could not decide the {of}.")
    if layouts.refused:
        placement, refusal = layouts.refused[0]
        first = f"x and y of {describe(placement)}"
        sentences.append(refused_layouts(len(layouts.refused), first, refusal))
    return sentences


def _pairs_tried(examiner: Examiner, swept: Sweep | None) -> list[str]:
    request, survey = examiner.request, examiner.survey
    if request.is_exhaustive:
        return []
    x_values = "Every x" if request.can_sweep else f"Each of {len(survey.x.values):,} values of x"
    y_values = "every y" if request.can_sweep else f"each of {len(survey.y.values):,} values of y"
    sentences = [
        f"{x_values} was tried against {len(survey.y.chosen)} values of y, and {y_values} against "
        f"{len(survey.x.chosen)} of x, before a search around the largest errors."
    ]
    if swept is None and request.can_sweep:
        sentences.append(f"--sweep tries all {request.value_count**2:,} pairs.")
    if swept is not None:
        sentences.append("The counts of differences that do not fail leave out most of the sweep.")
    if swept is not None and any(swept.skipped):
        sentences.append(
            f"As the kernel has a grave fault, the sweep left {sum(swept.skipped):,} doubtful "
            "results unjudged and uncounted. Sweep again when that is mended."
        )
    return sentences


def _carried_errors(examiner: Examiner) -> list[str]:
    carried = [fault for fault in examiner.differences() if fault.kind == "carried-error"]
    if not carried:
        return []
    largest = max(carried, key=lambda fault: fault.size.absolute)
    return [
        "An error of one factor is graded where the other factor is about 1. A larger one makes it "
        f"a carried-error, of up to {rough(largest.size.absolute)} in the {largest.of}; "
        "--fail-on carried-error grades those too."
    ]


def region_in_words(examiner: Examiner, fault: KernelFault) -> str:
    """As "x in [7.004, 65504], y of any size"."""
    words = []
    for name, axis in (("x", examiner.survey.x), ("y", examiner.survey.y)):
        ranges, ends = fault.ranges[name], (axis.values[0], axis.values[-1])
        if len(ranges) == 2 and (ranges[0][0], ranges[1][1]) == ends and ranges[1][0] < 1:
            words.append(f"{name} of any size")
        elif ranges:
            words.append(inputs_in(name, examiner.request.format, ranges))
    return ", ".join(words)


def pair_in_words(request: Request, fault: KernelFault) -> str:
    return ", ".join(
        f"{name} = {shortest(request.format, number, DIGITS_OF_AN_INPUT)}"
        for name, number in fault.inputs.items()
    )
