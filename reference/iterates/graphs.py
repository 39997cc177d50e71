"""The tails and cycles of a map on numbered states."""

import numpy as np

from fpcheck.reference.arithmetic.compiling import compiled
from fpcheck.reference.arrays import AnyArray


@compiled
def settle(successor: AnyArray, tails: AnyArray, limits: AnyArray, lengths: AnyArray) -> None:
    """Fill in each state's steps to a cycle, and its image under the idempotent iterate.

    One state of each cycle gets that cycle's length. The iterate e fixes the periodic states, and
    e(x) is the state before e(f(x)) on its cycle.
    """
    count = len(successor)
    sources, order, peeled = np.zeros(count, np.int32), np.empty(count, np.int32), 0
    for state in range(count):
        sources[successor[state]] += 1
    for start in range(count):
        state = start
        while sources[state] == 0:
            sources[state], order[peeled] = -1, state
            state, peeled = successor[state], peeled + 1
            sources[state] -= 1
    before = np.full(count, -1, np.int32)
    for start in range(count):
        state = start
        while sources[state] > 0 and before[successor[state]] < 0:
            before[successor[state]], limits[state] = state, state
            lengths[start] += 1
            state = successor[state]
    for state in order[:peeled][::-1]:
        tails[state], limits[state] = tails[successor[state]] + 1, before[limits[successor[state]]]
