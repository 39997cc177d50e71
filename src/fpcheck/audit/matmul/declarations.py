"""The declaration that a kernel is held to, and the first calls, which settle what is open."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.kernel import KernelFailed
from fpcheck.audit.matmul.calls import distinct_sizes
from fpcheck.audit.matmul.judging import Judge
from fpcheck.audit.matmul.kernel import Answer, MatmulUnderTest
from fpcheck.audit.matmul.request import Request
from fpcheck.audit.matmul.trials import Trial, rules_for
from fpcheck.conformance.trials.shapes import Shape
from fpcheck.reference import Arithmetic, BadInput, Format, FpcheckError
from fpcheck.reference.accumulation.declaration import (
    holds,
    part_for_format,
    read_declaration,
    stated_fields,
)
from fpcheck.reference.accumulation.units import hardware_note
from fpcheck.reference.arithmetic.formats import get_format
from fpcheck.reference.matmuls.allowed import fixed_entries, usual_arithmetic
from fpcheck.targets.declarations import read_name_or_file
from fpcheck.targets.isolation import UserCodeFailed

_TELLING_FILLINGS = ("ordinary", "cancelling", "absorbed-terms", "rising-sums", "ties")
_ABOUT_TYPES = ("TypeError", "NotImplementedError")


class Declaration(NamedTuple):
    """`candidates` are two for a card that has two instructions for this output, and else one."""

    candidates: list[Arithmetic]
    unit: str | None
    assumptions: list[str]


def read_given(given: Any) -> Any:
    """From a unit's name, a file, a dict, an `Arithmetic`, or JSON text."""
    if isinstance(given, str) and given.lstrip().startswith("{"):
        try:
            return json.loads(given)
        except (ValueError, RecursionError) as error:
            raise BadInput(f"the arithmetic is not JSON: {error!s:.120}") from None
    return read_name_or_file(given)


def declaration_for(request: Request, declared: Any) -> Declaration:
    fmt = request.format
    if declared is None:
        usual = usual_arithmetic(fmt, output=request.output, accumulator=request.accumulator)
        return Declaration(candidates=[usual], unit=None, assumptions=[])
    if part_for_format(declared, fmt) is None:
        raise BadInput(f"the declaration is for {', '.join(declared):.80}, and not for {fmt}")

    stated = stated_fields(declared, fmt)
    first = read_declaration(stated, fmt, output=request.output, accumulator=request.accumulator)
    unit = stated.get("unit")
    candidates = [first]
    is_open = request.accumulator is None and stated.get("accumulator") is None
    if unit is not None and is_open and first.accumulator != "float32":
        wide = get_format("float32")
        candidates.insert(0, read_declaration(stated, fmt, output=request.output, accumulator=wide))

    assumptions = []
    if unit is None and not stated.keys() & {"order", "block_size"}:
        assumptions.append('A declaration that states no "order" means left to right.')
    return Declaration(candidates=candidates, unit=unit, assumptions=assumptions)


def settled(
    kernel: MatmulUnderTest, request: Request, declaration: Declaration, shape: Shape
) -> tuple[Judge, list[str]]:
    """The judge of the audit, and the sentences that say what it assumes."""
    judges = [
        Judge(kernel=kernel, format=request.format, arithmetic=rules)
        for rules in declaration.candidates
    ]
    _refuse_misuse(judges[0], shape)
    judge, assumptions = judges[0], list(declaration.assumptions)
    if len(judges) > 1:
        judge, sentence = _fitting_instruction(judges, str(declaration.unit), shape)
        assumptions.append(sentence)
    if unchecked := hardware_note(judge.arithmetic, request.format):
        assumptions.append(unchecked)
    return judge, assumptions


def _refuse_misuse(judge: Judge, shape: Shape) -> None:
    """A function that is no matmul of these formats is bad input, and not a faulty kernel."""
    name = judge.kernel.name
    judge.kernel.wait_until_loaded()
    answer = judge.kernel.answer(judge.draw(Trial(shape, "ordinary"), seed=0))
    if isinstance(answer, Answer):
        _require_output(name, answer, judge.output)
    elif error := _misuse(name, answer, judge.format, shape):
        raise error


def _misuse(name: str, failure: UserCodeFailed, fmt: Format, shape: Shape) -> FpcheckError | None:
    rows, terms, columns = shape
    message = f"{name} {failure}, for {rows}×{terms} and {terms}×{columns} arrays of {fmt}"
    if failure.kind in ("misshapen", "unavailable") or failure.exception_type in _ABOUT_TYPES:
        return BadInput(message)
    if failure.kind == "raised" and not failure.is_out_of_memory:
        return KernelFailed(f"{message}; if it takes only some shapes, see --only-shapes")
    return None


def _require_output(name: str, answer: Answer, output: Format) -> None:
    """A wider dtype may carry the results, as long as they are rounded."""
    is_rounded = output.contains(answer.product[np.isfinite(answer.product)]).all()
    if not (holds(get_format(answer.dtype), output) and is_rounded):
        raise BadInput(
            f"{name} returns {answer.dtype}, but the results are to be {output}; "
            f"if {answer.dtype} is meant, give --output {answer.dtype}"
        )


def _fitting_instruction(judges: list[Judge], unit: str, shape: Shape) -> tuple[Judge, str]:
    """The one under which the fewest results are wrong, on numbers that tell the two apart."""
    wrong = [0] * len(judges)
    for filling in _TELLING_FILLINGS:
        case = judges[0].draw(Trial(shape, filling), seed=0)
        answer = judges[0].kernel.answer(case)
        for number, judge in enumerate(judges):
            miss = judge.check(case, answer).miss
            wrong[number] += miss.count if miss else 0
    best = judges[wrong.index(min(wrong))]
    names = " or in ".join(str(judge.arithmetic.accumulator) for judge in judges)
    fit = "fit" if min(wrong) == 0 else "come nearer to"
    sentence = (
        f"{unit} can sum in {names}. The kernel's first results {fit} "
        f"{best.arithmetic.accumulator}, so it is held to that; --accumulator chooses."
    )
    return best, sentence


def notes_on_enclosed_sums(judge: Judge, shapes: Iterable[Shape]) -> list[str]:
    """A declaration that fixes each sum may be too slow to run on all the longest ones."""
    for shape in shapes:
        rules = rules_for(judge.arithmetic, shape)
        is_fixed = fixed_entries(
            distinct_sizes(shape, rules), format=judge.format, arithmetic=rules
        )
        if rules.fixes_sums and not is_fixed.all():
            return ["Some long sums are held to what any order allows, and not to the bit."]
    return []
