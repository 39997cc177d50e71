"""Evaluates Z3 terms on whole arrays, which Z3 itself would do one input at a time."""

import operator
from functools import reduce

import numpy as np
import z3


def _held(values, width):
    values = np.asarray(values, dtype=object if width > 62 else None) & (2**width - 1)
    return np.asarray(values, dtype=object if width > 62 else np.int64)


def signed(values, width):
    return values - (values >> (width - 1) << width)


def _apply(term, values):
    name, widths = term.decl().name(), [z3.is_bv(it) and it.size() for it in term.children()]
    if z3.is_bv(term) and term.size() > 62:
        values = [
            np.asarray(v, dtype=object) if w else v for v, w in zip(values, widths, strict=True)
        ]
    folds = {
        "and": np.logical_and,
        "or": np.logical_or,
        "xor": np.logical_xor,
        "bvadd": operator.add,
    }
    folds |= {"bvsub": operator.sub, "bvmul": operator.mul, "bvand": operator.and_}
    folds |= {"bvor": operator.or_, "bvxor": operator.xor, "=": np.equal, "distinct": np.not_equal}
    folds |= {"bvshl": operator.lshift, "bvlshr": operator.rshift, "bvugt": np.greater}
    if name in folds:
        return reduce(folds[name], values)
    if name in ("bvslt", "bvsgt"):
        left, right = (signed(it, widths[0]) for it in values)
        return np.less(left, right) if name == "bvslt" else np.greater(left, right)
    if name == "concat":
        return reduce(
            lambda high, low: high << low[1] | low[0], zip(values, widths, strict=True), 0
        )
    return {
        "not": np.logical_not,
        "bvnot": operator.invert,
        "if": np.where,
        "zero_extend": lambda it: it,
        "sign_extend": lambda it: signed(it, widths[0]),
        "extract": lambda it: it >> term.params()[1],
    }[name](*values)


def simulate(terms, inputs):
    """The values of `terms`, where `inputs` maps each variable's name to an array."""
    known = {}

    def value(term):
        if term.get_id() not in known:
            if z3.is_bv_value(term):
                result = (
                    [term.as_long()] if term.size() < 63 else np.array([term.as_long()], object)
                )
            elif z3.is_true(term) or z3.is_false(term):
                result = [z3.is_true(term)]
            elif not term.num_args():
                result = inputs[str(term)]
            else:
                result = _apply(term, [value(it) for it in term.children()])
            is_word = z3.is_bv(term)
            known[term.get_id()] = (
                _held(result, term.size()) if is_word else np.asarray(result, bool)
            )
        return known[term.get_id()]

    return [value(term) for term in terms]
