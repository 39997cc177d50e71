"""The tails and cycles of a map on numbered states."""

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arithmetic.rounding import inlined
from fpcheck.reference.arrays import AnyArray


@inlined
def _peel_tails(successor: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Remove states that nothing leads to, until only the cycles are left.

    Returns the removed states, each before its successor, and which states are on a cycle.
    """
    count = len(successor)
    predecessors = np.zeros(count, np.int32)  # how many are left; -1 once the state is removed
    for state in range(count):
        predecessors[successor[state]] += 1
    removed = np.empty(count, np.int32)
    removed_count = 0
    for start in range(count):
        state = start
        while predecessors[state] == 0:
            predecessors[state] = -1
            removed[removed_count] = state
            removed_count += 1
            state = successor[state]
            predecessors[state] -= 1
    return removed[:removed_count], predecessors > 0


@compiled
def tails_and_cycles(
    successor: AnyArray, tails: AnyArray, limits: AnyArray, cycle_lengths: AnyArray
) -> None:
    """Fill in each state's steps to a cycle, and its image under the idempotent iterate.

    One state of each cycle gets that cycle's length. The iterate e fixes the periodic states, and
    e(x) is the state before e(f(x)) on its cycle.
    """
    tail_states, is_periodic = _peel_tails(successor)
    before_on_cycle = np.full(len(successor), -1, np.int32)
    for start in range(len(successor)):
        state = start
        while is_periodic[state] and before_on_cycle[successor[state]] < 0:
            before_on_cycle[successor[state]] = state
            limits[state] = state
            cycle_lengths[start] += 1
            state = successor[state]
    for state in tail_states[::-1]:
        tails[state] = tails[successor[state]] + 1
        limits[state] = before_on_cycle[limits[successor[state]]]
