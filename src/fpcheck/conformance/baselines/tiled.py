"""The large trials of a baseline. Each repeats one small trial, so that the file stays small.

Its sizes are odd primes, so an index that wraps at a power of two finds other numbers.
"""

import lzma
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec
import numpy as np

from fpcheck.conformance.baselines.differences import NO_SUCH_PASS, Difference, differences
from fpcheck.conformance.checks import Mishap
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.pacing import WARM_UP, NotRun, Pacer, stepping_stone
from fpcheck.conformance.probe.experiments import EngineFailed
from fpcheck.conformance.trials import families, fillings
from fpcheck.conformance.trials.shapes import LONGEST, Shape, on_each_axis
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.hex_text import MAX_NUMBERS
from fpcheck.reference import Arithmetic, BadInput, Format, Layer, Network, RoundedActivation
from fpcheck.reference.accumulation.declaration import DIRECTIONS, Direction
from fpcheck.reference.arrays import Floats

_TILE = Shape(29, 61, 53)
_CUBES = [Shape(size, size, size) for size in (32, 64, 65, 128, 131, 256, 257)]
_PLAN = [
    *(("ordinary", shape) for shape in _CUBES[:5]),
    *(("ordinary", shape) for shape in on_each_axis(2049, 3, 4) + on_each_axis(LONGEST, 2, 3)),
    *(("ordinary", shape) for shape in _CUBES[5:]),
    *(("extreme", shape) for shape in (_CUBES[1], _CUBES[-1], *on_each_axis(2049, 3, 4))),
    *(("ordinary", shape) for shape in on_each_axis(4161, 65, 65) + on_each_axis(LONGEST, 32, 32)),
    *((name, Shape(1, 1024, 512)) for name in ("ordinary", "extreme")),
    ("ordinary", Shape(3, 1024, 1024)),
    ("ordinary", Shape(1100, 64, 300)),
    ("ordinary", Shape(512, 512, 512)),
    ("ordinary", Shape(515, 577, 513)),
]

Size = Annotated[int, msgspec.Meta(ge=1, le=MAX_NUMBERS)]


class Product(msgspec.Struct, omit_defaults=True):
    """`shape` is the batch, inputs and outputs. Results are xz-compressed little-endian float64."""

    tile: str
    shape: tuple[Size, Size, Size]
    forward: bytes
    backward: bytes | None = None


class Recording(msgspec.Struct):
    """For one format: the small trials by name, and the engine's results on their repeats."""

    tiles: Annotated[dict[str, dict[str, Any]], msgspec.Meta(min_length=1)]
    products: list[Product]


def _ordinary_tile(activation: RoundedActivation, rng: np.random.Generator) -> Trial:
    """In every other sum a large pair cancels, so that the accumulator's last bits show."""
    (batch, inputs, outputs), large = _TILE, 2.0 ** min(10, activation.format.emax - 4)
    weights, bias = (
        families.ordinary(rng, (outputs, inputs)) / 8,
        families.ordinary(rng, (outputs,)),
    )
    x, upstream = families.ordinary(rng, (batch, inputs)), families.ordinary(rng, (batch, outputs))
    weights[1::2, 3], weights[1::2, 20], x[:, 20] = large, -large, x[:, 3]
    weights[4, 1::2], weights[22, 1::2], upstream[:, 22] = large, -large, upstream[:, 4]
    return Trial.of(activation, [(weights, bias)], x, upstream)


def _extreme_tile(activation: RoundedActivation, rng: np.random.Generator) -> Trial:
    """Subnormal and huge numbers. A few rows, but not the first, hold ∞ or NaN."""
    trial = fillings.extremes(fillings.Blank(activation, Arithmetic(), "forward", _TILE), rng)
    x = trial.x.copy()
    x[1::5, 7] = activation.format.round(np.resize([np.inf, np.nan, -np.inf], len(x[1::5])))
    return Trial(trial.network, x, x[:, : _TILE.units])


def _repeated(tile: Trial, shape: Shape) -> Trial:
    if shape.largest_matrix > MAX_NUMBERS or tile.network.depth > 1:
        raise BadInput(f"a product is not one layer of at most {MAX_NUMBERS:,} numbers a matrix")
    (layer,), sizes = tile.network.layers, (len(tile.x), *tile.widths)
    rows, inputs, outputs = (np.arange(new) % old for new, old in zip(shape, sizes, strict=True))
    large = Layer.from_dense(layer.dense()[outputs][:, inputs], layer.bias[outputs])
    network = Network(tile.network.activation, [large])
    return Trial(network, tile.x[rows][:, inputs], tile.upstream[rows][:, outputs])


