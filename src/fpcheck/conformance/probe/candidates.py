"""From experiments to the declarations that may describe an engine, the most exact first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, product

from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.probe.declaring import BATCHES, declare_schemes, is_regular
from fpcheck.conformance.probe.experiments import SumExperiments
from fpcheck.conformance.probe.products import telling_sums
from fpcheck.conformance.probe.products.black_box import reproduces
from fpcheck.conformance.probe.products.models import ModelSearch
from fpcheck.conformance.probe.products.splits import LONG, Split, find_split
from fpcheck.conformance.probe.products.survey import Survey
from fpcheck.conformance.probe.schemes import UNKNOWN, SchemeSearch
from fpcheck.conformance.probe.size_ranges import SizeRange, find_size_ranges
from fpcheck.reference import Arithmetic, Format, RoundedActivation, get_format
from fpcheck.reference.accumulation.declaration import BIAS_PLACES, holds
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.matmuls.allowed import usual_arithmetic
from fpcheck.reference.matmuls.room import common_part
from fpcheck.support.progress import progress_bar

_LENGTHS_TRIED_FOR_FMA = (2, 13, 150)


class Candidates:
    """Iterating runs each experiment when a declaration first needs it.

    A bare function's bias is fpcheck's own, so its declarations leave that field alone.
    """

    def __init__(self, engine: Engine, activation: RoundedActivation, survey: Survey) -> None:
        self._engine = engine
        self._activation = activation
        self._survey = survey
        self._experiments = self._experiments_in(survey.output)
        self._base, self._other_accumulators = _all_but_the_scheme(
            self._experiments, survey, is_function=engine.is_function
        )
        self._unsplit = ModelSearch(survey, self._base, split=None)
        self._has_looked_for_split = False

    def __iter__(self) -> Iterator[Arithmetic]:
        for arithmetic in chain(self._exact(), self._open()):
            if self._engine.is_function:
                arithmetic = _without_bias_or_direction(arithmetic)
            yield from self._survey.declared(arithmetic)

    @property
    def search(self) -> ModelSearch:
        """The models of raw products, with the split if one was looked for."""
        return self._with_split if self._has_looked_for_split else self._unsplit

    @cached_property
    def ranges(self) -> list[SizeRange]:
        """The orders of IEEE additions. A matrix unit has none, so they are not looked for."""
        if self._survey.block and self._with_split.fused:
            return []
        if self._unsplit.matches and not self._unsplit.ordered:
            return []
        return _size_ranges(self._experiments, self._base)

    @cached_property
    def fuses(self) -> bool:
        """Whether some product was added without being rounded."""
        if self.ranges:
            return any(size_range.search.engine_fuses for size_range in self.ranges)
        return _fuses(self._experiments[0], batch=self._survey.box.tile)

    def _experiments_in(self, results: Format) -> list[SumExperiments]:
        """With numbers that are operands, and that sums stored in `results` can show."""
        engine, operands = self._engine, self._survey.box.operands
        return [
            SumExperiments(
                engine,
                self._activation,
                direction,
                format=common_part(operands, results),
                operands=operands,
                has_bias=not engine.is_function,
            )
            for direction in engine.directions
        ]

    @cached_property
    def _with_split(self) -> ModelSearch:
        survey = self._survey
        self._has_looked_for_split = True
        split = find_split(survey.box, survey.window, survey.block.size if survey.block else None)
        if split is None:
            return self._unsplit
        base = self._base
        if split.partials and not holds(split.partials, self._experiments[0].format):
            # What underflows in a narrow partial sum was taken for flushing.
            experiments = self._experiments_in(common_part(survey.output, split.partials))
            base, _ = _all_but_the_scheme(experiments, survey, is_function=self._engine.is_function)
        return ModelSearch(survey, base, split)

    def _exact(self) -> Iterator[Arithmetic]:
        of_schemes = []
        if self.ranges and is_regular(self.ranges):
            of_schemes = list(self._from_schemes())
            if self._explains_long_sums(of_schemes[0]):
                yield from of_schemes
        for model in self._models():
            yield model
            if not self._engine.is_function:
                yield from (replace(model, bias=place) for place in BIAS_PLACES)
        yield from of_schemes

    def _models(self) -> Iterator[Arithmetic]:
        # A unit's own runs are short, which makes them slow to measure, and it has named them.
        if not self.ranges and any(match.arithmetic.is_split for match in self._unsplit.matches):
            yield from self._unsplit.models()
        yield from self._with_split.models()

    def _from_schemes(self) -> Iterator[Arithmetic]:
        exact = declare_schemes(self._base, self.ranges)
        # These differ only where a product or a sum runs out of range.
        for accumulator in (exact.accumulator, *self._other_accumulators):
            yield replace(exact, accumulator=accumulator)
            yield replace(exact, accumulator=accumulator, fma=not exact.fma)
        if self._base.flushes_subnormals:
            yield replace(exact, flushes_subnormals="inputs")

    def _explains_long_sums(self, arithmetic: Arithmetic) -> bool:
        """The size ranges end before the lengths from which many kernels split their sums."""
        survey = self._survey
        observed = telling_sums.cancelling_sums(survey.box, survey.window, LONG)
        return arithmetic.fixes_sums and reproduces(arithmetic, survey.format, observed)

    def _open(self) -> Iterator[Arithmetic]:
        search = self._with_split
        base = search.base
        if search.fused:
            in_any_order = replace(search.fused, order=UNSPECIFIED, bias=UNSPECIFIED)
        else:
            in_any_order = UNKNOWN.applied_to(base)
        flushing: list[bool | str] = ["sometimes"]
        if not base.flushes_subnormals:
            flushing.insert(0, False)
        excess_precision = [False] if self._engine.is_function else [False, True]
        arithmetics = list(self._with_open_splits(in_any_order, search.split))
        if self._engine.is_function:
            # Wider sums may pass through the usual accumulator on their way to the output.
            fmt = self._survey.format
            usual = usual_arithmetic(fmt, output=self._survey.output).accumulator_for(fmt)
            if not holds(usual, in_any_order.accumulator_for(fmt)):
                arithmetics.append(replace(in_any_order, accumulator=usual.name))
        for arithmetic in arithmetics:
            for flushes, excess, nan in product(flushing, excess_precision, (False, True)):
                yield replace(
                    arithmetic,
                    flushes_subnormals=flushes,
                    excess_precision=excess,
                    nan_from_infinity=nan,
                )

    def _with_open_splits(
        self, in_any_order: Arithmetic, split: Split | None
    ) -> Iterator[Arithmetic]:
        """An open order covers a split, unless its partial sums are narrow."""
        fmt = self._survey.format
        if split is None:
            yield in_any_order
            return
        partials = split.narrow_partials(in_any_order, fmt)
        if partials and split.is_added_narrowly:  # so that format is in effect the accumulator
            if holds(partials, self._survey.box.operands) and in_any_order.block_size is None:
                in_any_order = replace(in_any_order, accumulator=partials.name)
            yield in_any_order
            return
        is_narrow = partials is not None
        if split.holds_when_ragged and (is_narrow or self._engine.is_function):
            yield split.applied_to(in_any_order, fmt)
        if is_narrow:
            yield split._replace(parts=None, size=None).applied_to(in_any_order, fmt)
        else:
            yield in_any_order


def _all_but_the_scheme(
    experiments: Sequence[SumExperiments], survey: Survey, *, is_function: bool
) -> tuple[Arithmetic, list[str]]:
    """The arithmetic but for its summation scheme, and other accumulators that fit as well."""
    forward = experiments[0]
    accumulators = [experiment.accumulators() for experiment in experiments]
    chosen, *others = accumulators[0]
    if is_function and "float32" in others:  # as a bare function is usually held to
        chosen, others = "float32", [name for name in accumulators[0] if name != "float32"]
    is_wide = chosen not in (forward.operands.name, survey.format.name)
    exceptions = []
    if accumulators[-1] != accumulators[0]:
        exceptions.append({"direction": "backward", "accumulator": accumulators[-1][0]})
    flushing = {experiment.flushes_subnormals() for experiment in experiments}
    base = survey.around(
        get_format(chosen),
        rounds_products=is_wide and forward.rounds_products(),
        flushes_subnormals=flushing.pop() if len(flushing) == 1 else "sometimes",
        saturates=forward.saturates(survey.output),
        when=exceptions,
    )
    return base, others


def _fuses(experiment: SumExperiments, batch: int) -> bool:
    return any(experiment.fuses(terms, batch) for terms in _LENGTHS_TRIED_FOR_FMA)


def _size_ranges(experiments: Sequence[SumExperiments], base: Arithmetic) -> list[SizeRange]:
    """The size ranges of each direction, at each size of batch."""
    ranges = []
    with progress_bar("probing", len(experiments) * len(BATCHES)) as advance:
        for experiment, batch in product(experiments, BATCHES):
            fuses = _fuses(experiment, batch)
            rules = base.for_sum(experiment.direction, 1, batch)
            if rules.flushes_subnormals == "sometimes":  # a scheme can be run only if this is fixed
                rules = replace(rules, flushes_subnormals=False)
            search = SchemeSearch(
                base=rules,
                direction=experiment.direction,
                engine_fuses=fuses,
                has_bias=experiment.has_bias,
            )
            ranges += find_size_ranges(experiment, search, batch)
            advance(1)
    return ranges


def _without_bias_or_direction(arithmetic: Arithmetic) -> Arithmetic:
    entries = [
        {key: value for key, value in entry.items() if key not in ("bias", "direction")}
        for entry in arithmetic.when
    ]
    return replace(arithmetic, bias="last", when=entries)
