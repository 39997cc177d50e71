"""The likely cause of a failure: the suspect engine that gives the same wrong results."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from fpcheck.props.engines import families
from fpcheck.props.engines.checks import Failure, Mishap, Subject, is_fixed, run_engine
from fpcheck.props.engines.trials import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine, Format, FpcheckError, Layer, Network
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.reference.declared.arithmetic import Direction
from fpcheck.reference.declared.orders import UNSPECIFIED
from fpcheck.reference.formats import get_format
from fpcheck.reference.operations import multiply

_FLOAT32 = get_format("float32")

Suspects = list[tuple[str, DeclaredEngine]]


class _Truncating(DeclaredEngine):
    cause = "results are truncated toward zero, not rounded to nearest"

    def _round(self, fmt: Format, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            quantum = np.maximum(np.frexp(values)[1] - 1, fmt.emin) - fmt.mantissa_bits
            return fmt.round(np.ldexp(self._whole(np.ldexp(values, -quantum)), quantum))

    def _whole(self, steps: Floats) -> Floats:
        return np.trunc(steps)


class _TiesAway(_Truncating):
    cause = "ties round away from zero, not to even"

    def _whole(self, steps: Floats) -> Floats:
        return np.where(np.abs(steps) % 1 == 0.5, steps + np.sign(steps) / 2, np.rint(steps))


class _RoundingTwice(DeclaredEngine):
    cause = "a result is rounded twice, first to a wider type and then to the format"

    def _round(self, fmt: Format, values: Floats) -> Floats:
        if fmt.mantissa_bits < _FLOAT32.mantissa_bits:
            return fmt.round(_FLOAT32.round(values))
        return fmt.round((np.array(values).view(np.int64) + 2 & ~3).view(np.float64))


class _SlopeFromOutput(DeclaredEngine):
    cause = "σ′ is computed from the rounded output of σ, not from its input"

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        y, slope = network.activation.value_and_derivative(pre)
        with np.errstate(all="ignore"):
            ways = {"tanh": 1 - y * y, "sigmoid": y * (1 - y), "elu": np.where(y > 0, 1, y + 1)}
        return network.format.round(ways.get(network.activation.name, slope))


class _SlopeAtOutput(DeclaredEngine):
    cause = "σ′ is evaluated at the output of σ, not at its input"

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return network.activation.derivative(network.activation.value(pre))


class _RightSlope(DeclaredEngine):
    cause = "σ′(0) is the slope on the right, as if ReLU′(0) were 1"

    def _slopes(self, network: Network, pre: Floats) -> Floats:
        return network.activation.derivative(np.where(pre == 0, network.format.smallest, pre))


class _LosingNan(DeclaredEngine):
    cause = "σ turns NaN into 0"

    def _values(self, network: Network, pre: Floats) -> Floats:
        return np.where(np.isnan(pre), 0.0, super()._values(network, pre))


class _Masking(DeclaredEngine):
    cause = "a gradient is masked where σ′ is 0, so ∞⊗0 gives 0 and not NaN"

    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        return np.where(slopes == 0, 0.0, super()._step_back(fmt, layer, gradient, slopes))


class _SlopeFirst(DeclaredEngine):
    cause = "σ′ is multiplied in before the backward sum, not after it"

    def _step_back(self, fmt: Format, layer: Layer, gradient: Floats, slopes: Floats) -> Floats:
        rows = []
        for y, slope in zip(gradient, slopes, strict=True):
            terms = self._terms(fmt, y[:, None], layer.dense(), slope).T
            rows.append(self.sums(fmt, "backward", _summing(terms.shape[1]), terms)[:, 0])
        return np.array(rows)

    def _terms(self, fmt: Format, y: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, y, multiply(fmt, weights, slope))


class _SlopeOnUpstream(_SlopeFirst):
    def _terms(self, fmt: Format, y: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, multiply(fmt, y, slope), weights)


class _SlopeOnProducts(_SlopeFirst):
    def _terms(self, fmt: Format, y: Floats, weights: Floats, slope: Floats) -> Floats:
        return multiply(fmt, multiply(fmt, y, weights), slope)


def _summing(terms: int) -> Layer:
    return Layer.from_dense(np.ones((1, terms)), [0.0])


class _SkippingZeros(DeclaredEngine):
    cause = "zero weights are skipped, so 0⊗∞ and 0⊗NaN do not give NaN"

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        columns = [
            super(_SkippingZeros, self).sums(
                fmt, direction, Layer.from_dense([row], [bias]), np.where(row == 0, 0.0, values)
            )
            for row, bias in zip(layer.dense(), layer.bias, strict=True)
        ]
        return np.hstack(columns)


class _Dropping(DeclaredEngine):
    """Leaves out the terms after the last whole vector, or with no `lanes` the bias."""

    def __init__(self, arithmetic: Arithmetic, direction: Direction, lanes: int) -> None:
        super().__init__(arithmetic)
        self.direction, self.lanes = direction, lanes

    def sums(self, fmt: Format, direction: Direction, layer: Layer, values: Floats) -> Floats:
        if direction == self.direction:
            kept = layer.inputs - layer.inputs % (self.lanes or 1) or layer.inputs
            weights = layer.dense() * (np.arange(layer.inputs) < kept)
            layer = Layer.from_dense(weights, layer.bias * bool(self.lanes))
        return super().sums(fmt, direction, layer, values)


def _changes_of_sums(fmt: Format, direction: Direction) -> Iterator[tuple[str, dict[str, Any]]]:
    the_sum = f"the {direction} sum"
    yield f"{the_sum} runs in reverse", {"order": "right-to-left"}
    yield f"{the_sum} runs left to right", {"order": "left-to-right"}
    yield f"{the_sum} fuses each product with its addition (FMA)", {"fma": True}
    yield f"{the_sum} rounds each product before it is added (no FMA)", {"fma": False}
    for wide in dict.fromkeys([fmt.name, "float32", "float64"]):
        yield f"{the_sum} is accumulated in {wide}", {"accumulator": wide}
        words = f"{the_sum} is accumulated in {wide}, from products rounded to {fmt}"
        yield words, {"accumulator": wide, "rounds_products": True}
        words = f"{the_sum} is accumulated in {wide}, and the bias added after rounding"
        yield words, {"accumulator": wide, "bias": "after-rounding"}
    for place, words in (
        ("first", "first"),
        ("last", "last"),
        ("after-rounding", "after rounding"),
    ):
        yield f"the bias is added {words}", {"bias": place}
    for order in ("pairwise", "pairwise(adjacent)", "pairwise(long-first)"):
        yield f"{the_sum} is pairwise", {"order": order}
    for size in (2**k for k in range(1, 11)):
        yield f"{the_sum} runs in blocks of {size}", {"order": f"blocks({size})"}
        for options in ("", ", tree", ", fold", ", tail", ", tree, tail", ", fold, tail") * (
            size <= 64
        ):
            yield f"{the_sum} runs in {size} lanes", {"order": f"lanes({size}{options})"}


def _suspects(
    arithmetic: Arithmetic, fmt: Format, direction: Direction
) -> Iterator[tuple[str, DeclaredEngine]]:
    for way in dict.fromkeys([direction, "forward"]):
        for cause, change in _changes_of_sums(fmt, way):
            for entry in (change | {"direction": way}, change):
                yield cause, DeclaredEngine(replace(arithmetic, when=[*arithmetic.when, entry]))
    habits: dict[str, dict[str, Any]] = {
        "subnormal inputs are read as zero": {"flushes_subnormals": "inputs"},
        "subnormal results are flushed to zero": {"flushes_subnormals": "outputs"},
        "subnormal inputs and results are flushed to zero": {"flushes_subnormals": True},
        "subnormals are not flushed": {"flushes_subnormals": False},
        "overflow saturates at the largest value": {"saturates": True},
        "overflow does not saturate": {"saturates": False},
    }
    for cause, change in habits.items():
        yield cause, DeclaredEngine(replace(arithmetic, **change))
    rounding = _TiesAway, _Truncating, _RoundingTwice, _SkippingZeros
    slopes = _RightSlope, _SlopeFromOutput, _SlopeAtOutput, _Masking, _LosingNan
    for suspect in (*rounding, *slopes, _SlopeFirst, _SlopeOnUpstream, _SlopeOnProducts):
        yield suspect.cause, suspect(arithmetic)
    yield "the bias is left out", _Dropping(arithmetic, "forward", 0)
    for lanes in (2**k for k in range(10, 0, -1)):
        cause = f"the {direction} sum drops the terms after its last whole run of {lanes}"
        yield cause, _Dropping(arithmetic, direction, lanes)


def _same_shape(trial: Trial) -> list[Trial]:
    rng = np.random.default_rng(0)
    activation, batch = trial.network.activation, len(trial.x)
    return [families.plain(activation, rng, trial.widths, batch) for _ in range(6)]


def _evidence(trial: Trial) -> Iterator[Trial]:
    """Fresh trials, on which suspects that agree on the failure part ways."""
    chosen, rng = [trial.network.activation], np.random.default_rng(0)
    wider = [2 * it + 3 for it in trial.widths]
    yield families.plain(chosen[0], rng, wider, len(trial.x))
    yield from islice(families.random(chosen, rng), 8)
    for family in (families.cancellation, families.subnormals, families.ties):
        yield from islice(family(chosen, rng), 1, None, 7)


def _agrees(suspect: DeclaredEngine, trial: Trial, direction: Direction, got: Floats) -> bool:
    try:
        theirs = run_engine(suspect, trial, direction)
    except FpcheckError:  # as when its accumulator is narrower than the format
        return False
    return bool(((theirs == got) | same_bits(theirs, got)).all())


def _likeliest(
    subject: Subject, arithmetic: Arithmetic, shrunk: Failure, original: Failure
) -> str | None:
    trial, direction, declared = shrunk.trial, shrunk.direction, arithmetic
    if not is_fixed(arithmetic, trial, direction):  # any one reading will do for a small trial
        plainest: dict[str, Any] = {"order": "left-to-right", "bias": "last", "fma": False}
        fixed = {key: it for key, it in plainest.items() if getattr(arithmetic, key) == UNSPECIFIED}
        arithmetic = replace(arithmetic, excess_precision=False, when=(), **fixed)

    def agreeing(suspects: Suspects, trial: Trial) -> Suspects:
        got = subject.run(trial, direction)
        if isinstance(got, Mishap):
            return []
        return [it for it in suspects if _agrees(it[1], trial, direction, got)]

    suspects = agreeing(list(_suspects(arithmetic, trial.network.format, direction)), trial)
    for other in _same_shape(trial):
        left = agreeing(suspects, other)
        suspects = left if is_fixed(declared, other, direction) else left or suspects
    if not suspects:
        return None
    left = agreeing(suspects, original.trial)
    suspects, doubt = left or suspects, "" if left else " (judged on the shrunk case alone)"
    for other in _evidence(trial):
        if len({cause for cause, _ in suspects}) == 1:
            break
        suspects = agreeing(suspects, other) or suspects
    return suspects[0][0] + doubt


def _symptom(failure: Failure) -> str:
    network = failure.trial.network
    if not network.format.contains(failure.got):
        return f"the result is not rounded to {network.format}"
    if network.depth > 1:
        symbol = "σ" if failure.direction == "forward" else "σ′"
        return f"no known fault fits; it takes two layers, so suspect {symbol}, or excess precision"
    return "no known fault fits"


def name_cause(subject: Subject, arithmetic: Arithmetic, shrunk: Failure, original: Failure) -> str:
    """In words. Sizes that shrinking could not reduce are part of the cause."""
    if shrunk.mishap:
        cause = f"the engine {shrunk.mishap.message}"
    else:
        cause = _likeliest(subject, arithmetic, shrunk, original) or _symptom(shrunk)
    widest, batch = max(shrunk.trial.widths), len(shrunk.trial.x)
    needs = [f"a width of {widest}"] * (widest > 4) + [f"a batch of {batch}"] * (batch > 1)
    return cause + f" (it takes {' and '.join(needs)})" * bool(needs and shrunk.kind != "hung")
