"""`fpcheck probe`: an engine's arithmetic, read off its results and checked on fresh trials."""

import pprint
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from fpcheck.engines.experiments import Bench, activation_error, candidates_of
from fpcheck.engines.subjects import DEFAULT_SECONDS, Engine, Terms
from fpcheck.names import AnyPath
from fpcheck.progress import progress_bar
from fpcheck.props.documents import document, write_document
from fpcheck.props.engines import survival
from fpcheck.props.engines.checks import Failure as _Failure
from fpcheck.props.engines.checks import Mishap, Subject, check
from fpcheck.props.engines.conformance import conform, drawn_trials
from fpcheck.props.engines.families import FAMILIES, Activations
from fpcheck.props.engines.trials import Trial
from fpcheck.props.results import Result
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.declared.arithmetic import Direction
from fpcheck.reference.declared.orders import UNSPECIFIED
from fpcheck.reference.files import require_writable
from fpcheck.summary import aligned

TERMS = (3, 7, 13, 37, 64, 150, 600, 1100)
BATCHES = (1, 4, 40)
OPEN: dict[str, Any] = {"order": UNSPECIFIED, "bias": UNSPECIFIED, "fma": UNSPECIFIED}

Way = dict[str, Any]


class Stretch(NamedTuple):
    """Sums from `first` to `last` terms, and the ways that fit all of them. None may."""

    direction: Direction
    batch: int
    first: int
    last: int | None
    ways: list[Way]

    @property
    def way(self) -> Way:
        return self.ways[0] if self.ways else OPEN


def _stretches(bench: Bench, base: Arithmetic, batch: int, fma: Sequence[bool]) -> list[Stretch]:
    """Follow one set of ways up the sizes for as long as any fits, and bisect where it ends."""
    every, found = candidates_of(bench.direction, fma), []
    first, last, ways = 1, 1, every
    for terms in TERMS:
        left = bench.fitting(base, ways or every, terms, batch)
        if bool(left) != bool(ways) or (not ways and left):
            end = terms
            while ways and end - last > 1:
                middle = (last + end) // 2
                if narrowed := bench.fitting(base, ways[:8], middle, batch):
                    last, ways = middle, narrowed
                else:
                    end = middle
            found.append(Stretch(bench.direction, batch, first, end - 1, ways))
            first, left = end, left or bench.fitting(base, every, terms, batch)
        last, ways = terms, left
    return [*found, Stretch(bench.direction, batch, first, None, ways)]


def _by_shape(base: Arithmetic, stretches: Sequence[Stretch]) -> Arithmetic:
    """The way of forward sums at the largest batch, and an entry for each stretch that differs."""
    shared = [it for it in stretches[0].ways if all(_fits(it, other) for other in stretches)]
    main = shared[0] if shared else next(it.way for it in stretches if it.batch == BATCHES[-1])
    batches = dict(zip(BATCHES, [(1, 1), (2, BATCHES[1]), (BATCHES[1] + 1, None)], strict=True))
    entries: list[Way] = []
    for it in stretches:
        if not _fits(main, it):
            entry = {
                "direction": it.direction,
                "terms": (it.first, it.last),
                "batch": batches[it.batch],
            }
            entry |= {key: value for key, value in it.way.items() if value != main[key]}
            for earlier in entries:
                if earlier["batch"][1] == batches[it.batch][0] - 1 and earlier | {
                    "batch": 0
                } == entry | {"batch": 0}:
                    earlier["batch"] = earlier["batch"][0], batches[it.batch][1]
                    break
            else:
                entries.append(entry)
    tidy = [
        {
            key: value
            for key, value in it.items()
            if value != (1, None) and (key, it["direction"]) != ("bias", "backward")
        }
        for it in entries
    ]
    return replace(base, **main, when=tidy)


def _fits(way: Way, stretch: Stretch) -> bool:
    keys = ("order", "fma", "bias")[: 3 if stretch.direction == "forward" else 2]
    return any(all(way[key] == it[key] for key in keys) for it in stretch.ways or [OPEN])


