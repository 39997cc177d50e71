"""Sharp operands as a user's test takes them: in the kernel's dtypes, with no sum left open."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fpcheck.reference.accumulation.declaration import Arithmetic
from fpcheck.reference.arithmetic.formats import Format, get_format
from fpcheck.reference.arrays import AnyArray, Floats, as_floats
from fpcheck.reference.errors import BadInput, NotCovered
from fpcheck.reference.foreign_arrays import as_framework, as_numpy
from fpcheck.reference.matmuls.draws import Generator
from fpcheck.reference.matmuls.keywords import Declared
from fpcheck.reference.matmuls.mixed_formats import allowed_for_both
from fpcheck.reference.matmuls.operands import FILLINGS
from fpcheck.reference.matmuls.room import Sizes, common_part

LAYOUTS = ("row-major", "column-major", "padded-rows")
_FRAMEWORKS = ("numpy", "torch", "jax")
_MOST_VALUES = 2**26  # in a, in b, or in their product
_MOST_VALUES_SHOWN = 12


class Operands(NamedTuple):
    """The two matrices of a product. They print as their values that are not 0."""

    a: Any
    b: Any

    def __repr__(self) -> str:
        return f"Operands(a={_matrix_text(self.a)}, b={_matrix_text(self.b)})"


def _matrix_text(matrix: Any) -> str:
    stored = as_numpy(matrix, "an operand")
    values = as_floats(stored)
    kind = f"{stored.dtype.name} {'×'.join(map(str, values.shape))}"
    if values.size <= _MOST_VALUES_SHOWN:
        return f"<{kind}: {values.tolist()}>"
    places = np.argwhere(values != 0)
    shown = places[:_MOST_VALUES_SHOWN].tolist()
    entries = [f"{place} = {values[tuple(place)]}" for place in shown]
    if len(shown) < len(places):
        entries.append(f"and {len(places) - len(shown):,} more that are not 0")
    else:
        entries.append("the rest 0" if entries else "all 0")
    return f"<{kind}: {', '.join(entries)}>"


def checked_sizes(shape: Any) -> Sizes:
    try:
        rows, terms, columns = map(operator.index, shape)
    except (TypeError, ValueError):
        raise BadInput(f"the shape is {shape!r:.60}; give three whole numbers (M, K, N)") from None
    if min(rows, terms, columns) < 1:
        raise BadInput(f"the shape is {shape!r:.60}; M, K and N must be at least 1")
    if max(rows * terms, terms * columns, rows * columns) > _MOST_VALUES:
        raise NotCovered(f"the shape {shape!r:.60} has a matrix of over {_MOST_VALUES:,} values")
    return rows, terms, columns


@dataclass(frozen=True)
class Supply:
    """Operands of some kinds, for a kernel with one declaration."""

    declared: Declared
    kinds: tuple[str, ...]
    framework: str

    @classmethod
    def of(
        cls, fmt: Any, *, kinds: Any, framework: str | None, keywords: Mapping[str, Any]
    ) -> "Supply":
        """From the public arguments. `keywords` are those of `assert_matmul`."""
        formats = fmt if isinstance(fmt, tuple | list) else (fmt, fmt)
        if len(formats) != 2:
            raise BadInput(f"the format is {fmt!r:.60}; give one, or a pair for a and b")
        if framework is None:
            framework = "torch" if type(formats[0]).__module__ == "torch" else "numpy"
        if framework not in _FRAMEWORKS:
            raise BadInput(f"the framework is {framework!r:.40}; use {', '.join(_FRAMEWORKS)}")
        declared = _declared(*map(get_format, formats), keywords=keywords)
        declared.candidates()  # which refuses a declaration that contradicts itself
        return cls(declared=declared, kinds=_checked_kinds(kinds), framework=framework)

    @property
    def has_nan(self) -> bool:
        return self.declared.a_format.has_nan and self.declared.b_format.has_nan

    def values(self, kind: str, rng: Generator, sizes: Sizes) -> tuple[Floats, Floats]:
        """a and b in float64. They may be changed before they go to `operands`."""
        declared, rules = self.declared, self._rules(sizes)[0]
        if declared.a_format != declared.b_format and rules.operands is None:
            # Exact sums are then made of values that both formats hold.
            rules = replace(rules, operands=common_part(declared.a_format, declared.b_format).name)
        a, b = FILLINGS[kind](rng, sizes, declared.format, rules)
        return _brought_into(declared.a_format, a), _brought_into(declared.b_format, b)

    def operands(self, a: Floats, b: Floats, layouts: tuple[str, str]) -> Operands:
        """Rows or columns are zeroed where the declaration would allow a sum to be anything."""
        for rules in self._rules((len(a), len(b), b.shape[1])):
            if not rules.fixes_sums:
                a, b = self._without_open_sums(a, b, rules)
        formats = self.declared.a_format, self.declared.b_format
        stored = map(_stored, (a, b), formats, layouts)
        return Operands(*(as_framework(matrix, self.framework) for matrix in stored))

    def _rules(self, sizes: Sizes) -> list[Arithmetic]:
        rows, terms, _ = sizes
        return [rules.for_sum("forward", terms, rows) for rules in self.declared.candidates()]

    def _without_open_sums(self, a: Floats, b: Floats, rules: Arithmetic) -> tuple[Floats, Floats]:
        while True:
            allowed = allowed_for_both(a, b, None, declared=self.declared, rules=rules)
            is_open = allowed.allows_any_number
            rows = is_open.any(axis=1) & a.any(axis=1)
            columns = is_open.any(axis=0) & b.any(axis=0)
            if not rows.any() and not columns.any():
                return a, b
            if not columns.any() or 0 < rows.mean() <= columns.mean():
                a = np.where(rows.reshape(-1, 1), 0.0, a)
            else:
                b = np.where(columns, 0.0, b)


def _declared(a_format: Format, b_format: Format, *, keywords: Mapping[str, Any]) -> Declared:
    fields = {key: value for key, value in keywords.items() if value is not None}
    arithmetic, output = fields.pop("arithmetic", None), fields.pop("output", None)
    declared = Declared(
        a_format=a_format, b_format=b_format, output=a_format, arithmetic=arithmetic, fields=fields
    )
    output = output or declared.stated_output()
    if output is None and a_format != b_format:
        raise BadInput(f"a is {a_format} and b is {b_format}, so name the format of the output")
    return declared if output is None else replace(declared, output=get_format(output))


def _checked_kinds(kinds: Any) -> tuple[str, ...]:
    if kinds is None:
        return tuple(FILLINGS)
    names = (kinds,) if isinstance(kinds, str) else tuple(kinds)
    if not names or not set(names) <= FILLINGS.keys():
        raise BadInput(f"the kinds are {kinds!r:.60}; use some of {', '.join(FILLINGS)}")
    return names


def _brought_into(fmt: Format, values: Floats) -> Floats:
    """A finite value stays finite."""
    if not fmt.has_nan:
        values = np.nan_to_num(values)
    return fmt.round(np.where(np.isinf(values), values, values.clip(-fmt.largest, fmt.largest)))


def _stored(values: Floats, fmt: Format, layout: str) -> AnyArray:
    """In the format's dtype, or in float64 if it has none."""
    dtype = np.dtype(np.float64) if fmt.dtype is None else fmt.dtype
    if layout == "padded-rows":
        return np.pad(values, [(0, 0), (0, 16)], constant_values=1.0).astype(dtype, "C")[:, :-16]
    return values.astype(dtype, "F" if layout == "column-major" else "C")
