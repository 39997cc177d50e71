"""Making the matrix that shows a fault small and plain."""

from collections.abc import Callable, Iterator

import numpy as np

from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.audit.rows.causes import Causes
from fpcheck.audit.rows.counting import all_differences
from fpcheck.audit.rows.kernel import RowKernel
from fpcheck.audit.rows.kinds import GRADIENT
from fpcheck.audit.rows.plan import Matrix, drawer_for
from fpcheck.reference.arrays import Floats, same_bits

# The work on one fault is counted in numbers, so that it does not depend on the machine.
_BUDGET = 2**17
_LEAST_COST_OF_A_CALL = 2**10
_MOST_SHAPES_TO_COMPILE = 10  # for all faults together
_MOST_PIECES = 16


class Shrinker:
    """An example is a fault whose `details` have its `matrix` and its `index` in that."""

    def __init__(self, kernel: RowKernel, causes: Causes, *, keeps_length: bool) -> None:
        self._kernel = kernel
        self._causes = causes
        self._draw = drawer_for(causes.request)
        self._keeps_rows = causes.request.only_shapes
        self._keeps_length = keeps_length or self._keeps_rows
        self._compiled: set[tuple[int, ...]] = set()
        self._budget = 0

    def shrink(self, example: KernelFault) -> KernelFault:
        """The result is of the same kind, and no less severe."""
        self._budget = _BUDGET + 4 * example.details["matrix"].x.size
        steps: list[Callable[[KernelFault], Iterator[Matrix]]] = []
        if not self._keeps_rows:
            steps.append(_with_fewer_rows)
        if not self._keeps_length:
            steps.append(_with_shorter_rows)
        steps.append(self._with_plainer_numbers)
        if example.of == GRADIENT:
            steps.append(self._with_plainer_upstream)
        for candidates_for in steps:
            reserve = self._budget // 2  # so that the later steps get their turn
            while smaller := self._first_to_fail(example, candidates_for(example), reserve):
                example = smaller
        return example

    def _first_to_fail(
        self, example: KernelFault, candidates: Iterator[Matrix], reserve: int
    ) -> KernelFault | None:
        for matrix in candidates:
            if self._budget <= reserve:
                break
            if found := self._fault_like(example, matrix):
                return found
        return None

    def _fault_like(self, example: KernelFault, matrix: Matrix) -> KernelFault | None:
        if self._kernel.compiles and matrix.x.shape not in self._compiled:
            if len(self._compiled) >= _MOST_SHAPES_TO_COMPILE:
                return None
            self._compiled.add(matrix.x.shape)
        self._budget -= max(matrix.x.size, _LEAST_COST_OF_A_CALL)
        try:
            outcome = self._kernel.run(matrix)
        except LayoutRefused:
            return None
        for fault in all_differences(self._causes, outcome):
            is_as_severe = fault.size.severity >= example.size.severity
            if fault.key == example.key and fault.fails and is_as_severe:
                return fault
        return None

    def _with_plainer_numbers(self, example: KernelFault) -> Iterator[Matrix]:
        matrix: Matrix = example.details["matrix"]
        for x in _plainer(matrix.x, self._draw.fitted):
            yield matrix._replace(x=x)

    def _with_plainer_upstream(self, example: KernelFault) -> Iterator[Matrix]:
        matrix: Matrix = example.details["matrix"]
        for upstream in _plainer(matrix.upstream, self._causes.request.output.round):
            yield matrix._replace(upstream=upstream)


def _pieces(length: int) -> Iterator[slice]:
    """Halves, then quarters, and so on, each from the last to the first."""
    size = length
    while size > 1 and length <= size * _MOST_PIECES // 2:
        size = -(-size // 2)
        for start in reversed(range(0, length, size)):
            yield slice(start, start + size)


def _with_fewer_rows(example: KernelFault) -> Iterator[Matrix]:
    x, upstream = example.details["matrix"]
    row, _ = example.details["index"]
    if len(x) > 1:
        yield Matrix(x=x[[row]], upstream=upstream[[row]])
    for piece in _pieces(len(x)):
        others = [other for other in range(len(x))[piece] if other != row]
        if others:
            yield Matrix(x=np.delete(x, others, 0), upstream=np.delete(upstream, others, 0))


def _with_shorter_rows(example: KernelFault) -> Iterator[Matrix]:
    x, upstream = example.details["matrix"]
    for piece in _pieces(x.shape[1]):
        yield Matrix(x=np.delete(x, piece, 1), upstream=np.delete(upstream, piece, 1))


def _plainer(numbers: Floats, fitted: Callable[[Floats], Floats]) -> Iterator[Floats]:
    """Numbers only ever move toward 0, 1, or a single digit, so this comes to an end."""
    can_change = np.isfinite(numbers) & (numbers != 0) & (numbers != 1)
    with np.errstate(all="ignore"):
        decades = 10.0 ** np.floor(np.log10(np.abs(numbers)))
        one_digit = np.nan_to_num(np.rint(numbers / decades) * decades)
    replacements = [np.zeros_like(numbers), np.ones_like(numbers), one_digit]
    for piece in (slice(None), *_pieces(numbers.shape[1])):
        for replacement in replacements:
            plainer = numbers.copy()
            plainer[:, piece] = np.where(can_change, fitted(replacement), numbers)[:, piece]
            if not same_bits(plainer, numbers).all():
                yield plainer
