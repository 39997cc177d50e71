"""For each fault, a program that fails for as long as the kernel has it. It needs no fpcheck."""

import numpy as np

from fpcheck.audit.matmul.calls import Call
from fpcheck.audit.matmul.judging import Judge, Miss
from fpcheck.audit.matmul.kinds import Kind
from fpcheck.audit.matmul.relations import Difference
from fpcheck.audit.program_parts import literal, program_start
from fpcheck.audit.replays import DEFINE_UNPACK, packed
from fpcheck.reference.arrays import Floats, Integers
from fpcheck.targets.matmul_calls import CONTIGUOUS, SAME_COLUMNS, SAME_ROWS, SLICE_MARGIN

_MOST_LISTED = 64  # numbers
_TRIES_FOR_LUCK = 500

_LAID_OUT = {
    CONTIGUOUS: "array({x})",
    "transposed": "array({x}.T).T",
    "sliced": f"array(np.pad({{x}}, [(0, 0), (1, {SLICE_MARGIN - 1})]))[:, 1:{1 - SLICE_MARGIN}]",
    "strided": "array(np.insert({x}, range(1, {x}.shape[1] + 1), 0, axis=1))[:, ::2]",
    SAME_ROWS: "{library}.broadcast_to(array({x}[:1]), {x}.shape)",
    SAME_COLUMNS: "{library}.broadcast_to(array({x}[:, :1]), {x}.shape)",
}


def program_for_miss(judge: Judge, miss: Miss, title: str) -> str:
    case = miss.case
    lines = _operand_lines(case.call, "a", "b")
    if case.before is None:
        calls = [f"left, right = {_arguments(judge, case.call)}"]
    else:
        lines += _operand_lines(case.before, "earlier_a", "earlier_b")
        calls = _earlier_call(judge, is_same_shape=case.before.shape == case.call.shape)
    calls += ["got = numbers(kernel(left, right))", *_assertions(judge, miss)]
    if miss.symptom == Kind.HUNG:
        watchdog = f"faulthandler.dump_traceback_later({judge.kernel.limit!r}, exit=True)"
        lines += ["import faulthandler", "", watchdog]
    if case.tries > 1:
        calls = _repeatedly(calls)
    return _program(judge, title, [*lines, *calls])


def program_for_difference(judge: Judge, difference: Difference, title: str) -> str:
    lines = _operand_lines(difference.second, "a", "b")
    if difference.is_of_repeats:
        calls = _repeatedly(
            [
                "first, second = (numbers(kernel(array(a), array(b))) for _ in range(2))",
                'assert np.array_equal(first, second, equal_nan=True), "two calls differ"',
            ]
        )
    else:
        batch = difference.first.shape.batch
        calls = [
            f"first = numbers(kernel(array(a[:{batch}]), array(b))){[*difference.first_place]}",
            f"second = numbers(kernel(array(a), array(b))){[*difference.second_place]}",
            "assert np.array_equal(first, second, equal_nan=True), "
            'f"one row gave {first} and then {second}"',
        ]
    return _program(judge, title, [*lines, *calls])


def _repeatedly(calls: list[str]) -> list[str]:
    return [f"for _ in range({_TRIES_FOR_LUCK}):", *(f"    {line}" for line in calls)]


def _program(judge: Judge, title: str, body: list[str]) -> str:
    lines = [
        *program_start(judge.kernel.facts, title, "a, b"),
        DEFINE_UNPACK if _needs_unpacking(body) else "",
        *body,
    ]
    return "\n".join(lines) + "\n"


def _needs_unpacking(body: list[str]) -> bool:
    return any("unpack(" in line for line in body)


def _arguments(judge: Judge, call: Call) -> str:
    library = "torch" if judge.kernel.facts["framework"] == "torch" else "np"
    named = zip("ab", call.layouts, strict=True)
    return ", ".join(_LAID_OUT[layout].format(x=name, library=library) for name, layout in named)


