"""Which declared arithmetics take no more liberties than the bounds in `sums` allow."""

from fpcheck.reference.accumulation.declaration import DIRECTIONS, Arithmetic, holds
from fpcheck.reference.accumulation.unit_table import UNITS, operand_name
from fpcheck.reference.accumulation.units import named_arithmetic
from fpcheck.reference.arithmetic.formats import Format, get_format

WIDER = {"float16": "float32", "bfloat16": "float32", "float32": "float64"}  # for sums, at least
_KEPT_BITS = 23  # the least that a fused step may keep, when it aligns and when it rounds


def beyond_proof(arithmetic: Arithmetic, fmt: Format) -> str | None:
    """What the declaration allows and the proof does not, if anything. σ is left aside."""
    if arithmetic.output_for(fmt) != fmt:
        return f"its results are in {arithmetic.output_for(fmt)}"
    if arithmetic.output_rounding != "nearest-even":
        return f"its results are rounded {arithmetic.output_rounding}"
    if arithmetic.excess_precision and fmt.bits > 16:
        return f"its {fmt} values may stay unrounded between layers"
    for rules in _kinds_of_sum(arithmetic):
        if not holds(rules.operands_for(fmt), fmt):
            return f"it shortens its operands to {rules.operands_for(fmt)}"
        partials = get_format(rules.partials or fmt)
        for used in (rules.accumulator_for(fmt), partials):
            if used != fmt and not _is_wide(used, fmt):
                return f"it sums in {used}, which may round a product of {fmt} values twice"
        if not _has_fine_steps(rules, fmt):
            return "its fused steps keep too few bits"
    return None


def covered_units(fmt: Format) -> list[str]:
    """The matrix units that have a model for the format, and are covered in all its variants."""
    verdicts: dict[str, bool] = {}
    for unit in UNITS:
        if operand_name(fmt) in unit.formats:
            for card in unit.cards:
                model = named_arithmetic(card, fmt, accumulator=get_format(unit.accumulator))
                verdicts[card] = verdicts.get(card, True) and beyond_proof(model, fmt) is None
    return [card for card, is_covered in verdicts.items() if is_covered]


def _kinds_of_sum(arithmetic: Arithmetic) -> list[Arithmetic]:
    """The rules of every sum. Entries of `when` start and stop applying only at their ends."""
    edges = {"terms": {1}, "batch": {1}}
    for entry in arithmetic.when:
        for key, sizes in edges.items():
            least, most = entry.get(key, (1, None))
            sizes |= {max(least, 1), 1 if most is None else most + 1}
    return [
        arithmetic.for_sum(direction, terms, batch)
        for direction in DIRECTIONS
        for terms in sorted(edges["terms"])
        for batch in sorted(edges["batch"])
    ]


def _is_wide(used: Format, fmt: Format) -> bool:
    """Whether a lone product may pass through it. Any narrower type would round that twice."""
    return fmt.name in WIDER and holds(used, get_format(WIDER[fmt.name]))


def _has_fine_steps(rules: Arithmetic, fmt: Format) -> bool:
    limits = (rules.alignment_bits, rules.block_bits, rules.late_join_bits)
    kept_bits = [bits for bits in limits if bits is not None]
    if fmt.bits > 16:
        return not kept_bits and rules.block_rounding == "nearest-even"
    rounds_well = rules.block_rounding == "nearest-even" or rules.accumulator_for(fmt) != fmt
    return rounds_well and all(bits >= _KEPT_BITS for bits in kept_bits)
