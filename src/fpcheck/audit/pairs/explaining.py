"""Giving each fault its words and its stand-alone program."""

from dataclasses import replace

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.pairs import programs
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.kernel import Placement
from fpcheck.audit.pairs.kinds import QUANTITIES
from fpcheck.audit.pairs.layouts import LayoutCheck, describe
from fpcheck.audit.pairs.upstream import UpstreamCheck
from fpcheck.audit.pairs.wording import pair_in_words, region_in_words

_NOT_REPRODUCED = (
    "Copies of this pair alone do not show it, so it depends on the place in the array, on the "
    "other elements or on the call."
)


def explained(
    examiner: Examiner, fault: KernelFault, layouts: LayoutCheck, upstream: UpstreamCheck | None
) -> KernelFault:
    if not fault.fails:
        return fault
    pair = pair_in_words(examiner.request, fault)
    if "arrangement" in fault.details:
        placement = Placement(*(fault.details[name] for name in Placement._fields))
        return replace(
            fault,
            where=f"x and y of {describe(placement)}, for one",
            at=f"{pair}, which is element {fault.details['index']:,},",
            reproducer=programs.program_for_layout(examiner, fault, placement, layouts.pattern),
        )
    if upstream is not None and "upstream" in fault.details:
        return replace(
            fault,
            where="upstream gradients other than 1",
            at=f"{pair}, upstream = {fault.details['upstream']:.5g}",
            reproducer=programs.program_for_upstream(
                examiner, fault, upstream.pairs, upstream.upstream
            ),
        )
    reproducer = programs.program_for_pair(examiner, fault)
    note = _cause_of(examiner, fault) if reproducer else _NOT_REPRODUCED
    return replace(fault, where=region_in_words(examiner, fault), note=note, reproducer=reproducer)


def _cause_of(examiner: Examiner, fault: KernelFault) -> str | None:
    """The notes of the causes that fit the fault's example."""
    if fault.kind == "non-finite-input":
        return None
    classifier = examiner.classifiers[QUANTITIES.index(fault.of)]
    got, x, y = (np.array([number]) for number in (fault.got, *fault.inputs.values()))
    example = classifier.criterion.judge(got, x, y)
    notes = [
        cause.note
        for cause in classifier.causes
        if cause.note and cause.kind == fault.kind and cause.fits(example).all()
    ]
    return " ".join(notes) or None
