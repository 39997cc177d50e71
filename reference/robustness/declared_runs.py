"""The runs of a tensor core or of another declared arithmetic, and what one layer of them errs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fpcheck.reference.accumulation.declaration import (
    Arithmetic,
    holds,
    part_for_format,
    read_declaration,
)
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.roundings import Roundings
from fpcheck.reference.accumulation.unit_table import unit_fields, unit_name
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.networks.declared_engine import DeclaredEngine
from fpcheck.reference.networks.network import Network
from fpcheck.reference.robustness.runs import Runs, Sizes
from fpcheck.reference.robustness.upward import Bound, gamma

_PRODUCTS_AT_ONCE = 2**24
# What `left_to_right` puts in the place of each field that a declaration leaves open.
_WAYS_TO_FIX = {
    "order": "left-to-right",
    "bias": "last",
    "fma": False,
    "operand_rounding": "toward-zero",
    "split_k": 2,
}


@dataclass(frozen=True, kw_only=True)
class DeclaredRuns(Runs):
    """Each layer sums as one of the `ways` does, in any blocks, order and split.

    `declared` is the first of the declarations that the ways come from, and `unit` its name if it
    has one. `accumulator` is the narrowest of theirs.
    """

    declared: Arithmetic
    ways: tuple[Roundings, ...]
    unit: str | None

    @cached_property
    def accumulators(self) -> list[Format]:
        return list(dict.fromkeys(way.accumulator for way in self.ways))

    @property
    def rounds_into_format(self) -> bool:
        return self.accumulators != [self.format]

    @property
    def largest_sum(self) -> float:
        return min(fmt.largest for way in self.ways for fmt in (way.products, *way.sum_formats))

    @cached_property
    def narrow_operands(self) -> list[Format]:
        formats = dict.fromkeys(way.operands for way in self.ways)
        return [operands for operands in formats if not holds(operands, self.format)]

    @property
    def least_aligned(self) -> float:
        return max(2.0**way.operands.emin if way.cut else 0.0 for way in self.ways)

    def accumulation_error(self, terms: int, sizes: Sizes) -> Bound:
        """Each rounding and cut is charged at the worst that any of the ways makes it."""
        of_term = max(way.error_of_term for way in self.ways)
        of_addition = max(way.error_of_addition for way in self.ways)
        of_partial = max(way.error_of_partial for way in self.ways)
        underflow = max(way.underflow_of_term for way in self.ways)
        growth = gamma(terms, of_addition)  # the bias is one more term, so there are as many sums

        magnitude = sizes.bulk * 2.0
        error = (magnitude + sizes.subnormal_product * terms) * of_term
        error += Bound(underflow) * (terms + 1) * sizes.root
        error += (sizes.bulk + sizes.subnormal_product + error) * growth
        if of_partial:
            in_partials = (magnitude + error) * of_partial
            error += in_partials + in_partials * growth
        error += sizes.conversion
        return error + sizes.flushable if self.flushes else error

    @property
    def left_to_right(self) -> Arithmetic:
        """The declaration, with one choice made wherever it leaves room."""

        def fixed(fields: Mapping[str, Any]) -> dict[str, Any]:
            return {
                key: _WAYS_TO_FIX[key] if value == UNSPECIFIED else value
                for key, value in fields.items()
            }

        fields = fixed(self.declared.as_dict())
        fields |= {"excess_precision": False, "nan_from_infinity": False}
        fields["when"] = [fixed(entry) for entry in self.declared.when]
        if self.declared.flushes_subnormals == "sometimes":
            fields["flushes_subnormals"] = True
        return Arithmetic(**fields)

    def logits(self, network: Network, x: Floats) -> Floats:
        """The outputs of `left_to_right`, for each input as if it were a batch of its own."""
        engine = DeclaredEngine(self.left_to_right.for_batch(1))
        weights = max(layer.inputs * layer.outputs for layer in network.layers)
        rows = max(_PRODUCTS_AT_ONCE // weights, 1)
        parts = [engine.forward(network, x[top : top + rows]) for top in range(0, len(x), rows)]
        return np.concatenate([np.empty((0, network.outputs)), *parts])


def declared_runs(
    network: Network,
    arithmetic: object,
    *,
    accumulator: Format | None,
    flushes: bool,
    rounds_before_bias: bool,
) -> DeclaredRuns:
    """The runs of a unit's name, a dict of fields or an `Arithmetic`, with these allowances too."""
    fmt = network.format
    stated = part_for_format(arithmetic, fmt)
    if stated is None:
        raise BadInput(f"the declared arithmetic has no part for {fmt}")
    declarations = _declarations(stated, fmt, accumulator)
    declared = declarations[0]
    _require_covered(declared, fmt)
    ways = [way for instruction in declarations for way in _ways_of(instruction, network)]
    is_bias_open = isinstance(stated, str) or declared.excess_precision
    bias_may_be_late = any(way.rules.bias in ("after-rounding", UNSPECIFIED) for way in ways)
    if flushes:
        ways = [Roundings(fmt, replace(way.rules, flushes_subnormals=True)) for way in ways]
        declared = replace(declared, flushes_subnormals=True)
    if rounds_before_bias:
        declared = replace(declared, bias="after-rounding")
    return DeclaredRuns(
        format=fmt,
        accumulator=min((way.accumulator for way in ways), key=lambda wide: wide.mantissa_bits),
        flushes=bool(declared.flushes_subnormals),
        rounds_before_bias=rounds_before_bias or is_bias_open or bias_may_be_late,
        declared=declared,
        ways=tuple(ways),
        unit=unit_name(stated) if isinstance(stated, str) else None,
    )


def _declarations(stated: object, fmt: Format, accumulator: Format | None) -> list[Arithmetic]:
    """Where a unit is named and no accumulator is, one for each of its instructions."""
    declared = read_declaration(stated, fmt, accumulator=accumulator)
    fields = {"unit": stated} if isinstance(stated, str) else stated
    if accumulator is not None or not isinstance(fields, Mapping):
        return [declared]
    if fields.get("unit") is None or fields.get("accumulator") is not None:
        return [declared]
    operands = get_format(fields.get("operands") or fmt)
    declarations = [declared]
    for output in map(get_format, ("float16", "float32")):
        name = unit_fields(fields["unit"], operands, output=output, accumulator=None)["accumulator"]
        declarations.append(read_declaration(stated, fmt, accumulator=get_format(name)))
    return list(dict.fromkeys(declarations))


def _require_covered(declared: Arithmetic, fmt: Format) -> None:
    if declared.output_for(fmt) != fmt:
        cause = f"results in {declared.output}, which is not the network's {fmt}"
    elif declared.output_rounding != "nearest-even":
        cause = f"the output_rounding {declared.output_rounding}"
    elif declared.ulps_of("relu"):
        cause = "an inexact relu"
    else:
        return
    raise NotCovered(f"the certificate does not cover a declaration with {cause}")


def _ways_of(declared: Arithmetic, network: Network) -> list[Roundings]:
    """The rules for each layer, and each size of batch where an entry of `when` starts or ends."""
    batches = {1}
    for entry in declared.when:
        least, most = entry.get("batch", (1, None))
        batches |= {least, least if most is None else most + 1}
    rules = [
        declared.for_sum("forward", layer.inputs, max(batch, 1))
        for layer in network.layers
        for batch in sorted(batches)
    ]
    return [Roundings(network.format, way) for way in dict.fromkeys(rules)]
