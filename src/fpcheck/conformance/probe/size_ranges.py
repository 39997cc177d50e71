"""The order of an engine's sums, by direction, batch size and number of terms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fpcheck.conformance.expectations import run_engine
from fpcheck.conformance.probe.experiments import ROWS, Bench
from fpcheck.conformance.trials.families import masked_sums, ordinary
from fpcheck.conformance.trials.trial import Trial
from fpcheck.reference import Arithmetic, DeclaredEngine
from fpcheck.reference.accumulation.declaration import BIAS_PLACES, Direction
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.arrays import Floats, same_bits

_LANES = [
    f"lanes({2**k}{join}{tail})"
    for k in range(1, 8)
    for join in ("", ", tree", ", fold")[: 1 if k == 1 else 3]
    for tail in ("", ", tail")
]
ORDERS = (
    *("left-to-right", "right-to-left", "pairwise", "pairwise(adjacent)", "pairwise(long-first)"),
    *_LANES,
    *(f"blocks({size})" for size in (2, 3, 4, 8, 16, 32, 64, 96, 128, 192, 256, 384, 512, 1024)),
    *(f"lanes({size})" for size in (3, 6, 12)),
)
TERMS = (3, 7, 13, 37, 64, 150, 600, 1100)
BATCHES = {1: (1, 1), 4: (2, 8), 40: (9, None)}  # each size that is tried, and what it stands for

Way = dict[str, Any]  # an order, a place for the bias, and whether to fuse
OPEN: Way = {"order": UNSPECIFIED, "bias": UNSPECIFIED, "fma": UNSPECIFIED}

Sighting = tuple[Trial, Floats]


@dataclass
class Stretch:
    """Sums from `first` to `last` terms, and the plainest way that gives the results seen there."""

    direction: Direction
    batch: int
    first: int
    base: Arithmetic = field(repr=False)
    last: int | None = None
    way: Way = field(default_factory=lambda: OPEN)
    tried: list[int] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list, repr=False)

    def gives(self, way: Way, sightings: Sequence[Sighting]) -> bool:
        if way == OPEN:
            return False
        engine = DeclaredEngine(replace(self.base, **way))
        results = ((run_engine(engine, trial, self.direction), got) for trial, got in sightings)
        return all(((ours == got) | same_bits(ours, got)).all() for ours, got in results)

    def allows(self, way: Way) -> bool:
        return way == self.way or (self.way != OPEN and self.gives(way, self.sightings))

    def ways(self, sightings: Sequence[Sighting], fma: Sequence[bool]) -> Iterator[Way]:
        """The first sighting has no bias and exact products, so it rules out orders cheaply."""
        for order in ORDERS:
            if self.gives({"order": order, "flushes_subnormals": False}, sightings[:1]):
                places = 3 + order.startswith("blocks") if self.direction == "forward" else 1
                for bias in BIAS_PLACES[:places]:
                    ways = ({"order": order, "bias": bias, "fma": it} for it in fma)
                    yield from (it for it in ways if self.gives(it, sightings[1:]))


def _look(bench: Bench, terms: int, batch: int) -> list[Sighting]:
    """Sums that reveal their order: masked ones, those with a larger mask, and ordinary ones."""
    fmt, rng, sightings = bench.format, bench.rng, []
    for turn in range(5):
        weights, values = (
            masked_sums(fmt, rng, ROWS, terms + bool(turn))[0],
            np.ones((batch, terms)),
        )
        if turn in (2, 3):  # the mask is a product now, and so in one place for all rows
            is_mask = np.abs(weights[0]) > 1
            weights = np.where(
                is_mask, weights[0], np.abs(weights).clip(0, 2.0 ** max(fmt.emin, -40))
            )
            values[:, is_mask[:terms]] = 1 if is_mask[-1] else 2.0 ** min(fmt.emax, 24)
        elif turn == 4:
            weights, values = ordinary(rng, weights.shape), ordinary(rng, values.shape)
        trial = bench.trial(weights[:, :terms], values, weights[:, -1] * bool(turn))
        rows = sorted({0, batch - 1})
        few = Trial(trial.network, trial.x[rows], trial.upstream[rows])
        sightings.append((few, bench.run(trial)[rows]))
    return sightings


def stretches(bench: Bench, base: Arithmetic, batch: int, fma: Sequence[bool]) -> list[Stretch]:
    """Follow one way up the sizes for as long as it fits, and bisect for where it ends."""
    found, last = [Stretch(bench.direction, batch, 1, base)], 0
    for terms in TERMS:
        now, seen = found[-1], _look(bench, terms, batch)
        if not now.gives(now.way, seen):
            ways = now.ways(seen, fma)
            plainest = next(ways, OPEN)
            others = (it for group in ([plainest], ways) for it in group)
            shared = next((it for it in others if not last or now.allows(it)), None)
            if shared is None:
                end = terms
                while end - last > 1:
                    middle = (last + end) // 2
                    sightings = _look(bench, middle, batch)
                    is_old = now.gives(now.way, sightings) or (
                        now.way == OPEN and not now.gives(plainest, sightings)
                    )
                    last, end = (middle, end) if is_old else (last, middle)
                now.last = last
                found.append(now := Stretch(bench.direction, batch, end, base))
            now.way = shared or plainest
        now.sightings += seen
        now.tried.append(terms)
        last = terms
    return found


def is_regular(found: Sequence[Stretch]) -> bool:
    """Whether all is explained, with one change of way at most. More are seldom a whole pattern."""
    runs = Counter((it.direction, it.batch) for it in found)
    return max(runs.values()) <= 2 and all(it.way != OPEN for it in found)


def by_shape(base: Arithmetic, found: Sequence[Stretch]) -> Arithmetic:
    """One way for all sums if there is one; else the commonest, and an entry for each exception."""
    ways = [it.way for it in reversed(found) if it.direction == "forward"]
    ways = [way for place, way in enumerate(ways) if way not in ways[:place]]
    exceptions = [[it for it in found if not _covers(way, it)] for way in ways]
    main, rest = min(zip(ways, exceptions, strict=True), key=lambda pair: len(pair[1]))
    entries: list[dict[str, Any]] = []
    for it in rest:
        keys = [key for key in main if key != "bias" or it.direction == "forward"]
        entry = {
            "direction": it.direction,
            "terms": (it.first, it.last),
            "batch": BATCHES[it.batch],
        }
        entry |= {key: it.way[key] for key in keys if it.way[key] != main[key]}
        for earlier in entries:
            least, most = earlier["batch"]
            if most == BATCHES[it.batch][0] - 1 and earlier | {"batch": 0} == entry | {"batch": 0}:
                earlier["batch"] = least, BATCHES[it.batch][1]
                break
        else:
            entries.append(entry)
    when = [{key: value for key, value in it.items() if value != (1, None)} for it in entries]
    if len(when) == 2 and when[0] | {"direction": "backward"} == when[1] != when[0]:
        when = [{key: value for key, value in when[0].items() if key != "direction"}]
    return replace(base, **main, when=[*base.when, *when])


def _covers(way: Way, stretch: Stretch) -> bool:
    is_backward = stretch.direction == "backward"
    return stretch.allows(way | {"bias": "last"} if is_backward else way)
