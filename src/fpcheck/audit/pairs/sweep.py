"""Trying every pair of a 16-bit format, a few values of x against every y at a time."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fpcheck.audit.frame.checkpoints import Checkpoint, digest_of, tell_of_resuming
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.severity import Severity
from fpcheck.audit.inputs import Shard
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.inputs import grid
from fpcheck.audit.pairs.judging import Criterion, Judged
from fpcheck.audit.pairs.kinds import QUANTITIES, WITHIN_THE_ALLOWANCE
from fpcheck.reference.activations.pointwise import Status
from fpcheck.reference.arrays import Floats, Mask, same_bits, spread
from fpcheck.support.progress import progress_bar

_ROWS = 4  # values of x in a block, which is one call of the kernel
_MOST_AFTER_A_GRAVE_FAULT = 2**11  # doubtful results that are judged in each block
_BLOCKS_FOR_EACH_SAMPLE = 64
_MOST_SAMPLES = 32  # the blocks that are run again on resuming


class Sweep(NamedTuple):
    """`skipped` counts, for each result of the kernel, what was not judged after a grave fault.

    `assumed` is a sentence if the sweep was resumed.
    """

    pairs: int
    skipped: list[int]
    assumed: str | None


@dataclass(kw_only=True)
class Share:
    """What the sweep has found in one result of the kernel, at pairs that were new."""

    differences: list[KernelFault] = field(default_factory=list)
    undefined: int = 0
    undecided: int = 0
    skipped: int = 0


@dataclass(kw_only=True)
class Progress:
    """What the first `blocks` showed. `samples` has checksums of some of them, by their number."""

    shares: list[Share]
    blocks: int = 0
    was_rounded: bool = False
    samples: dict[int, str] = field(default_factory=dict)


def sweep(examiner: Examiner, shard: Shard) -> Sweep:
    """The shards take the values of x in turn. What is found goes to the examiner's accounts."""
    y = examiner.request.every_value
    rows = y[shard.number - 1 :: shard.total]
    blocks = [rows[start : start + _ROWS] for start in range(0, len(rows), _ROWS)]

    checkpoint = _checkpoint(examiner)
    if examiner.request.restarts:
        checkpoint.remove()
    progress = checkpoint.resume(lambda saved: _is_reproduced(examiner, blocks, saved))
    assumed = None
    if progress is None:
        progress = Progress(shares=[Share() for _ in examiner.criteria])
    else:
        assumed = tell_of_resuming(progress.blocks, len(blocks))
        examiner.kernel.was_rounded |= progress.was_rounded
    _finish(examiner, blocks, progress, checkpoint)
    checkpoint.remove()

    for account, share in zip(examiner.accounts, progress.shares, strict=True):
        account.tally.absorb(share.differences)
        account.undefined += share.undefined
        account.undecided += share.undecided
    skipped = [share.skipped for share in progress.shares]
    return Sweep(pairs=len(rows) * len(y), skipped=skipped, assumed=assumed)


def _checkpoint(examiner: Examiner) -> Checkpoint[Progress]:
    request, kernel = examiner.request, examiner.kernel
    lines = [*examiner.along_x, *examiner.along_y, *examiner.probes]
    return Checkpoint(
        Progress,
        request={
            **request.conditions,
            **request.policy.conditions,
            "kernel": kernel.name,
            "device": kernel.facts["device"],
            "vectors_only": kernel.vectors_only,
        },
        kernel=kernel.fingerprint + digest_of(*(line.got for line in lines)),
    )


def _is_reproduced(examiner: Examiner, blocks: list[Floats], saved: Progress) -> bool:
    """Whether the kernel still has each fault's example, and the same results on some blocks."""
    kernel, y = examiner.kernel, examiner.request.every_value
    for fault in (fault for share in saved.shares for fault in share.differences):
        results = kernel.run(*grid(np.array([fault.inputs["x"]]), y))
        (row,) = results[QUANTITIES.index(fault.of)]
        if not same_bits(row[same_bits(y, fault.inputs["y"])], fault.got).all():
            return False
    samples = list(saved.samples.items())
    chosen = [samples[place] for place in spread(len(samples), _MOST_SAMPLES)]
    return all(
        digest_of(*kernel.run(*grid(blocks[number], y))) == checksum for number, checksum in chosen
    )


def _finish(
    examiner: Examiner, blocks: list[Floats], progress: Progress, checkpoint: Checkpoint[Progress]
) -> None:
    y = examiner.request.every_value
    screens = [_Screen(criterion, y) for criterion in examiner.criteria]
    surveyed = examiner.differences()
    with progress_bar("sweeping", len(blocks), done=progress.blocks) as advance:
        for x in blocks[progress.blocks :]:
            results = examiner.kernel.run(*grid(x, y))
            swept = [fault for share in progress.shares for fault in share.differences]
            may_skip = any(map(_is_grave, [*surveyed, *swept]))
            for screen, got, share in zip(screens, results, progress.shares, strict=True):
                _examine_block(examiner, screen, got, x, share, may_skip=may_skip)

            if progress.blocks % _BLOCKS_FOR_EACH_SAMPLE == 0:
                progress.samples[progress.blocks] = digest_of(*results)
            progress.blocks += 1
            progress.was_rounded = examiner.kernel.was_rounded
            if checkpoint.is_due:
                checkpoint.save(progress)
            advance(1)


def _is_grave(fault: KernelFault) -> bool:
    return fault.fails and fault.size.severity == Severity.GRAVE


class _Screen:
    """Passes most results of a block cheaply, for one result of the kernel. `y` is every value."""

    def __init__(self, criterion: Criterion, y: Floats) -> None:
        from fpcheck.reference.activations.product_screen import ProductScreen  # this loads numba

        self.criterion, self.y = criterion, y
        self._needs_every_difference = any(
            kind in WITHIN_THE_ALLOWANCE for kind in criterion.request.policy.fail_on
        )
        self._products = None
        may_screen = not self._needs_every_difference and ProductScreen.can_take(criterion.format)
        if may_screen and criterion.product is not None:
            self._products = ProductScreen(criterion.product, y)

    def doubtful(self, got: Floats, x: Floats) -> Mask:
        """The results that have to be judged in full."""
        if self._products is None:
            return np.ones(got.shape, np.bool_)
        return self._products.is_outside(got, x)

    def noteworthy(self, judged: Judged) -> Judged:
        is_kept = judged.is_wrong | judged.is_undecided | (judged.status == Status.UNDEFINED)
        if self._needs_every_difference:
            is_kept |= judged.differs
        return judged.select(np.flatnonzero(is_kept))


def _examine_block(
    examiner: Examiner, screen: _Screen, got: Floats, x: Floats, share: Share, *, may_skip: bool
) -> None:
    places = np.flatnonzero(screen.doubtful(got, x))
    if may_skip and len(places) > _MOST_AFTER_A_GRAVE_FAULT:
        share.skipped += len(places) - _MOST_AFTER_A_GRAVE_FAULT
        places = places[spread(len(places), _MOST_AFTER_A_GRAVE_FAULT)]
    if not len(places):
        return
    rows, columns = np.divmod(places, len(screen.y))
    judged = screen.criterion.judge(got.ravel()[places], x[rows], screen.y[columns])
    judged = screen.noteworthy(judged)
    if not len(judged.x):
        return

    order = screen.criterion.order
    account = examiner.new_account(order)
    account.tally.absorb(share.differences)
    new = judged.select(~examiner.was_examined(judged.x, judged.y))
    examiner.record(order, new, account, is_searched=True)
    share.differences = account.tally.differences()
    share.undefined += account.undefined
    share.undecided += account.undecided
