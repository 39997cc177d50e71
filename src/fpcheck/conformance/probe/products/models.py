"""From what was measured to whole models of a matmul, and to the named units that it equals.

The block size, the alignment bits and the split are measured directly. What is left, such as the
rounding of a step, has few values, and each is compared with sums that were made to show it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, product, tee
from typing import Any, NamedTuple

from fpcheck.conformance.probe.products import telling_sums
from fpcheck.conformance.probe.products.black_box import TILE, Evidence, reproduces
from fpcheck.conformance.probe.products.blocks import Block, small_blocks
from fpcheck.conformance.probe.products.splits import LONG, Split
from fpcheck.conformance.probe.products.survey import Survey
from fpcheck.conformance.probe.schemes import ORDERS
from fpcheck.reference import Arithmetic, Format
from fpcheck.reference.accumulation.declaration import holds
from fpcheck.reference.accumulation.unit_table import UNITS, Unit, operand_name
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arithmetic.modes import ROUNDING_MODES

_ACCUMULATORS = ("float16", "bfloat16", "float32")
_FLOAT32 = get_format("float32")
_LEAST_TERMS_USED = 72  # more than two steps or runs of any named unit
_LENGTHS = (3, 7, 37, 150, 601, 1100, LONG)
_MOST_LATE_JOIN_BITS = 40


class Match(NamedTuple):
    """A named unit, and the declaration in which it reproduces the matmul."""

    unit: Unit
    arithmetic: Arithmetic


class _Observations:
    """Evidence that is gathered when it is first asked for. Most models fail on the first call."""

    def __init__(self, evidence: Iterable[Evidence]) -> None:
        self._evidence = iter(evidence)

    def __iter__(self) -> Iterator[Evidence]:
        self._evidence, copy = tee(self._evidence)
        return copy


class ModelSearch:
    """Models of the sums within one run, with the given split around them.

    `base` has what the experiments on single terms found: the accumulator, flushing and so on.
    """

    def __init__(self, survey: Survey, base: Arithmetic, split: Split | None) -> None:
        self.survey = survey
        self.split = split
        self.base = base
        self._fixed_base = base
        if base.flushes_subnormals == "sometimes":  # a model can be run only if this is fixed
            self._fixed_base = replace(base, flushes_subnormals=False)
        self._in_one_run = _Observations(self._sums_in_one_run())
        self._of_any_length = _Observations(self._sums_of_any_length())
        self._at_the_edges = _Observations(telling_sums.sums_at_the_edges(survey.box))

    @cached_property
    def matches(self) -> list[Match]:
        """The named units that the sums within a run cannot be told apart from."""
        matches = []
        for unit in UNITS:
            arithmetic = self._declaration_of(unit)
            if arithmetic is None or not self._fits(arithmetic):
                continue
            if self._reproduces(self._with_fixed_split(arithmetic), self._at_the_edges):
                matches.append(Match(unit=unit, arithmetic=arithmetic))
        return sorted(matches, key=lambda match: not match.unit.is_checked)

    @cached_property
    def fused(self) -> Arithmetic | None:
        """The model with the measured block that reproduces the sums within a run."""
        block = self.survey.block
        if block is None:
            return None
        for match in self.matches:  # which saves the search
            if (match.arithmetic.block_size, match.arithmetic.alignment_bits) == block:
                return match.arithmetic
        models = chain(self._plain_steps(block), self._narrow_or_late_steps(block))
        return next(filter(self._fits, models), None)

    @cached_property
    def ordered(self) -> Arithmetic | None:
        """The model of IEEE additions in a known order that reproduces them."""
        base = replace(self._fixed_base, when=())
        models = (
            replace(base, order=order, fma=fma) for order, fma in product(ORDERS, (False, True))
        )
        return next(filter(self._fits, models), None)

    def models(self) -> Iterator[Arithmetic]:
        """Declarations that reproduce sums of every length tried. Named units come first."""
        for model in self._models_of_a_run():
            for whole in self._with_split(model):
                if self._reproduces(whole, self._of_any_length):
                    yield whole
                    # A product that overflows alone is all that may tell these apart.
                    if whole.block_size is None:
                        yield replace(whole, fma=not whole.fma)
                    break

    def modes_that_fit(self, arithmetic: Arithmetic) -> list[str]:
        """The rounding modes of a step that the sums allow. A narrow output may allow several."""
        if self.fused is None or arithmetic.block_size is None:
            return []
        return [
            mode for mode in ROUNDING_MODES if self._fits(replace(self.fused, block_rounding=mode))
        ]

    def _models_of_a_run(self) -> Iterator[Arithmetic]:
        yield from (match.arithmetic for match in self.matches)
        if self.fused:
            yield self.fused
        elif self.ordered:
            yield self.ordered
        elif self.survey.block is None:
            blocks = small_blocks(self.survey.box, self.survey.window)
            models = chain.from_iterable(map(self._plain_steps, blocks))
            yield from islice(filter(self._fits, models), 1)

    def _declaration_of(self, unit: Unit) -> Arithmetic | None:
        """None if the unit does not take such operands, or cuts its sums in another way."""
        narrowing, fields = self.survey.narrowing, dict(unit.fields)
        operands = narrowing.format if narrowing else self.survey.format
        if operands.name == "float32" or operand_name(operands) not in unit.formats:
            return None
        if "split_size" in fields and self.split and self.split.size != fields["split_size"]:
            return None
        if narrowing:
            fields.pop("operands", None)
        fields["saturates"] = self._fixed_base.saturates
        return self.survey.around(get_format(unit.accumulator), **fields)

    def _plain_steps(self, block: Block) -> Iterator[Arithmetic]:
        """Steps that keep all bits of the accumulator, in each accumulator and rounding mode."""
        survey = self.survey
        names = _ACCUMULATORS if survey.format.bits <= 32 else ("float64",)
        for wide, mode in product(map(get_format, names), ROUNDING_MODES):
            if holds(wide, survey.box.operands) and wide.emax >= survey.window.greatest:
                yield self._step(block, wide, block_rounding=mode)

    def _narrow_or_late_steps(self, block: Block) -> Iterator[Arithmetic]:
        """Steps in float32 that keep fewer bits, or whose running sum joins late."""
        if not holds(_FLOAT32, self.survey.box.operands):
            return
        for bits, mode in product(range(_FLOAT32.mantissa_bits - 1, 0, -1), ROUNDING_MODES):
            yield self._step(block, _FLOAT32, block_rounding=mode, block_bits=bits)
        if block.alignment_bits:
            late_joins = range(block.alignment_bits, _MOST_LATE_JOIN_BITS + 1)
            for bits, mode in product(late_joins, ROUNDING_MODES):
                yield self._step(block, _FLOAT32, block_rounding=mode, late_join_bits=bits)

    def _step(self, block: Block, accumulator: Format, **fields: Any) -> Arithmetic:
        return self.survey.around(
            accumulator,
            block_size=block.size,
            alignment_bits=block.alignment_bits,
            bias="first",
            flushes_subnormals=self._fixed_base.flushes_subnormals,
            saturates=self._fixed_base.saturates,
            **fields,
        )

    def _fits(self, model: Arithmetic) -> bool:
        return self._reproduces(self._with_fixed_split(model), self._in_one_run)

    def _reproduces(self, arithmetic: Arithmetic, observed: Iterable[Evidence]) -> bool:
        return reproduces(arithmetic, self.survey.format, observed)

    def _with_fixed_split(self, model: Arithmetic) -> Arithmetic:
        """A split that follows no rule is given the runs that it had where it was measured."""
        split = self.split
        if split is None or model.is_split:
            return model
        if not (split.parts or split.size):
            split = split._replace(size=split.run)
        return split.applied_to(model, self.survey.format)

    def _with_split(self, model: Arithmetic) -> Iterator[Arithmetic]:
        split, fmt = self.split, self.survey.format
        if split is None or model.is_split:
            yield model
        elif split.parts or split.size:
            yield split.applied_to(model, fmt)
            if split.size and split.first == 1:  # a sum of one run may have no partial sum
                yield split._replace(first=split.size + 1).applied_to(model, fmt)

    def _sums_in_one_run(self) -> Iterator[Evidence]:
        box, window, block = self.survey.box, self.survey.window, self.survey.block
        used = max(_LEAST_TERMS_USED, 3 * block.size if block else 0)
        length = max(used, box.tile)
        if self.split and self.split.first <= length:
            length = self.split.length_with_a_run_of(used)
            used = min(used, self.split.run_length(length))
        yield from telling_sums.cancelling_sums(box, window, length, used=used, count=4 * TILE)
        yield from telling_sums.ordinary_sums(box, length, used=used)
        yield from telling_sums.cancelling_sums(
            box, window, length, used=min(used, 7), count=4 * TILE
        )
        size = block.size if block else 2
        if max(size, 2) < used:
            yield from telling_sums.sums_that_carry(box, window, self.survey.output, length, size)

    def _sums_of_any_length(self) -> Iterator[Evidence]:
        box, lengths = self.survey.box, set(_LENGTHS)
        if self.split:
            for first in {self.split.first, self.split.partials_from} - {1}:
                lengths |= {first - 1, first}
        for length in sorted(lengths):
            yield from telling_sums.cancelling_sums(box, self.survey.window, length)
            yield from telling_sums.ordinary_sums(box, length)