def _packed(results: Floats) -> bytes:
    return lzma.compress(results.astype("<f8").tobytes(), preset=1)


def _unpacked(packed: bytes, shape: tuple[int, int]) -> Floats:
    unpacker, size = lzma.LZMADecompressor(memlimit=2**27), 8 * shape[0] * shape[1]
    try:
        content = unpacker.decompress(packed, max_length=size + 1)
    except lzma.LZMAError as error:
        raise BadInput(f"results do not unpack: {error}") from None
    if len(content) != size or not unpacker.eof:
        raise BadInput(f"results are not of shape {shape}")
    return np.frombuffer(content, "<f8").reshape(shape)


class _PacedEngine:
    """Runs repeated trials as far as the engine has time."""

    def __init__(self, subject: Engine, tile: Trial, seconds: float) -> None:
        self._subject, self._tile, self._pacer = subject, tile, Pacer(subject, seconds)
        self.coverage = Coverage(len(subject.directions))
        for shape in WARM_UP:
            for direction in subject.directions:
                self._pacer.warm_up(_repeated(tile, shape), direction)

    def _passes(self, shape: Shape) -> Iterator[tuple[Direction, Shape]]:
        backward = Shape(shape.batch, shape.units, shape.terms)
        return zip(self._subject.directions, (shape, backward), strict=False)

    def _has_time_for(self, shape: Shape) -> bool:
        if not self._pacer.is_within_reach("forward", shape):
            smaller = stepping_stone(shape)
            if self._has_time_for(smaller):
                self._run(_repeated(self._tile, smaller))
        return all(self._pacer.has_time_for(*it) for it in self._passes(shape))

    def _run(self, trial: Trial) -> dict[Direction, Floats | Mishap] | None:
        answers = {}
        for direction in self._subject.directions:
            answer = self._pacer.run(trial, direction)
            if isinstance(answer, NotRun):
                self.coverage.breakdown = answer.reason
                return None
            answers[direction] = answer
        return answers

    def answers(self, trial: Trial) -> dict[Direction, Floats | Mishap] | None:
        """None if the trial was not run."""
        shape = Shape.of(trial, "forward")
        answers = self._run(trial) if self._has_time_for(shape) else None
        (self.coverage.left_out if answers is None else self.coverage.ran).append(shape)
        return answers


def record(
    subject: Engine, activation: RoundedActivation, seconds: float
) -> tuple[dict[str, Any], Coverage]:
    """A `Recording` as JSON, of the trials that fit in `seconds` of the engine's own time."""
    rng = np.random.default_rng(0)
    tiles = {"ordinary": _ordinary_tile(activation, rng), "extreme": _extreme_tile(activation, rng)}
    engine, products = _PacedEngine(subject, tiles["ordinary"], seconds), []
    for name, shape in _PLAN:
        trial, results = _repeated(tiles[name], shape), []
        for direction, answer in (engine.answers(trial) or {}).items():
            if isinstance(answer, Mishap):
                raise EngineFailed(
                    f"{subject.name} {answer.message} ({direction}, {trial.describe()})"
                )
            results.append(_packed(answer))
        if results:
            products.append(Product(name, (shape.batch, shape.terms, shape.units), *results))
    recording = Recording({name: tile.as_json() for name, tile in tiles.items()}, products)
    return msgspec.json.decode(msgspec.json.encode(recording)), engine.coverage


def compare(
    subject: Engine, recording: Recording, seconds: float
) -> tuple[Format, list[Difference], Coverage]:
    tiles = {name: Trial.from_json(stored) for name, stored in recording.tiles.items()}
    first = next(iter(tiles.values()))
    fmt, engine = first.network.format, _PacedEngine(subject, first, seconds)
    found: list[Difference] = []
    for product in recording.products:
        if product.tile not in tiles:
            raise BadInput(f"there is no tile {product.tile[:40]!r}")
        trial = _repeated(tiles[product.tile], Shape(*product.shape))
        label, answers = f"{fmt} {product.tile} ({trial.describe()})", engine.answers(trial)
        for direction, packed in zip(DIRECTIONS, (product.forward, product.backward), strict=True):
            if packed is not None and answers is not None:
                was = _unpacked(packed, trial.result_shape(direction))
                now = answers.get(direction, NO_SUCH_PASS)
                found += differences(fmt, label, direction, was, now)
    return fmt, found, engine.coverage
