"""Running the builder for many values of a number at once, for as long as it does not look at it.

A symbol stands for all of its values. If the code asks something on which they differ, the run is
dropped, and started again for each answer. So a run that ends is the run of every value left.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

from fpcheck.props.every_table.suspects import Broken, Malformed, Region, failure_text

Outcome = TypeVar("Outcome")


class _Split(BaseException):
    """The values of a number must be tried in these parts. No handler in the builder catches it."""

    def __init__(self, name: str, parts: Sequence[Sequence[float]]) -> None:
        self.name, self.parts = name, parts


class Symbol:
    """The number `name`, or its size. It has two or more `choices`, and a value for each."""

    __slots__ = ("_choices", "_name", "_values")

    def __init__(self, name: str, choices: Sequence[float], values: Sequence[float]) -> None:
        self._name, self._choices, self._values = name, choices, values

    def _try_each(self, *_: object) -> NoReturn:
        raise _Split(self._name, [(choice,) for choice in self._choices])

    def _compare(self, relation: Callable[[Any, Any], bool], other: object) -> bool:
        if not isinstance(other, int | float):
            self._try_each()
        answers = [relation(value, other) for value in self._values]
        if all(answers) or not any(answers):
            return bool(answers[0])
        parts = defaultdict(list)
        for choice, answer in zip(self._choices, answers, strict=True):
            parts[answer].append(choice)
        raise _Split(self._name, list(parts.values()))

    def __bool__(self) -> bool:
        return self._compare(operator.ne, 0)

    def __eq__(self, other: object) -> bool:
        return self._compare(operator.eq, other)

    def __lt__(self, other: object) -> bool:
        return self._compare(operator.lt, other)

    def __le__(self, other: object) -> bool:
        return self._compare(operator.le, other)

    def __gt__(self, other: object) -> bool:
        return self._compare(operator.gt, other)

    def __ge__(self, other: object) -> bool:
        return self._compare(operator.ge, other)

    def __abs__(self) -> "Symbol":
        return Symbol(self._name, self._choices, [abs(value) for value in self._values])

    # Whatever else a float can do needs the value itself.
    __float__ = __int__ = __hash__ = __repr__ = __format__ = __round__ = __trunc__ = _try_each
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _try_each
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = _try_each
    __rpow__ = __neg__ = __pos__ = hex = as_integer_ratio = is_integer = _try_each


class Opaque:
    """Stands for something that the builder may pass on, and must not look at."""

    def _refuse(self, *_: object) -> NoReturn:
        raise Malformed("the builder looks at something that it should only pass on")

    __bool__ = __eq__ = __hash__ = __repr__ = _refuse


def explore(
    run: Callable[..., Outcome],
    region: Region,
    blame: Callable[[Region, str], Broken],
) -> Iterator[tuple[Region, Outcome]]:
    """Parts that make up the region, and what `run` returns all over each.

    `run` gets each number as a keyword: a float if it has one choice, and else a symbol. If it
    raises, `blame` says which claim that breaks.
    """
    pending = [region]
    while pending:
        part = pending.pop()
        numbers = {
            name: choices[0] if len(choices) == 1 else Symbol(name, choices, choices)
            for name, choices in part.items()
        }
        try:
            outcome = run(**numbers)
        except _Split as split:
            pending += [{**part, split.name: choices} for choices in split.parts]
        except Exception as error:
            raise blame(part, failure_text(error)) from error
        else:
            yield part, outcome
