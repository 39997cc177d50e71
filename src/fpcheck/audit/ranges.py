"""Sets of inputs, kept as runs of consecutive ones.

A float's *ordinal* counts the steps from 0 to it. An array of runs has a row for each run, with the
ordinals of its first and last input. A `Range` has the same two ends as floats.
"""

import numpy as np

from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats, Integers, Mask

_MOST_RANGES = 8

Range = tuple[float, float]


def runs_of(fmt: Format, x: Floats, chosen: Mask) -> Integers:
    """The runs of chosen inputs among ascending `x`."""
    changes = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    firsts, lasts = changes[0::2], changes[1::2] - 1
    return fmt.ordinals(np.stack([x[firsts], x[lasts]], axis=1))


def merge_runs(runs: Integers, most: int) -> Integers:
    """At most `most` runs that cover ascending `runs`. Only the widest gaps are kept."""
    if not len(runs):
        return runs
    firsts, lasts = runs[:, 0], runs[:, 1]
    before_gap = np.flatnonzero(firsts[1:] - 1 > lasts[:-1])
    half_widths = firsts[before_gap + 1] / 2 - lasts[before_gap] / 2  # whole ones overflow int64
    widest = np.argsort(-half_widths, kind="stable")[: most - 1]
    before_kept_gap = np.sort(before_gap[widest])
    merged_firsts = np.append(firsts[0], firsts[before_kept_gap + 1])
    merged_lasts = np.append(lasts[before_kept_gap], lasts[-1])
    return np.stack([merged_firsts, merged_lasts], axis=1)


def ranges_of(fmt: Format, runs: Integers, most: int = _MOST_RANGES) -> list[Range]:
    """At most `most` ranges that cover the runs."""
    return [(low, high) for low, high in fmt.from_ordinals(merge_runs(runs, most)).tolist()]


def hex_ranges(ranges: list[Range]) -> list[list[str]]:
    return [[float(low).hex(), float(high).hex()] for low, high in ranges]
