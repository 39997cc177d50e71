"""Evaluates Z3 terms on whole arrays, which Z3 itself would do one input at a time.

A formula becomes an array of Booleans, and a bit-vector an array of unsigned integers.
"""

import operator
from functools import reduce

import numpy as np
import z3

# Operators of any number of operands that need not know their widths, by Z3's name for them.
FOLDS = {
    "and": np.logical_and,
    "or": np.logical_or,
    "xor": np.logical_xor,
    "=": np.equal,
    "distinct": np.not_equal,
    "bvadd": operator.add,
    "bvsub": operator.sub,
    "bvmul": operator.mul,
    "bvand": operator.and_,
    "bvor": operator.or_,
    "bvxor": operator.xor,
    "bvshl": operator.lshift,
    "bvlshr": operator.rshift,
    "bvugt": np.greater,
}


def integer_type(width):
    """The narrowest type that holds so many bits, with one to spare for a carry."""
    if width <= 14:
        return np.int16
    if width <= 30:
        return np.int32
    return np.int64 if width <= 62 else object


def signed(values, width):
    """Unsigned integers of that width, read in two's complement."""
    sign_bits = values >> (width - 1)
    return values - (sign_bits << width)


def _apply(declaration, operands, widths):
    """One operator. Its result may have bits above its width."""
    name = declaration.name()
    if name in FOLDS:
        return reduce(FOLDS[name], operands)
    if name == "if":
        return np.where(*operands)
    if name == "not":
        return np.logical_not(operands[0])
    if name == "bvnot":
        return ~operands[0]
    if name == "bvslt":
        return np.less(signed(operands[0], widths[0]), signed(operands[1], widths[1]))
    if name == "bvsgt":
        return np.greater(signed(operands[0], widths[0]), signed(operands[1], widths[1]))
    if name == "=>":
        return np.logical_or(np.logical_not(operands[0]), operands[1])
    if name == "extract":
        _, lowest_bit = declaration.params()
        return operands[0] >> lowest_bit
    if name == "zero_extend":
        return operands[0]
    if name == "sign_extend":
        return signed(operands[0], widths[0])
    if name == "concat":
        result = operands[0]
        for operand, width in zip(operands[1:], widths[1:], strict=True):
            result = (result << width) | operand
        return result
    raise NotImplementedError(f"the simulator has no operator {name}")


class Simulator:
    """`inputs` maps each variable's name to an array. The arrays must broadcast.

    Terms that were evaluated are remembered, so circuits that share a part evaluate it once.
    """

    def __init__(self, inputs):
        self._inputs = inputs
        self._known = {}  # by the term's id: its values, its width, and the term itself

    def values(self, term):
        values, _ = self._values_and_width(term)
        return values

    def _values_and_width(self, term):
        """The width of a formula is None."""
        key = term.get_id()
        if key not in self._known:
            width = term.size() if z3.is_bv(term) else None
            values = np.asarray(self._evaluate(term, width))
            if width is None:
                values = values.astype(bool, copy=False)
            else:
                values = (values & (2**width - 1)).astype(integer_type(width), copy=False)
            self._known[key] = values, width, term  # Z3 reuses the id of a term that is freed
        return self._known[key][:2]

    def _evaluate(self, term, width):
        children = term.children()
        if not children:
            return self._leaf(term, width)
        operands, widths = zip(*map(self._values_and_width, children), strict=True)
        if width is not None:
            wide_enough = np.promote_types(integer_type(width), np.result_type(*operands))
            operands = [
                operand if operand_width is None else operand.astype(wide_enough, copy=False)
                for operand, operand_width in zip(operands, widths, strict=True)
            ]
        return _apply(term.decl(), operands, widths)

    def _leaf(self, term, width):
        if z3.is_bv_value(term):
            return np.array([term.as_long()], integer_type(width))
        if z3.is_true(term) or z3.is_false(term):
            return [z3.is_true(term)]
        values = self._inputs[term.decl().name()]
        return values if width is None else values.astype(integer_type(width))
