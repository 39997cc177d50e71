"""Calling the kernel on inputs given by their bits, and counting the results that differ."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.array_kernel import ArrayKernelUnderTest
from fpcheck.audit.casts.classifier import Results, classify
from fpcheck.audit.casts.lookalikes import ROW_LENGTH, Lookalike
from fpcheck.audit.casts.request import Bits, Cast
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.frame.tally import Tally
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.reference.arrays import Floats, Integers, Mask, same_bits

CALL_SIZE = 2**16
Shape = tuple[int, ...]


class Call(NamedTuple):
    """One call of the kernel, and the flat index of the result in question."""

    bits: Bits
    place: int
    jit: bool = False


class Observed(NamedTuple):
    """Vectors of inputs and results. The kernel got them in calls of this `shape`."""

    bits: Bits
    x: Floats
    got: Floats
    expected: Floats
    shape: Shape
    jit: bool = False

    def call_with(self, place: int) -> Call:
        size = math.prod(self.shape)
        start = place - place % size
        bits = np.resize(self.bits[start : start + size], self.shape)
        return Call(bits=bits, place=place - start, jit=self.jit)


class Examiner:
    """Each fault in `tally` has the `Call` that showed it as its detail "call"."""

    def __init__(
        self, cast: Cast, policy: Policy, kernel: ArrayKernelUnderTest, *, vectors_only: bool
    ) -> None:
        self.cast = cast
        self.policy = policy
        self.kernel = kernel
        self.vectors_only = vectors_only
        self.tally = Tally(policy, cast.format_of_results)
        self.lookalike = Lookalike.declared_by(cast)
        self.dtype: str | None = None  # of the kernel's latest results

    @cached_property
    def usual_shape(self) -> Shape:
        """A matrix, unless the kernel takes none."""
        matrix, vector = (CALL_SIZE // ROW_LENGTH, ROW_LENGTH), (CALL_SIZE,)
        if self.vectors_only:
            return vector
        _, last = self.policy.ordinals(self.cast.format)
        x = np.full(matrix, self.cast.format.from_ordinal(last))
        try:
            self.run(self.cast.encode(x), may_refuse=True)
        except LayoutRefused:
            return vector
        return matrix

    def run(self, bits: Bits, *, jit: bool = False, may_refuse: bool = False) -> Floats:
        """The results of one call, as a vector."""
        answer = self.kernel.run_on_bits(bits, jit=jit, may_refuse=may_refuse)
        self.dtype = answer.dtype
        return answer.values.ravel()

    def observe(self, bits: Bits, *, may_refuse: bool = False) -> Observed:
        """Run a vector in calls of the usual shape. Repeated inputs fill the last of them."""
        shape = self.usual_shape
        answers = [
            self.run(np.resize(bits[start : start + CALL_SIZE], shape), may_refuse=may_refuse)
            for start in range(0, len(bits), CALL_SIZE)
        ]
        x, got = self.cast.decode(bits), np.concatenate(answers)[: len(bits)]
        expected = self.cast.allowing_overflow(self.cast.apply(x), got)
        return Observed(bits=bits, x=x, got=got, expected=expected, shape=shape)

    def judge(self, observed: Observed, *, is_searched: bool = False) -> None:
        """Name and count the results that differ."""
        self.count(observed, *self.classified(observed), is_searched=is_searched)

    def classified(self, observed: Observed) -> tuple[Integers, dict[str, Mask]]:
        """The places of the blocks with a result that differs, and each kind's marks on those."""
        cast, size = self.cast, self.cast.block_size
        differs = ~same_bits(observed.got, observed.expected)
        if not differs.any():
            return np.flatnonzero(differs), {}
        blocks = np.flatnonzero(differs.reshape(-1, size).any(axis=1))
        places = blocks[:, None] * size + np.arange(size)
        results = Results(
            x=observed.x[places],
            got=observed.got[places],
            expected=observed.expected[places],
            scales=Lookalike.declared_by(cast).scales(cast, observed.x)[places],
            kernel_scales=self.lookalike.scales(cast, observed.x)[places],
        )
        kinds = classify(cast, self.lookalike, results)
        return places.ravel(), {kind: fits.ravel() for kind, fits in kinds.items()}

    def count(
        self,
        observed: Observed,
        places: Integers,
        kinds: dict[str, Mask],
        *,
        is_searched: bool = False,
    ) -> None:
        """`kinds` mark the results at those `places`."""

        def details(index: int) -> dict[str, Any]:
            return {"call": observed.call_with(int(places[index]))}

        self.tally.add(
            "value",
            kinds,
            inputs={"x": observed.x[places]},
            got=observed.got[places],
            expected=observed.expected[places],
            details=details,
            is_searched=is_searched,
        )
