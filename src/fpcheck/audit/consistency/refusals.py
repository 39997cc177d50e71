"""Telling a kernel that is not meant for a family of layouts from one that is wrong on it."""

from functools import cached_property

import numpy as np

from fpcheck.audit.consistency.layouts import Family
from fpcheck.audit.consistency.patterns import Patterns
from fpcheck.audit.kernel import KernelUnderTest, LayoutRefused
from fpcheck.audit.observations import VALUE, Observation
from fpcheck.reference.arrays import Floats, Integers, same_bits
from fpcheck.targets.memory_layouts import Layout, contiguous


class Refusals:
    def __init__(self, kernel: KernelUnderTest, survey: Observation, patterns: Patterns) -> None:
        self._kernel = kernel
        self._survey = survey
        self._patterns = patterns

    def reason(self, family: Family) -> str | None:
        """Why the family is not for this kernel, as the end of "The kernel ...", or else None."""
        is_of_matrices = not family.layouts[0].is_vector
        if is_of_matrices and self._kernel.vectors_only:
            return "is for vectors only, by --vectors-only"
        if is_of_matrices and self._takes_len_for_size:
            return "works out only the first len(x) elements of a matrix"

        refusal = self._refusal_of_all(family.layouts[:2])
        if refusal is None:
            return None
        if is_of_matrices and refusal.is_misshapen and self._takes_a_square():
            return None  # it is meant for matrices, so the wrong shape is a fault
        return str(refusal)

    def _values(self, layout: Layout, indices: Integers) -> Floats:
        """The kernel's values on these surveyed inputs, repeated. Raises `LayoutRefused`."""
        x = self._survey.x[indices][np.newaxis]
        (result,) = self._kernel.run_in_layout(layout, x, np.ones_like(x), may_refuse=True)
        return np.asarray(result[VALUE])

    def _refusal_of_all(self, layouts: list[Layout]) -> LayoutRefused | None:
        """The first refusal, if the kernel takes none of the layouts."""
        refusals = []
        for layout in layouts:
            try:
                self._values(layout, self._patterns.not_zero[:1])
            except LayoutRefused as refusal:
                refusals.append(refusal)
            else:
                return None
        return refusals[0]

    def _takes_a_square(self) -> bool:
        return self._refusal_of_all([contiguous(8, 8)]) is None

    @cached_property
    def _takes_len_for_size(self) -> bool:
        """Whether it is a kernel for vectors, such as C code that is given a pointer and len(x)."""
        return self._stops_after_len_x(4, 32) and self._stops_after_len_x(16, 16)

    def _stops_after_len_x(self, rows: int, width: int) -> bool:
        """Whether a matrix's first `rows` elements are right, and the next `rows` are not."""
        layout = contiguous(rows, width)
        indices = self._patterns.cycles().indices[0]
        try:
            got = self._values(layout, indices)
        except LayoutRefused:
            return False
        is_usual = same_bits(got, self._survey.got[VALUE, np.resize(indices, layout.size)])
        return bool(is_usual[:rows].all() and not is_usual[rows : 2 * rows].all())
