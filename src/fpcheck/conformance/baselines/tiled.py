"""The large trials of a baseline. Each repeats a small trial, its *tile*, to keep the file small.

A tile's sizes are odd primes, so an index that wraps at a power of two finds other numbers.
"""

import lzma
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np

from fpcheck.conformance.baselines.differences import NO_SUCH_PASS, Rerun
from fpcheck.conformance.baselines.exact_results import exact_results_of_repeats
from fpcheck.conformance.checks import NoAnswer, engine_failed
from fpcheck.conformance.coverage import Coverage
from fpcheck.conformance.pacing import (
    WARM_UP_SHAPES,
    Pacer,
    TimedEngine,
    TooLarge,
    intermediate_shape,
)
from fpcheck.conformance.trials import families, fillings
from fpcheck.conformance.trials.fillings import Generator, LayerPass
from fpcheck.conformance.trials.shapes import LONGEST, Shape, cube, on_each_axis
from fpcheck.conformance.trials.trial import Trial
from fpcheck.harness.hex_text import MAX_NUMBERS
from fpcheck.reference import Arithmetic, BadInput, Format, Layer, Network, RoundedActivation
from fpcheck.reference.accumulation.declaration import DIRECTIONS, Direction
from fpcheck.reference.arithmetic.operations import storable
from fpcheck.reference.arrays import Floats

_TILE_SHAPE = Shape(29, 61, 53)
# Which tile is repeated to which shapes. A slow engine gets through the first lines only.
_PLAN = [
    ("ordinary", [cube(32), cube(64), cube(65), cube(128), cube(131)]),
    ("ordinary", on_each_axis(2049, 3, 4) + on_each_axis(LONGEST, 2, 3)),
    ("ordinary", [cube(256), cube(257)]),
    ("extreme", [cube(64), cube(257), *on_each_axis(2049, 3, 4)]),
    ("ordinary", on_each_axis(4161, 65, 65) + on_each_axis(LONGEST, 32, 32)),
    ("ordinary", [Shape(1, 1024, 512)]),
    ("extreme", [Shape(1, 1024, 512)]),
    ("ordinary", [Shape(3, 1024, 1024), Shape(1100, 64, 300), cube(512), Shape(515, 577, 513)]),
]

Size = Annotated[int, msgspec.Meta(ge=1, le=MAX_NUMBERS)]
Answers = dict[Direction, Floats | NoAnswer]


class Product(msgspec.Struct, omit_defaults=True):
    """`shape` is the batch, inputs and outputs. Results are xz-compressed little-endian float64."""

    tile: str
    shape: tuple[Size, Size, Size]
    forward: bytes
    backward: bytes | None = None


class Recording(msgspec.Struct):
    """For one format: the tiles by name, and the engine's results on their repeats."""

    tiles: Annotated[dict[str, dict[str, Any]], msgspec.Meta(min_length=1)]
    products: list[Product]


def record(
    engine: TimedEngine, activation: RoundedActivation, seconds: float
) -> tuple[dict[str, Any], Coverage]:
    """A `Recording` as JSON, of the trials that fit in `seconds` of the engine's own time."""
    rng = np.random.default_rng(0)
    tiles = {"ordinary": _ordinary_tile(activation, rng), "extreme": _extreme_tile(activation, rng)}
    paced = _PacedEngine(engine, tiles["ordinary"], seconds)
    products = []
    for name, shapes in _PLAN:
        for shape in shapes:
            trial = _repeated(tiles[name], shape)
            answers = paced.answers(trial)
            if answers is not None:
                packed = _pack_answers(engine, trial, answers)
                products.append(Product(tile=name, shape=shape, **packed))
    stored_tiles = {name: tile.as_json() for name, tile in tiles.items()}
    recording = Recording(tiles=stored_tiles, products=products)
    return msgspec.json.decode(msgspec.json.encode(recording)), paced.coverage


def run_again(
    engine: TimedEngine, recording: Recording, seconds: float, compare: Callable[[Rerun], None]
) -> tuple[Format, Coverage]:
    """Run the recorded products again, as far as `seconds` of the engine's own time allow."""
    tiles = {name: Trial.from_json(stored) for name, stored in recording.tiles.items()}
    first_tile = next(iter(tiles.values()))
    fmt, paced = first_tile.network.format, _PacedEngine(engine, first_tile, seconds)
    for product in recording.products:
        if product.tile not in tiles:
            raise BadInput(f"there is no tile {product.tile[:40]!r}")
        tile = tiles[product.tile]
        trial = _repeated(tile, Shape(*product.shape))
        answers = paced.answers(trial)
        if answers is None:
            continue
        label = f"{fmt} {product.tile} ({trial.describe()})"
        for direction, packed in zip(DIRECTIONS, (product.forward, product.backward), strict=True):
            if packed is not None:
                rerun = Rerun(
                    label=label,
                    trial=trial,
                    direction=direction,
                    recorded=_unpack(packed, trial.result_shape(direction)),
                    present=answers.get(direction, NO_SUCH_PASS),
                    exact=partial(exact_results_of_repeats, tile, trial, direction),
                )
                compare(rerun)
    return fmt, paced.coverage


