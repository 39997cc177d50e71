"""Choosing the known causes that explain a kernel's wrong rows, and giving each result its kind.

A cause is named only on the evidence of many rows, since almost any fits a few short ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.audit.rows.backward_suspects import gradient_suspects
from fpcheck.audit.rows.evidence import Suspect
from fpcheck.audit.rows.judging import Block
from fpcheck.audit.rows.kinds import GRADIENT, VALUE
from fpcheck.audit.rows.request import Request
from fpcheck.audit.rows.suspects import value_suspects
from fpcheck.audit.rows.symptoms import symptoms
from fpcheck.reference.arrays import Integers, Mask, spread

_MOST_BLOCKS = 40
_MOST_NUMBERS = 2**16  # in the blocks that every suspect is tried on
_MOST_CAUSES = 3

# The shares of the wrong rows that a cause must explain. A mere bound fits more easily.
_SHARE_FOR_A_PREDICTION = 0.15
_SHARE_FOR_A_BOUND = 0.8
_WEIGHT_OF_A_BOUND = 0.8
_WEIGHT_OF_A_LOST_ROW = 4  # so that many small errors do not drown the cause of a few NaNs


@dataclass(frozen=True, kw_only=True)
class Causes:
    """The suspects that were found, for the values and for the gradient."""

    request: Request
    found: dict[str, list[Suspect]]

    def marks(self, block: Block, of: str) -> dict[str, Mask]:
        """The wrong results of each kind, causes first. A value's cause is its gradient's too."""
        part = block.parts[of]
        if not part.wrong.any():
            return {}
        explained = self._explained(block, VALUE)
        if of == GRADIENT:
            for kind, rows in self._explained(block, GRADIENT).items():
                explained[kind] = explained.get(kind, np.False_) | rows
        has_cause = np.any([np.zeros_like(part.wrong_rows), *explained.values()], axis=0)
        marks = {kind: part.wrong & rows[:, None] for kind, rows in explained.items()}
        for kind, shows in symptoms(self.request.operation, block, of).items():
            marks[kind] = marks.get(kind, np.False_) | (shows & ~has_cause[:, None])
        return marks

    def _explained(self, block: Block, of: str) -> dict[str, Mask]:
        wrong_rows = block.parts[of].wrong_rows
        if not wrong_rows.any():
            return {}
        with np.errstate(all="ignore"):
            return {cause.kind: cause.explains(block) & wrong_rows for cause in self.found[of]}

    def note(self, kind: str, of: str) -> str | None:
        causes = [*self.found[of], *self.found[VALUE]]
        return next((cause.note for cause in causes if cause.kind == kind), None)


def find_causes(request: Request, blocks: list[Block]) -> Causes:
    """`blocks` are those with wrong results, shortest rows first."""
    found: dict[str, list[Suspect]] = {VALUE: [], GRADIENT: []}
    if sample := _sample([block for block in blocks if block.parts[VALUE].wrong.any()]):
        found[VALUE] = _choose(value_suspects(request, sample), sample, VALUE)
    if sample := _sample([block for block in blocks if _to_explain(block, GRADIENT).any()]):
        found[GRADIENT] = _choose(gradient_suspects(request, found[VALUE]), sample, GRADIENT)
    return Causes(request=request, found=found)


def _to_explain(block: Block, of: str) -> Mask:
    """The wrong rows. A wrong gradient needs no cause of its own where the values are wrong."""
    wrong_values = block.parts[VALUE].wrong_rows
    if of == VALUE:
        return wrong_values
    if GRADIENT not in block.parts:
        return np.zeros_like(wrong_values)
    return block.parts[GRADIENT].wrong_rows & ~wrong_values


def _sample(blocks: list[Block]) -> list[Block]:
    """Blocks of many lengths, those with the most wrong results in each."""
    by_length = {
        block.exact.x.shape[1]: block
        for block in sorted(blocks, key=lambda block: int(block.parts[VALUE].wrong_rows.sum()))
    }
    in_order = [by_length[length] for length in sorted(by_length)]
    sample: list[Block] = []
    numbers = 0
    for index in spread(len(in_order), _MOST_BLOCKS) if in_order else ():
        if numbers < _MOST_NUMBERS:
            sample.append(in_order[index])
            numbers += in_order[index].exact.x.size
    return sample


class _Evidence(NamedTuple):
    """The sampled rows that a suspect `explains`, and how many right ones it would get wrong."""

    suspect: Suspect
    explains: Mask
    refutations: int

    def score(self, weights_left: Integers, least: float) -> float:
        """`weights_left` is 0 but on the wrong rows that have no cause yet."""
        weight = int(weights_left[self.explains].sum())
        if self.suspect.predicts:
            return weight - self.refutations if weight - self.refutations >= least else 0
        is_enough = weight >= max(_SHARE_FOR_A_BOUND * weights_left.sum(), least)
        return _WEIGHT_OF_A_BOUND * weight if is_enough else 0


def _evidence(suspects: list[Suspect], sample: list[Block], of: str) -> Iterator[_Evidence]:
    is_right = np.concatenate([_is_plainly_right(block, of) for block in sample])
    for suspect in suspects:
        with np.errstate(all="ignore"):
            explains = np.concatenate([suspect.explains(block) for block in sample])
        refutations = int((is_right & ~explains).sum())
        yield _Evidence(suspect=suspect, explains=explains, refutations=refutations)


def _choose(suspects: list[Suspect], sample: list[Block], of: str) -> list[Suspect]:
    """In turn, the suspect that explains the most of what is left, for the fewest refutations."""
    candidates = list(_evidence(suspects, sample, of))
    weights_left = np.concatenate([_weights(block, of) for block in sample])
    least = _SHARE_FOR_A_PREDICTION * float(weights_left.sum())
    chosen: list[Suspect] = []
    for _ in range(_MOST_CAUSES):
        scores = [candidate.score(weights_left, least) for candidate in candidates]
        if max(scores) <= 0:
            break
        best = candidates[int(np.argmax(scores))]
        chosen.append(best.suspect)
        weights_left[best.explains] = 0
        candidates = [other for other in candidates if other.suspect.kind != best.suspect.kind]
    return chosen


def _weights(block: Block, of: str) -> Integers:
    part = block.parts[of]
    is_lost = (part.wrong & ~np.isfinite(part.got)).any(axis=1) | ~part.got.any(axis=1)
    weights = np.where(is_lost, _WEIGHT_OF_A_LOST_ROW, 1)
    return np.where(_to_explain(block, of), weights, 0)


def _is_plainly_right(block: Block, of: str) -> Mask:
    """The rows with no wrong result and no remark, and on which the allowance is finite."""
    part = block.parts[of]
    is_doubtful = np.any([part.wrong, np.isinf(part.allowed.reach), *part.remarks.values()], axis=0)
    return np.asarray(~is_doubtful.any(axis=1))
