"""Trying every bit pattern of float32."""

import numpy as np

from fpcheck.audit.casts.examiner import CALL_SIZE, Examiner
from fpcheck.audit.casts.inputs import lists_every_input
from fpcheck.audit.casts.request import Bits, Cast
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import Shard
from fpcheck.reference import BadInput, NotCovered
from fpcheck.support.progress import progress_bar

_CALLS = 2**32 // CALL_SIZE


def checked_shard(sweep: tuple[int, int] | None, cast: Cast, policy: Policy) -> Shard | None:
    """None if there is no sweep, or the survey has every input without one."""
    if sweep is None:
        return None
    shard = Shard(*sweep)
    if not 1 <= shard.number <= shard.total <= _CALLS:
        raise BadInput(f"a shard I/N of this sweep needs 1 ≤ I ≤ N ≤ {_CALLS:,}")
    if cast.blocks:
        raise NotCovered(f"no sweep can try every block of {cast.blocks}; leave out --sweep")
    if lists_every_input(cast, policy):
        return None
    if cast.format.name != "float32":
        raise NotCovered(f"a cast is swept from float32, not from {cast.format}")
    return shard


def sweep(examiner: Examiner, shard: Shard, surveyed: Bits) -> int:
    """The shards take runs of patterns in turn. Returns how many inputs were new."""
    cast, policy, count = examiner.cast, examiner.policy, 0
    surveyed = np.sort(surveyed)
    starts = _starts_of_runs(cast, policy, shard)
    with progress_bar("sweeping", len(starts)) as advance:
        for start in starts:
            bits = _unsurveyed(start, surveyed)
            x = cast.decode(bits)
            bits = bits[policy.admits(x) & ~cast.leaves_open(x)]
            if len(bits):
                examiner.judge(examiner.observe(bits), is_searched=True)
            count += len(bits)
            advance(1)
    return count


def _starts_of_runs(cast: Cast, policy: Policy, shard: Shard) -> Bits:
    """The first pattern of each of the shard's runs that reaches into the range."""
    starts = np.arange(shard.number - 1, _CALLS, shard.total, dtype=np.uint32) * CALL_SIZE
    if policy.range is None:
        return starts
    low, high = policy.range
    ends = cast.decode(starts), cast.decode(starts + (CALL_SIZE - 1))
    return np.asarray(starts[(np.fmin(*ends) <= high) & (np.fmax(*ends) >= low)])


def _unsurveyed(start: np.uint32, surveyed: Bits) -> Bits:
    bits = start + np.arange(CALL_SIZE, dtype=np.uint32)
    first, last = surveyed.searchsorted(bits[0]), surveyed.searchsorted(bits[-1], side="right")
    return np.delete(bits, surveyed[first:last] - bits[0])
