"""Running the planned trials, and keeping what the later stages need of them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from fpcheck.audit.frame.changes import FaultKey
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.tally import Tally
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.audit.rows.counting import remarks_in_block, remarks_on_undefined_rows
from fpcheck.audit.rows.judging import Block, judge
from fpcheck.audit.rows.kernel import Outcome, RowKernel
from fpcheck.audit.rows.plan import Trial, matrices
from fpcheck.audit.rows.request import Request, Shape
from fpcheck.support.progress import progress_bar


@dataclass(kw_only=True)
class Survey:
    """What the trials showed.

    `results` counts the judged results by their `of`, and `loose` those of them whose allowance
    is too wide to show much. `decided_rows` counts the rows with no such result, and none that an
    overflow excuses. `refusals` and `optional_refusals` have what the kernel did on the shapes and
    trials that it gave no answer for. `wrong_blocks` await their kinds.
    """

    tally: Tally
    rows_by_length: Counter[int] = field(default_factory=Counter)
    row_counts: set[int] = field(default_factory=set)
    results: Counter[str] = field(default_factory=Counter)
    loose: Counter[str] = field(default_factory=Counter)
    decided_rows: Counter[str] = field(default_factory=Counter)
    has_masks: bool = False
    refusals: dict[Shape, LayoutRefused] = field(default_factory=dict)
    optional_refusals: dict[Trial, LayoutRefused] = field(default_factory=dict)
    wrong_blocks: list[Block] = field(default_factory=list)
    examples: dict[FaultKey, KernelFault] = field(default_factory=dict)
    counts_by_length: dict[FaultKey, Counter[int]] = field(default_factory=dict)

    def enter(self, differences: list[KernelFault]) -> None:
        """A fault's example is the first of its gravest, and so in the shortest row."""
        self.tally.absorb(differences)
        for fault in differences:
            if fault.standing == "within-atol":
                continue
            length = fault.details["matrix"].x.shape[1]
            self.counts_by_length.setdefault(fault.key, Counter())[length] += fault.count
            example = self.examples.get(fault.key)
            if example is None or fault.size.severity > example.size.severity:
                self.examples[fault.key] = fault


def run_trials(request: Request, kernel: RowKernel, trials: list[Trial]) -> Survey:
    survey = Survey(tally=Tally(request.policy, request.output))
    total = sum(trial.shape.rows * trial.shape.length for trial in trials)
    with progress_bar("auditing rows", total) as advance:
        for trial, matrix in matrices(request, trials):
            try:
                _enter_outcome(request, survey, kernel.run(matrix))
            except LayoutRefused as refusal:
                if trial.is_optional:
                    survey.optional_refusals[trial] = refusal
                else:
                    survey.refusals[trial.shape] = refusal
            advance(matrix.x.size)
    return survey


def _enter_outcome(request: Request, survey: Survey, outcome: Outcome) -> None:
    rows, length = outcome.matrix.x.shape
    survey.row_counts.add(rows)
    survey.enter(remarks_on_undefined_rows(request, outcome))
    for block in judge(request, outcome):
        survey.rows_by_length[length] += len(block.rows)
        survey.has_masks = survey.has_masks or bool(np.isinf(block.exact.x).any())
        for of, part in block.parts.items():
            survey.results[of] += part.got.size
            is_loose = part.allowed.is_loose
            survey.loose[of] += int(is_loose.sum())
            is_undecided = is_loose | part.remarks.get("internal-overflow", False)
            survey.decided_rows[of] += int((~is_undecided.any(axis=1)).sum())
        survey.enter(remarks_in_block(request, block))
        if block.has_wrong_results:
            survey.wrong_blocks.append(block)