def _ordinary_tile(activation: RoundedActivation, rng: Generator) -> Trial:
    """In every other sum a large pair cancels, so that the accumulator's last bits show."""
    batch, inputs, outputs = _TILE_SHAPE
    weights = families.ordinary(rng, (outputs, inputs)) / 8
    bias = families.ordinary(rng, (outputs,))
    x = families.ordinary(rng, (batch, inputs))
    upstream = families.ordinary(rng, (batch, outputs))

    large = 2.0 ** min(10, activation.format.emax - 4)
    weights[1::2, 3], weights[1::2, 20] = large, -large  # terms 3 and 20 of the forward sums
    x[:, 20] = x[:, 3]
    weights[4, 1::2], weights[22, 1::2] = large, -large  # terms 4 and 22 of the backward sums
    upstream[:, 22] = upstream[:, 4]
    return Trial.of(activation, [(weights, bias)], x=x, upstream=upstream)


def _extreme_tile(activation: RoundedActivation, rng: Generator) -> Trial:
    """Subnormal and huge numbers. A few rows, but not the first, hold ∞ or NaN."""
    layer = LayerPass(
        activation=activation, arithmetic=Arithmetic(), direction="forward", shape=_TILE_SHAPE
    )
    trial = fillings.extremes(layer, rng)
    x = trial.x.copy()
    x[1::5, 7] = storable(activation.format, np.resize([np.inf, np.nan, -np.inf], len(x[1::5])))
    return Trial(network=trial.network, x=x, upstream=x[:, : _TILE_SHAPE.units])


def _repeated(tile: Trial, shape: Shape) -> Trial:
    """The tile's numbers, repeated along each axis until the forward pass has that shape."""
    if shape.largest_matrix > MAX_NUMBERS or tile.network.depth > 1:
        raise BadInput(f"a product is not one layer of at most {MAX_NUMBERS:,} numbers a matrix")
    (small,) = tile.network.layers
    rows = np.arange(shape.batch) % len(tile.x)
    inputs = np.arange(shape.terms) % small.inputs
    outputs = np.arange(shape.units) % small.outputs
    layer = Layer.from_dense(small.dense()[outputs][:, inputs], small.bias[outputs])
    return Trial(
        network=Network(tile.network.activation, [layer]),
        x=tile.x[rows][:, inputs],
        upstream=tile.upstream[rows][:, outputs],
    )


def _pack_answers(engine: TimedEngine, trial: Trial, answers: Answers) -> dict[str, bytes]:
    packed: dict[str, bytes] = {}
    for direction, answer in answers.items():
        if isinstance(answer, NoAnswer):
            raise engine_failed(engine.name, answer, trial, direction)
        packed[direction] = lzma.compress(answer.astype("<f8").tobytes(), preset=1)
    return packed


def _unpack(packed: bytes, shape: tuple[int, int]) -> Floats:
    size = 8 * shape[0] * shape[1]
    decompressor = lzma.LZMADecompressor(memlimit=2**27)
    try:
        content = decompressor.decompress(packed, max_length=size + 1)
    except lzma.LZMAError as error:
        raise BadInput(f"results do not unpack: {error}") from None
    if len(content) != size or not decompressor.eof:
        raise BadInput(f"results are not of shape {shape}")
    return np.frombuffer(content, "<f8").reshape(shape)


class _PacedEngine:
    """Runs trials as far as the engine has time. Repeats of `tile` serve to time it."""

    def __init__(self, engine: TimedEngine, tile: Trial, seconds: float) -> None:
        self._directions = engine.directions
        self._tile = tile
        self._pacer = Pacer(engine, seconds)
        self.coverage = Coverage(passes=len(self._directions))
        for shape in WARM_UP_SHAPES:
            for direction in self._directions:
                self._pacer.warm_up(_repeated(tile, shape), direction)

    def answers(self, trial: Trial) -> Answers | None:
        """None if the trial was not run."""
        shape = Shape.of(trial, "forward")
        self._time_smaller_shapes(shape)
        answers = self._run(trial) if self._has_time_for(shape) else None
        if answers is None:
            self.coverage.left_out.append(shape)
        else:
            self.coverage.ran.append(shape)
        return answers

    def _time_smaller_shapes(self, shape: Shape) -> None:
        """Work up to a shape that is far from all that have been timed."""
        if self._pacer.can_estimate("forward", shape):
            return
        smaller = intermediate_shape(shape)
        self._time_smaller_shapes(smaller)
        if self._has_time_for(smaller):
            self._run(_repeated(self._tile, smaller))

    def _has_time_for(self, shape: Shape) -> bool:
        shapes = {"forward": shape, "backward": shape.transposed()}
        return all(
            self._pacer.has_time_for(direction, shapes[direction]) for direction in self._directions
        )

    def _run(self, trial: Trial) -> Answers | None:
        answers: Answers = {}
        for direction in self._directions:
            answer = self._pacer.run(trial, direction)
            if isinstance(answer, TooLarge):
                self.coverage.gave_up = answer.reason
                return None
            answers[direction] = answer
        return answers
