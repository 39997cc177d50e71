"""The known causes of a wrong gradient where the values are right."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from fpcheck.audit.rows import models
from fpcheck.audit.rows.evidence import Suspect, narrow_formats, predicting, rounding_suspects
from fpcheck.audit.rows.judging import Block
from fpcheck.audit.rows.kinds import GRADIENT
from fpcheck.audit.rows.lengths import heads
from fpcheck.audit.rows.models import Reduction
from fpcheck.audit.rows.request import Request
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.rows.balls import row_means, row_sums
from fpcheck.reference.rows.exact import exact_rows
from fpcheck.reference.rows.operations import RowOperation

# From the values y, the upstream gradient g, and a norm's r = 1/sqrt(variance + eps).
_Backward = Callable[[Floats, Floats, Floats], Floats]

_RIGHT = {
    "softmax": "y·(g - Σ g·y)",
    "log_softmax": "g - exp(y)·Σ g",
    "rms_norm": "r·(g - y·mean(g·y))",
    "layer_norm": "r·(g - mean(g) - y·mean(g·y))",
}
_WRONG: dict[str, dict[str, _Backward]] = {
    "softmax": {
        "y·g": lambda y, g, r: y * g,
        "y·(1 - y)·g": lambda y, g, r: y * (1 - y) * g,
        "g - Σ g·y": lambda y, g, r: g - row_sums(g * y),
        "y·(g - Σ g)": lambda y, g, r: y * (g - row_sums(g)),
    },
    "log_softmax": {
        "g": lambda y, g, r: g,
        "g - exp(y)·g": lambda y, g, r: g - np.exp(y) * g,
        "g - exp(y)": lambda y, g, r: g - np.exp(y),
        "g - y·Σ g": lambda y, g, r: g - y * row_sums(g),
    },
    "rms_norm": {
        "r·g": lambda y, g, r: r * g,
        "g - y·mean(g·y)": lambda y, g, r: g - y * row_means(g * y),
        "r·(g - y·Σ g·y)": lambda y, g, r: r * (g - y * row_sums(g * y)),
    },
    "layer_norm": {
        "r·g": lambda y, g, r: r * g,
        "r·(g - mean(g))": lambda y, g, r: r * (g - row_means(g)),
        "r·(g - y·mean(g·y))": lambda y, g, r: r * (g - y * row_means(g * y)),
        "g - mean(g) - y·mean(g·y)": lambda y, g, r: g - row_means(g) - y * row_means(g * y),
    },
}


def gradient_suspects(request: Request, value_causes: list[Suspect]) -> list[Suspect]:
    return [
        *_of_other_operations(value_causes),
        *_of_terms(request.operation),
        *_of_sums(request),
        *_of_statistics(request),
        *rounding_suspects(request, GRADIENT),
    ]


def _of_other_operations(value_causes: list[Suspect]) -> Iterator[Suspect]:
    """Another eps can show in the gradient of a row whose values it does not move."""
    for cause in value_causes:
        if cause.computes is not None:
            gradient = partial(_gradient_of, cause.computes)
            yield predicting(cause.kind, cause.note, GRADIENT, gradient)


def _gradient_of(operation: RowOperation, block: Block) -> Floats:
    gradient = exact_rows(operation, block.exact.x, block.exact.upstream).gradient
    assert gradient is not None
    return gradient.middle


def _suspect(kind: str, note: str, backward: _Backward) -> Suspect:
    return predicting(kind, note, GRADIENT, partial(_run, backward))


def _run(backward: _Backward, block: Block) -> Floats:
    exact = block.exact
    assert exact.upstream is not None
    factor = np.ones(1) if exact.factor is None else exact.factor
    return backward(exact.values.middle, exact.upstream, factor)


def _of_terms(operation: RowOperation) -> Iterator[Suspect]:
    legend = "y the result and g the upstream gradient"
    if operation.is_norm:
        legend = f"r = 1/sqrt(variance + eps), {legend}"
    wrong = _WRONG[operation.name] | {"0": lambda y, g, r: np.zeros_like(g)}
    for formula, backward in wrong.items():
        note = f"Its backward pass gives {formula}, not {_RIGHT[operation.name]}, with {legend}."
        yield _suspect("dropped-term", note, backward)


def _of_sums(request: Request) -> Iterator[Suspect]:
    operation = request.operation
    for fmt in narrow_formats(request):
        note = f"Its backward pass adds the row up in {fmt}."
        for add in (models.add_in_turn(fmt), models.add_in_pairs(fmt)):
            yield _suspect("narrow-sum", note, partial(_backward_with, operation, add))
    for words, kept in heads():
        note = f"The sum in its backward pass leaves out {words}."
        add = models.on_first(row_sums, kept)
        yield _suspect("dropped-tail", note, partial(_backward_with, operation, add))


def _of_statistics(request: Request) -> Iterator[Suspect]:
    operation = request.operation
    if not operation.is_norm:
        return
    saved = "the mean and 1/sqrt(variance + eps)" if operation.is_centred else "its factor"
    for fmt in narrow_formats(request):
        note = f"It saves {saved} for the backward pass in {fmt}."
        gradient = partial(_with_statistics_in, fmt, operation)
        yield predicting("narrow-statistics", note, GRADIENT, gradient)


def _with_statistics_in(fmt: Format, operation: RowOperation, block: Block) -> Floats:
    exact = block.exact
    assert exact.upstream is not None
    assert exact.factor is not None
    mean = fmt.round(row_means(exact.x)) if operation.is_centred else 0.0
    factor = fmt.round(exact.factor)
    return _backward_with(operation, row_sums, (exact.x - mean) * factor, exact.upstream, factor)


def _backward_with(
    operation: RowOperation, add: Reduction, y: Floats, g: Floats, r: Floats
) -> Floats:
    if operation.is_log:
        return np.asarray(g - np.exp(y) * add(g))
    if not operation.is_norm:
        return y * (g - add(g * y))
    projected = g - y * add(g * y) / y.shape[1]
    if operation.is_centred:
        projected = projected - add(g) / y.shape[1]
    return np.asarray(r * projected)
