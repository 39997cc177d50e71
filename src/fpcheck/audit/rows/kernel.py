"""The kernel under test, as an audit of rows calls it."""

from typing import NamedTuple

from fpcheck.audit.array_kernel import Answer, ArrayKernelUnderTest
from fpcheck.audit.kernel import LayoutRefused, as_stored
from fpcheck.audit.rows.plan import Matrix
from fpcheck.audit.rows.request import Request
from fpcheck.reference import BadInput
from fpcheck.reference.arrays import Floats


class Outcome(NamedTuple):
    """A matrix and the kernel's results, in their formats. It may have given no `gradient`."""

    matrix: Matrix
    values: Floats
    gradient: Floats | None


class RowKernel:
    """Its first answer settles how it is called: with a backward pass if it can, and compiled.

    `no_backward` is then None, or why it gives values only, and `dtype` is that of its values.
    """

    def __init__(self, held: ArrayKernelUnderTest, request: Request) -> None:
        self.held = held
        self._request = request
        self.compiles = held.framework == "jax"
        self.uses_jit = self.compiles
        self.no_backward: str | None = None
        self.dtype: str | None = None

    def run(self, matrix: Matrix, view: str = "plain") -> Outcome:
        """Raises `LayoutRefused` if the kernel raises. The first call has a plain `view`."""
        answer = self._first_answer(matrix) if self.dtype is None else self._answer(matrix, view)
        self.dtype = answer.dtype
        gradient = None
        if answer.gradients is not None:
            gradient = as_stored(self._request.format, answer.gradients[0])
        values = as_stored(self._request.output, answer.values)
        return Outcome(matrix=matrix, values=values, gradient=gradient)

    def _answer(self, matrix: Matrix, view: str = "plain") -> Answer:
        upstream = matrix.upstream if self.no_backward is None else None
        return self.held.run(
            matrix.x, upstream=upstream, jit=self.uses_jit, view=view, may_refuse=True
        )

    def _first_answer(self, matrix: Matrix) -> Answer:
        try:
            answer = self._answer(matrix)
        except LayoutRefused as refusal:
            answer = self._answer_without_help(matrix, refusal)
        if answer.are_partials and answer.gradients is not None:
            raise BadInput(
                f"{self.held.name} returns (values, derivatives), but a row's results depend on "
                "all its inputs; return (values, backward), where backward(upstream) gives the "
                "gradient"
            )
        if answer.gradients is None and self.no_backward is None:
            self.no_backward = "gives no backward pass"
        return answer

    def _answer_without_help(self, matrix: Matrix, refusal: LayoutRefused) -> Answer:
        """Without jit, and then without a backward pass. Nothing is settled if both fail."""
        try:
            answer = self.held.run(matrix.x, upstream=matrix.upstream, may_refuse=True)
        except LayoutRefused:
            answer = self.held.run(matrix.x, may_refuse=True)
            self.no_backward = f"{refusal} when it was asked for a gradient"
        self.uses_jit = False
        return answer