def _earlier_call(judge: Judge, *, is_same_shape: bool) -> list[str]:
    lines = [
        "left, right = array(earlier_a), array(earlier_b)",
        "earlier = kernel(left, right)",
        "earlier_numbers = numbers(earlier)",
    ]
    if is_same_shape and judge.kernel.facts["framework"] != "jax":
        return [*lines, "left[...], right[...] = array(a), array(b)"]
    return [*lines, "left, right = array(a), array(b)"]


def _assertions(judge: Judge, miss: Miss) -> list[str]:
    """A kernel that raises, crashes or hangs needs none, and has that of the shape."""
    shape = miss.case.call.shape
    if miss.symptom == Kind.CHANGED_INPUT:
        return [
            f'assert np.array_equal(numbers({array}), {name}, equal_nan=True), "{name} was changed"'
            for array, name in (("left", "a"), ("right", "b"))
        ]
    if miss.symptom == Kind.REUSED_OUTPUT:
        return [
            "assert np.array_equal(numbers(earlier), earlier_numbers, equal_nan=True), "
            '"the earlier result was overwritten"'
        ]
    if miss.example is None:
        wanted = shape.batch, shape.units
        return [
            f'assert got.shape == {wanted}, f"got the shape {{got.shape}}, expected {wanted}"',
            'assert "float" in str(kernel(left, right).dtype), "the result is not of floats"',
        ]

    example = miss.example
    results = "got.ravel()" if miss.case.call.is_uniform else f"[got{[*example.place]}]"
    low, high = literal(example.low), literal(example.high)
    condition, expected = f"{low} <= y <= {high}", f"{example.low!r} to {example.high!r}"
    if miss.symptom == Kind.UNROUNDED_OUTPUT:
        condition, expected = f"y != {literal(example.got)}", f"a value of {judge.output}"
    elif example.low > example.high:
        condition, expected = "np.isnan(y)", "nan"
    elif example.low == example.high:
        condition, expected = f"y == {low}", repr(example.low)
    return [f"for y in {results}:", f'    assert {condition}, f"got {{y}}, expected {expected}"']


# Operands as text.


def _operand_lines(call: Call, a: str, b: str) -> list[str]:
    return [
        *_matrix_lines(a, call.rows, call.row_map, is_transposed=False),
        *_matrix_lines(b, call.columns.T, call.column_map, is_transposed=True),
    ]


def _matrix_lines(name: str, rows: Floats, row_map: Integers, *, is_transposed: bool) -> list[str]:
    """Lines that make `rows[row_map]` or its transpose, in the plainest way that is short."""
    height, terms = len(row_map), rows.shape[1]
    shape = (terms, height) if is_transposed else (height, terms)
    if height * terms <= _MOST_LISTED // 4:
        matrix = rows[row_map].T if is_transposed else rows[row_map]
        listed = ", ".join(f"[{', '.join(map(literal, row))}]" for row in matrix.tolist())
        return [f"{name} = np.array([{listed}])"]
    if len(np.unique(rows)) == 1:
        return [f"{name} = np.full({shape}, {literal(float(rows[0, 0]))})"]
    if len(rows) == 1 and np.count_nonzero(rows) <= _MOST_LISTED:
        index = "{}, :" if is_transposed else ":, {}"
        lines = [f"{name} = np.zeros({shape})"]
        for place in np.flatnonzero(rows[0]).tolist():
            lines.append(f"{name}[{index.format(place)}] = {literal(float(rows[0, place]))}")
        return lines

    chosen = str(row_map.tolist())
    if height > _MOST_LISTED:
        chosen = f"{packed(row_map.astype(float))}.astype(int)"
    transpose = ".T" if is_transposed else ""
    return [
        f"{name} = {packed(rows.ravel())}.reshape({len(rows)}, {terms})",
        f"{name} = {name}[{chosen}]{transpose}",
    ]
