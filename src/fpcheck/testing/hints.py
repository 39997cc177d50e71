"""After a product has failed: where its wrong results lie, and what would have let it pass."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fpcheck.reference import FpcheckError
from fpcheck.reference.accumulation.declaration import BIAS_PLACES, holds
from fpcheck.reference.accumulation.orders import UNSPECIFIED
from fpcheck.reference.accumulation.roundings import unit_roundoff
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.arrays import Mask
from fpcheck.reference.matmuls.keywords import Declared
from fpcheck.testing.failures import element_name
from fpcheck.testing.judging import Judgement, Worst, judge
from fpcheck.testing.products import Product, Tile

Keywords = dict[str, Any]

_NARROW_FORMATS = tuple(map(get_format, ("float32", "float16", "bfloat16")))
_CARDS = ("h100", "a100", "ada", "v100")  # one of each model
_FIRST_SIDE = 16  # of the square of results on which a hint is tried first
_MOST_PRODUCTS = 2**30  # in a matmul that is judged again as a whole
_FEW_RESULTS = 64  # among so few, the wrong ones may lie together by chance
_FEW_WRONG = 2
_MOST_SHARE_OF_RESULTS = 1 / 8  # a larger error looks more like a wrong term than like rounding


def hints(product: Product, declared: Declared, judgement: Judgement, worst: Worst) -> list[str]:
    """A sentence each. One that names keywords has been tried on the results."""
    region, share = _region_of(product.unstacked(judgement.is_wrong))
    is_local = share <= 0.5 and math.prod(product.shape) > _FEW_RESULTS
    notes = []
    if is_local and judgement.wrong > 1:
        notes.append(f"All the wrong elements are in {region}.")

    for keywords in _other_roundings(declared, judgement):
        if passing := _what_passes(product, declared, keywords, worst):
            doubt = ", perhaps by chance" if judgement.wrong <= _FEW_WRONG else ""
            return [*notes, f"Hint: {passing} would pass with {_as_arguments(keywords)}{doubt}."]
    # A wide allowance would also hide a fault in one tile, so it explains only scattered errors.
    if not is_local:
        for keywords in _wider_allowances(product, declared, judgement, worst):
            if passing := _what_passes(product, declared, keywords, worst):
                return [
                    *notes,
                    f"Hint: {passing} would pass with {_as_arguments(keywords)}. That allows more "
                    "error of any kind, so declare it only if the kernel works that way.",
                ]
    return notes


def _region_of(is_wrong: Mask) -> tuple[str, float]:
    """The least box around the wrong results, and its share of all results."""
    runs, share = [], 1.0
    for axis, size in enumerate(is_wrong.shape):
        other_axes = tuple(other for other in range(is_wrong.ndim) if other != axis)
        places = np.flatnonzero(is_wrong.any(axis=other_axes))
        start, stop = int(places[0]), int(places[-1]) + 1
        share *= (stop - start) / size
        runs.append(":" if stop - start == size else f"{start}:{stop}")
    return element_name("got", runs), share


def _other_roundings(declared: Declared, judgement: Judgement) -> Iterator[Keywords]:
    """Changes after which the check is about as strict as before."""
    if judgement.arithmetic.fixes_sums:
        if declared.has_bias:
            yield from ({"bias": place} for place in BIAS_PLACES)
        if isinstance(declared.arithmetic, str):
            yield from ({"arithmetic": card} for card in _CARDS)
    yield {"flushes_subnormals": "sometimes"}
    yield {"saturates": True}
    yield {"nan_from_infinity": True}
    for output in _NARROW_FORMATS:
        if not holds(output, declared.output):
            yield {"output": output.name}
    for mode in ("toward-zero", "nearest-away"):
        yield {"output_rounding": mode}
    for operands in ("float32", "tf32", "float16", "bfloat16"):
        if not holds(get_format(operands), declared.format):
            for mode in ("nearest-even", "toward-zero", "nearest-away"):
                yield {"operands": operands, "operand_rounding": mode}


def _wider_allowances(
    product: Product, declared: Declared, judgement: Judgement, worst: Worst
) -> Iterator[Keywords]:
    """Changes that leave more room, the least first."""
    rules = judgement.arithmetic
    if rules.fixes_sums and rules.block_size is None:
        yield {"order": UNSPECIFIED, "fma": UNSPECIFIED}
    elif rules.fixes_sums:
        yield {"order": UNSPECIFIED}
    of_terms, of_results = _relative_errors(product, worst)
    if not of_results <= _MOST_SHARE_OF_RESULTS:
        return
    accumulator = rules.accumulator_for(declared.format)
    if declared.arithmetic is None and accumulator.name == "float32":
        yield {"arithmetic": "h100", "accumulator": "float32", "order": UNSPECIFIED}
    for narrow in _NARROW_FORMATS:
        # Real errors of a narrow sum stay near its unit roundoff, far below their bound.
        if not holds(narrow, accumulator) and of_terms <= 4 * unit_roundoff(narrow):
            yield {"accumulator": narrow.name}
    if declared.format.name == "float64":  # an accumulator must hold the operands
        yield {"partials": "float32"}


def _relative_errors(product: Product, worst: Worst) -> tuple[float, float]:
    """The worst excess, over the sum of its terms' sizes and over the largest result near it."""
    values = product.values(Tile.around(worst.place, 1))
    neighbours = product.values(Tile.around(worst.place, _FIRST_SIDE))
    with np.errstate(all="ignore"):
        error = np.maximum(worst.low - values.got, values.got - worst.high)
        of_terms = error / (np.abs(values.a) @ np.abs(values.b))
        of_results = error / np.abs(neighbours.a @ neighbours.b).max()
    return of_terms.item(), of_results.item()


def _what_passes(
    product: Product, declared: Declared, keywords: Keywords, worst: Worst
) -> str | None:
    """Words for the results that were tried with those keywords, or None if one of them failed."""
    if not _passes(product, declared, keywords, [Tile.around(worst.place, _FIRST_SIDE)]):
        return None
    if math.prod(product.shape) * product.terms <= _MOST_PRODUCTS:
        tiles, words = list(product.tiles()), "it"
    else:
        side = math.isqrt(_MOST_PRODUCTS // product.terms) // 2 + 1
        tiles, words = [Tile.around(worst.place, side)], "the results around the worst"
    return words if _passes(product, declared, keywords, tiles) else None


def _passes(product: Product, declared: Declared, keywords: Keywords, tiles: list[Tile]) -> bool:
    fields = {**declared.fields, **keywords}
    try:
        changed = replace(
            declared,
            arithmetic=fields.pop("arithmetic", declared.arithmetic),
            output=get_format(fields.pop("output", declared.output)),
            fields=fields,
        )
        judgements = (judge(product, changed, rules, tiles) for rules in changed.candidates())
        return any(found.worst is None and found.unchecked < found.judged for found in judgements)
    except FpcheckError:  # the keywords do not go with the rest of the declaration
        return False


def _as_arguments(keywords: Keywords) -> str:
    return ", ".join(f"{key}={value!r}" for key, value in keywords.items())