def _guesses(
    base: Arithmetic, stretches: Sequence[Stretch], wider: Sequence[str]
) -> Iterator[Arithmetic]:
    """Declarations from the most exact to the most open."""
    exact = _by_shape(base, stretches)
    flushes = ["sometimes"] if base.flushes_subnormals else [False]
    yield exact
    if (
        exact.fixes_sums and not exact.when
    ):  # these differ only where products or sums run out of range
        for accumulator, fma in product(wider, (exact.fma, not exact.fma)):
            yield replace(exact, accumulator=accumulator, fma=fma)
        if base.flushes_subnormals:
            yield from (replace(exact, flushes_subnormals=it) for it in ("inputs", *flushes))
    for flush, excess in product(dict.fromkeys([*flushes, "sometimes"]), (False, True)):
        yield replace(base, **OPEN, flushes_subnormals=flush, excess_precision=excess)


class _Remembering:
    """An engine that runs each trial once, however many declarations it is held against."""

    def __init__(self, subject: Subject) -> None:
        self.name, self.directions, self._subject = subject.name, subject.directions, subject
        self._results: dict[tuple[int, Direction], tuple[Trial, Floats | Mishap]] = {}

    def run(self, trial: Trial, direction: Direction) -> Floats | Mishap:
        if (key := (id(trial), direction)) not in self._results:
            self._results[key] = trial, self._subject.run(trial, direction)
        return self._results[key][1]


@dataclass(frozen=True)
class Probe:
    """What `probe` found. `arithmetic` is the declaration, and `shapes` the orders seen."""

    engine: str
    format: Format
    arithmetic: Arithmetic
    fma: bool
    shapes: list[Stretch]
    unexplained: list[str]
    results: list[Result]

    @property
    def status(self) -> int:
        """The command's exit status: 3 if the declaration failed its own check."""
        return 0 if all(it.passed for it in self.results) else 3

    def as_json(self) -> dict[str, Any]:
        found = self.arithmetic
        shapes = [
            {"direction": it.direction, "batch": it.batch, "terms": [it.first, it.last]} | it.way
            for it in self.shapes
        ]
        return document(self.results) | {
            "engine": self.engine,
            "accumulator": found.accumulator_for(self.format).name,
            "fma": self.fma,
            "flushes_subnormals": bool(found.flushes_subnormals),
            "order": found.order,
            "declaration": {self.format.name: found.as_dict()},
            "shapes": shapes,
            "unexplained": self.unexplained,
        }

    def summary(self) -> list[str]:
        """The lines for a terminal. All but the declaration are comments, so all can be pasted."""
        rows: dict[tuple[str, ...], list[int]] = {}
        for it in self.shapes:
            way = (
                it.way["order"] + " with FMA" * (it.way["fma"] is True)
                if it.ways
                else "unexplained"
            )
            bias = f"bias {it.way['bias']}" * bool(it.ways and it.direction == "forward")
            terms = f"{it.first} to {it.last} terms" if it.last else f"{it.first} terms or more"
            rows.setdefault((it.direction, terms, way, bias), []).append(it.batch)
        table = [(key[0], f"batch {', '.join(map(str, it))}", *key[1:]) for key, it in rows.items()]
        checks = [it for it in self.results if not it.statement.startswith(survival.PREFIX)]
        notes = [f"Not explained: {it}." for it in self.unexplained]
        if all(it.passed for it in checks):
            notes.append(
                f"The declaration holds on {sum(it.cases for it in checks):,} fresh trials."
            )
        for verdict, words in (
            ("sampled", "Our networks survive it for"),
            ("refuted", "They do not for"),
        ):
            names = [
                it.statement.removeprefix(survival.PREFIX)
                for it in self.results
                if it not in checks and it.verdict == verdict
            ]
            notes += [f"{words}: {', '.join(names)}."] * bool(names)
        comments = [f"{self.engine} in {self.format}", *(f"  {row}" for row in aligned(table))]
        comments += [
            line for note in notes for line in textwrap.wrap(note, 98, subsequent_indent="  ")
        ]
        text = pprint.pformat(
            {self.format.name: self.arithmetic.as_dict()}, width=87, sort_dicts=False
        )
        return [
            *(f"# {it}" for it in comments),
            *f"arithmetic = {text}".replace("\n", "\n" + " " * 13).splitlines(),
        ]


