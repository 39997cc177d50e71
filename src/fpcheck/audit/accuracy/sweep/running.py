"""A sweep from start to finish: handing out its blocks, adding up, saving and resuming."""

from collections import deque
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from fpcheck.audit import inputs
from fpcheck.audit.accuracy.classifier import Classifier
from fpcheck.audit.accuracy.sweep.digests import least_gaps_after
from fpcheck.audit.accuracy.sweep.lanes import Counts, Lane, Outcome, Reference
from fpcheck.audit.accuracy.sweep.pool import LanePool, lane_count
from fpcheck.audit.faults import Fault, order_of
from fpcheck.audit.frame.checkpoints import Checkpoint, digest_of, tell_of_resuming
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.observations import Observation
from fpcheck.audit.request import Request
from fpcheck.audit.tally import Tally
from fpcheck.reference.activations.runs import RunRounder
from fpcheck.reference.arrays import same_bits, spread
from fpcheck.support.progress import progress_bar

# A task is some consecutive blocks of the shard.
_LEAST_TASKS = 32
_MOST_BLOCKS_IN_A_TASK = 32
_TASKS_AHEAD = 3  # for each lane
_MOST_SAMPLES = 64  # the blocks that are run again on resuming
_BLOCKS_FOR_EACH_SAMPLE = 16


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What the shard's first `blocks` showed. `samples` has checksums of some, by their start."""

    blocks: int
    faults: list[Fault]
    counts: Counts
    was_rounded: bool
    samples: dict[int, str]


class Swept(NamedTuple):
    faults: list[Fault]
    counts: Counts
    assumed: str | None  # if the sweep was resumed


def sweep(
    kernel: KernelUnderTest, request: Request, classifier: Classifier, survey: Observation
) -> Swept:
    """Compare every input of the request's shard."""
    assert request.shard is not None
    starts = inputs.sweep_starts(request.format, request.policy, request.shard)
    reference = Reference(
        classifier=classifier,
        orders=survey.orders,
        rounder=RunRounder(request.activation),
        unbounded=RunRounder(classifier.unbounded),
    )
    checkpoint = Checkpoint(
        Progress,
        request={**request.conditions, "kernel": kernel.name, "device": kernel.facts["device"]},
        kernel=kernel.fingerprint + digest_of(survey.got),
    )
    if request.restarts:
        checkpoint.remove()

    lanes = lane_count(kernel, len(starts))
    with closing(LanePool(reference, kernel, lanes)) as pool:
        progress = checkpoint.resume(partial(_is_reproduced, pool, kernel, request))
        assumed = None
        if progress is None:
            counts = Counts.none(survey.orders)
            progress = Progress(blocks=0, faults=[], counts=counts, was_rounded=False, samples={})
        else:
            assumed = tell_of_resuming(progress.blocks, len(starts))
        progress = _finish(pool, lanes, request, starts, progress, checkpoint)

    checkpoint.remove()
    kernel.was_rounded |= progress.was_rounded
    return Swept(faults=progress.faults, counts=progress.counts, assumed=assumed)


def _finish(
    pool: LanePool,
    lanes: int,
    request: Request,
    starts: range,
    progress: Progress,
    checkpoint: Checkpoint[Progress],
) -> Progress:
    """Tasks are added up in their order, so that the finished part has no holes."""
    size = min(max(len(starts) // _LEAST_TASKS, 1), _MOST_BLOCKS_IN_A_TASK)
    waiting = deque(starts[at : at + size] for at in range(progress.blocks, len(starts), size))
    running: deque[tuple[range, Future[Outcome]]] = deque()
    with progress_bar("sweeping", len(starts), done=progress.blocks) as advance:
        while waiting or running:
            while waiting and len(running) < lanes * _TASKS_AHEAD:
                task = waiting.popleft()
                work = partial(
                    Lane.sweep, starts=task, least_gaps=least_gaps_after(progress.faults)
                )
                running.append((task, pool.submit(work)))
            task, future = running.popleft()
            progress = _after(progress, request, task, pool.result(future))
            progress = replace(progress, was_rounded=progress.was_rounded or pool.was_rounded)
            if checkpoint.is_due:
                checkpoint.save(progress)
            advance(len(task))
    return progress


def _after(progress: Progress, request: Request, task: range, outcome: Outcome) -> Progress:
    faults = progress.faults
    if outcome.faults:
        tally = Tally(request.format, request.policy)
        tally.absorb([*faults, *outcome.faults])
        faults = tally.faults()
    return replace(
        progress,
        blocks=progress.blocks + len(task),
        faults=faults,
        counts=progress.counts.plus(outcome.counts),
        samples=progress.samples | {task.start: outcome.sample},
    )


def _is_reproduced(
    pool: LanePool, kernel: KernelUnderTest, request: Request, progress: Progress
) -> bool:
    """Whether the kernel still has each fault's example, and the same results on some blocks."""
    for fault in progress.faults:
        x = inputs.sweep_block_with(request.format, request.policy, fault.x)
        got = kernel.run(x)[order_of(fault), same_bits(x, fault.x)]
        if not same_bits(got, fault.got).all():
            return False
    samples = list(progress.samples.items())
    count = min(2 + progress.blocks // _BLOCKS_FOR_EACH_SAMPLE, _MOST_SAMPLES)
    chosen = [samples[place] for place in spread(len(samples), count)]
    return all(
        pool.result(pool.submit(partial(Lane.sample, start=start))) == sample
        for start, sample in chosen
    )
