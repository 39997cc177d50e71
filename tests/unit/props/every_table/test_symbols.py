import math

import pytest

from fpcheck.props.every_table.suspects import Broken, broken_in
from fpcheck.props.every_table.symbols import explore

VALUES = (-2.0, -0.0, 0.0, 0.5, 2.0)
QUESTIONS = [
    lambda a, b: a == 0.5 and b != 2,
    lambda a, b: bool(a) or 0 < b <= 0.5,
    lambda a, b: abs(a) >= 2,
    lambda a, b: a < b,
    lambda a, b: a == b,
    lambda a, b: (a, b) in {(0.5, 2.0)},
    lambda a, b: math.copysign(1, a),
    lambda a, b: 3 * a - b / 2,
    lambda a, b: f"{a:g} {b}",
    lambda a, b: (-a).hex() + b.hex(),
    lambda a, b: max(a, b) + 0.0,
]


@pytest.mark.parametrize("question", QUESTIONS)
def test_the_parts_cover_each_pair_once_with_its_own_answer(question):
    parts = explore(question, {"a": VALUES, "b": VALUES}, broken_in)
    found = [(repr((a, b)), said) for part, said in parts for a in part["a"] for b in part["b"]]
    expected = [(repr((a, b)), question(a, b)) for a in VALUES for b in VALUES]
    assert sorted(found) == sorted(expected)


def test_a_number_that_is_not_read_takes_one_run():
    parts = list(explore(lambda a, b: a > 0, {"a": VALUES, "b": VALUES}, broken_in))
    assert [part["b"] for part, _ in parts] == [VALUES, VALUES]


def test_a_handler_cannot_hide_a_question():
    def guarded(a):
        try:
            return a > 0
        except Exception:
            return None

    assert {said for _, said in explore(guarded, {"a": VALUES}, broken_in)} == {True, False}


def test_an_error_names_the_values_that_raise_it():
    with pytest.raises(Broken, match="ZeroDivisionError") as raised:
        list(explore(lambda z: 1 / (z - 0.5), {"z": VALUES}, broken_in))
    assert raised.value.rows == [{"z": (0.5,)}]