def _with_activations(
    subject: Subject, guess: Arithmetic, offered: Activations
) -> tuple[Arithmetic, list[str]]:
    errors = {it.name: activation_error(subject, guess, it) for it in offered}
    ulps = {name: it for name, it in errors.items() if isinstance(it, int)}
    is_exact = len(ulps) == len(errors) and not any(ulps.values())
    faults = [it for it in errors.values() if isinstance(it, str)]
    return replace(guess, activation_ulps=0 if is_exact else ulps), faults


def _probe(subject: Subject, offered: Activations, seed: int) -> Probe:
    fmt = offered[0].format
    benches = [Bench(subject, offered[0], direction) for direction in subject.directions]
    seen = [bench.accumulators() for bench in benches]
    wider = min(seen, key=lambda it: len(it) if it[0] == fmt.name else 9)
    is_wide = wider[0] != fmt.name
    base = Arithmetic(
        accumulator=wider[0] if is_wide else None,
        rounds_products=is_wide and benches[0].rounds_products(),
        flushes_subnormals=benches[0].flushing() or benches[-1].flushing(),
        saturates=benches[0].saturates(),
    )
    stretches, fma = [], False
    with progress_bar("probing", len(benches) * len(BATCHES)) as advance:
        for (bench, accumulators), batch in product(zip(benches, seen, strict=True), BATCHES):
            fuses = any(bench.fuses(terms, batch) for terms in (2, 13, 150))
            own = replace(base, accumulator=accumulators[0])
            for it in _stretches(bench, own, batch, [True, False] if fuses else [False]):
                stretches.append(it)
            fma |= fuses
            advance(1)

    measured, unexplained = _with_activations(
        subject, next(_guesses(base, stretches, wider)), offered
    )
    ulps = measured.activation_ulps
    usable = [it for it in offered if not isinstance(ulps, dict) or it.name in ulps] or offered
    families = {name: list(drawn_trials(name, usable, seed, 1)) for name in FAMILIES}
    trials, remembering = (
        [it for family in families.values() for it in family],
        _Remembering(subject),
    )
    guesses = [replace(it, activation_ulps=ulps) for it in _guesses(base, stretches, wider)]
    if len({it[0] for it in seen}) > 1:
        extra = [
            {"direction": bench.direction, "accumulator": it[0]}
            for bench, it in zip(benches, seen, strict=True)
        ]
        guesses = [replace(it, when=[*extra, *it.when]) for it in guesses]
    with progress_bar("checking", len(trials)) as advance:
        for guess in guesses:
            for place, trial in enumerate(trials):
                advance(guess is guesses[0])
                if isinstance(check(remembering, guess, trial), _Failure):
                    trials.insert(0, trials.pop(place))  # the next guess meets it first
                    break
            else:
                break
        else:
            guess = next(it for it in guesses if not it.fixes_sums)
    if guess.order == UNSPECIFIED:
        unexplained.append("no order that the probe knows fits every shape, so it is left open")
    results = []
    for name, family in families.items():
        if family:
            outcome = conform(remembering, guess, fmt, name, family)
            results.append(outcome.result)
            if outcome.failure:
                trial = outcome.failure.trial
                unexplained.append(
                    f"{outcome.result.note}. With {trial.describe()}, {outcome.failure.describe()}"
                )
                break
    results += survival.survival(subject, usable, seed)
    return Probe(subject.name, fmt, guess, fma, stretches, unexplained, results)


def probe(
    engine: Any,
    format: str | Format,
    *,
    activations: Sequence[str] = (),
    seed: int = 0,
    seconds: float = DEFAULT_SECONDS,
    json_file: AnyPath | None = None,
) -> Probe:
    """Infer an engine's arithmetic. What the engine itself declares is ignored."""
    if json_file is not None:
        require_writable(Path(json_file))
    with Engine(engine, seconds) as subject:
        terms = Terms(subject.facts | {"arithmetic": None}, [format], activations)
        found = _probe(subject, terms.activations(terms.formats[0]), seed)
    if json_file is not None:
        write_document(Path(json_file), found.as_json())
    return found
