"""For each fault, a program that shows it. It needs the kernel, and not fpcheck.

A program imports the kernel, defines `run`, and ends in an assertion that fails for as long as the
fault's worst example is wrong. It calls the kernel on copies of that example if they show the
fault, and otherwise repeats the audit's own calls.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fpcheck.audit.faults import Fault, kind_of, order_of
from fpcheck.audit.frame.policy import Policy
from fpcheck.audit.inputs import non_finite_inputs
from fpcheck.audit.kernel import KernelUnderTest
from fpcheck.audit.kinds import Kind
from fpcheck.audit.observations import DERIVATIVE
from fpcheck.audit.program_parts import dtype_expression, kernel_lines, literal
from fpcheck.audit.replays import DEFINE_UNPACK, packed, place_of
from fpcheck.reference import Format, FpcheckError
from fpcheck.reference.arithmetic.operations import signed_ulps
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.targets.functions import KernelFacts
from fpcheck.targets.kernels import SHORT_RUN, CallMode
from fpcheck.targets.memory_layouts import ALIGNMENT, Layout

COPIES = 81  # of one input: enough for a vector loop and a scalar tail

# laid_out(x) copies x into the layout under test. jax has no such thing.
_LAID_OUT = {
    "numpy": """
def laid_out(x):
    buffer = np.zeros(({length}) * x.itemsize + {alignment}, np.uint8)
    start = -buffer.ctypes.data % {alignment} + {first} * x.itemsize
    view = np.ndarray(x.shape, x.dtype, buffer, start, [n * x.itemsize for n in {strides}])
    view[...] = x
    return view

""",
    "torch": """
def laid_out(x):
    return x.new_zeros({length}).as_strided(x.shape, {strides}, {first}).copy_(x)

""",
    "jax": "",
}

# run(x) gives the values or the derivatives as float64. Its other way is that layout, or jax.jit.
_NUMPY_RUN = """
def run(x, other_way=False, upstream=1.0):
    x = np.array(x).astype({dtype})
    result = kernel(laid_out(x) if other_way else x)
    return np.asarray({row}).astype(np.float64)
"""
_TORCH_RUN = """
def run(x, other_way=False, upstream=1.0):
    place = laid_out if other_way else torch.clone
    leaf = torch.tensor(np.array(x)).to(torch.{dtype}){to_device}.requires_grad_()
    result = kernel(place(leaf)){backward}
    return result.detach().cpu().double().numpy()
"""
_TORCH_BACKWARD = """
    upstream = torch.tensor(np.resize(upstream, leaf.shape))
    result = torch.autograd.grad(result, leaf, place(upstream.to(result.dtype){to_device}))[0]
    result = result.cpu().double() * upstream"""
_JAX_RUN = """
def run(x, other_way=False, upstream=1.0):
    def both(x):
        value, pull_back = jax.vjp(kernel, x)
        return value, pull_back(jax.numpy.full_like(value, upstream))[0]

    x = jax.numpy.asarray(np.array(x).astype({dtype}))
    result = np.asarray((jax.jit(both) if other_way else both)(x)[{order}]).astype(np.float64)
    return {returned}
"""


class FilledLayout(NamedTuple):
    """A layout, and the inputs and upstream gradients that are repeated to fill it."""

    layout: Layout
    x: Floats
    upstream: Floats


@dataclass(frozen=True, kw_only=True)
class Reproducers:
    """Writes the programs for one kernel's faults.

    The short program's calls are tried on the kernel first. `call_with` gives the vector in which
    an input's accuracy was measured.
    """

    kernel: KernelUnderTest
    max_ulps: float
    policy: Policy
    survey: Floats
    call_with: Callable[[float], Floats]

    @property
    def format(self) -> Format:
        return self.kernel.format

    def for_fault(self, fault: Fault) -> str:
        match kind_of(fault):
            case Kind.NOT_REPEATABLE:
                assertion = self._assert_repeatable(fault)
            case Kind.DEPENDS_ON_UPSTREAM:
                assertion = self._assert_same_for_either_upstream(fault)
            case Kind.DEPENDS_ON_LAYOUT:
                assertion = self._assert_same_in_any_vector(fault)
            case Kind.NOT_MONOTONE:
                assertion = self._assert_monotone(fault)
            case Kind.SIGN_OF_ZERO:
                assertion = self._assert_sign_of_zero(fault)
            case Kind.NON_FINITE_INPUT:
                assertion = self._assert_at_non_finite_input(fault)
            case _:
                assertion = self._assert_accurate_at_both_examples(fault)
        return _preamble(self.kernel.facts, order_of(fault), layout=None) + assertion

    def for_layout(self, fault: Fault, filled: FilledLayout, short: FilledLayout) -> str:
        """The program for a result that differs in one particular layout.

        `short` fills it with few enough numbers to list, and serves if it shows the fault too.
        """
        layout, size = filled.layout, filled.layout.size
        preamble = _preamble(self.kernel.facts, order_of(fault), layout)
        if self._differs_from_copies(fault, short):
            inputs, signs = str(short.x[:size].tolist()), short.upstream
            usual = f"run([x] * {len(self.survey)})"
        else:
            preamble += DEFINE_UNPACK
            inputs, signs = packed(filled.x[:size]), filled.upstream
            usual = _replayed(fault.x, self.survey)
        upstream = signs[:size].tolist() if (signs < 0).any() else 1.0
        return preamble + (
            f"x = {literal(fault.x)}\n"
            f"inputs = np.resize({inputs}, {layout.shape})\n"
            f"upstream = {upstream}\n"
            "got = run(inputs, True, upstream)[inputs == x]\n"
            f"got = np.unique(np.append(got, {usual}))\n"
            f'assert len(got) == 1, f"{fault.of} at {{x}}: got each of {{got}}"\n'
        )

    def _differs_from_copies(self, fault: Fault, filled: FilledLayout) -> bool:
        """Whether the layout and a vector of copies give more than one result at the fault's x."""
        layout = filled.layout
        try:
            (got,) = self.kernel.run_in_layout(layout, filled.x[None], filled.upstream[None])
        except FpcheckError:
            return False
        in_layout = got[order_of(fault), np.resize(filled.x, layout.size) == fault.x]
        return _vary(in_layout, self._results(fault, [fault.x] * len(self.survey)))

    def _results(self, fault: Fault, inputs: list[float], mode: CallMode = "contiguous") -> Floats:
        """The fault's quantity for each input, or nothing if the kernel fails on this call."""
        try:
            results: Floats = self.kernel.run(np.array(inputs), mode)[order_of(fault)]
        except FpcheckError:
            return np.empty(0)
        return results

    def _define_survey(self, fault: Fault) -> str:
        return DEFINE_UNPACK + (
            f"survey = {packed(self.survey)}\n"
            f"x, place = {literal(fault.x)}, {place_of(fault.x, self.survey)}\n"
        )

    def _assert_repeatable(self, fault: Fault) -> str:
        copies = [fault.x] * len(self.survey)
        first, second = self._results(fault, copies), self._results(fault, copies)
        if len(first) == len(second) and not same_bits(first, second).all():
            start, inputs = f"x = {literal(fault.x)}\n", f"[x] * {len(copies)}"
            results = "each of {np.unique(got)}"
        else:
            start, inputs = self._define_survey(fault), "survey"
            results = "different results; at that input, {got[:, place]}"
        return start + (
            f"got = np.array([run({inputs}) for _ in range(8)])\n"
            "assert np.array_equal(got[1:], got[:-1], equal_nan=True), "
            f'f"{fault.of} at {{x}}: the same call gave {results}"\n'
        )

    def _assert_same_for_either_upstream(self, fault: Fault) -> str:
        copies = [fault.x] * COPIES
        plus, minus = self._results(fault, copies), self._results(fault, copies, "negated")
        if len(plus) == len(minus) and not np.array_equal(plus, minus, equal_nan=True):
            start, result = f"x = {literal(fault.x)}\n", f"run([x] * {COPIES}, upstream=sign)"
        else:
            start, result = self._define_survey(fault), "run(survey, upstream=sign)[place]"
        return start + (
            f"got = [{result} for sign in (1.0, -1.0)]\n"
            "assert np.array_equal(*got, equal_nan=True), "
            f'f"{fault.of} at {{x}}: gradient / upstream is each of {{np.unique(got)}}"\n'
        )

    def _assert_same_in_any_vector(self, fault: Fault) -> str:
        lengths = 1, SHORT_RUN, COPIES, len(self.survey)
        other_way: CallMode = "jit" if self.kernel.framework == "jax" else "strided"
        ways: tuple[CallMode, ...] = "contiguous", other_way
        tried = [self._results(fault, [fault.x] * n, way) for n in lengths for way in ways]
        if _vary(*tried):
            calls = (
                f"x = {literal(fault.x)}\n"
                f"lengths = {', '.join(map(str, lengths))}\n"
                "got = [run([x] * n, way) for n in lengths for way in (False, True)]\n"
            )
        else:
            calls = self._define_survey(fault) + (
                f"short_run = survey[place - place % {SHORT_RUN} :][:{SHORT_RUN}]\n"
                f"vectors = survey, survey[::-1], short_run, np.full({COPIES}, x)\n"
                "got = [run(v, way)[v == x] for v in vectors for way in (False, True)]\n"
            )
        return calls + (
            "got = np.unique(np.concatenate(got))\n"
            f'assert len(got) == 1, f"{fault.of} at {{x}}: got each of {{got}}"\n'
        )

    def _assert_monotone(self, fault: Fault) -> str:
        assert fault.neighbour is not None
        x_before, got_before = fault.neighbour
        pair = [x_before, fault.x]
        start, results = "", f"run(x * {COPIES})[:2]"
        if self._results(fault, pair * COPIES)[:2].tolist() != [got_before, fault.got]:
            start, results = DEFINE_UNPACK, self._replayed_pair(x_before, fault.x)
        right_order = ">=" if fault.got > got_before else "<="
        return start + (
            f"x = [{x_before!r}, {literal(fault.x)}]\n"
            f"got = {results}\n"
            f"assert got[0] {right_order} got[1], "
            'f"values at {x}: got {got}, but the function goes the other way"\n'
        )

    def _replayed_pair(self, x_before: float, x: float) -> str:
        """A search may have tried the two in different calls."""
        first, second = self.call_with(x_before), self.call_with(x)
        if np.array_equal(first, second):
            return f"run({packed(first)})[{[place_of(x_before, first), place_of(x, first)]}]"
        return f"np.array([{_replayed(x_before, first)}, {_replayed(x, second)}])"

    def _assert_accurate_at_both_examples(self, fault: Fault) -> str:
        """The gravest is the one that the summary shows, and may not have the most ulps."""
        if fault.gravest is None or fault.gravest.x == fault.x:
            return self._assert_accurate(fault)
        x, got, expected = fault.gravest
        ulps = abs(float(signed_ulps(self.format, np.array(got), np.array(expected))))
        gravest = replace(fault, x=x, got=got, expected=expected, ulps=ulps)
        return f"{self._assert_accurate(gravest)}\n{self._assert_accurate(fault)}"

    def _assert_accurate(self, fault: Fault) -> str:
        low, high = self._accepted_results(fault)
        start, results = "", f"run([x] * {COPIES})"
        if all(low <= y <= high for y in self._results(fault, [fault.x] * COPIES)):
            start, results = DEFINE_UNPACK, _replayed(fault.x, self.call_with(fault.x))
        return start + (
            f"x, expected = {literal(fault.x)}, {literal(fault.expected)}\n"
            f"got = np.unique({results})\n"
            f"assert all({literal(low)} <= y <= {literal(high)} for y in got), "
            f'f"{fault.of} at {{x}}: got {{got}}, expected {{expected}}"\n'
        )

    def _assert_sign_of_zero(self, fault: Fault) -> str:
        start, results = "", f"run([x] * {COPIES})"
        if not same_bits(self._results(fault, [fault.x] * COPIES), fault.got).any():
            start, results = DEFINE_UNPACK, _replayed(fault.x, self.call_with(fault.x))
        return start + (
            f"x, expected = {literal(fault.x)}, {literal(fault.expected)}\n"
            f"got = np.ravel({results})\n"
            "wrong = got[np.signbit(got) != np.signbit(expected)]\n"
            "assert not len(wrong), "
            f'f"{fault.of} at {{x}}: got {{wrong[0]}}, expected {{expected}}"\n'
        )

    def _assert_at_non_finite_input(self, fault: Fault) -> str:
        """It repeats the audit's own two calls."""
        inputs = non_finite_inputs(self.format, self.policy)
        listed = ", ".join(map(literal, inputs.tolist()))
        return (
            f"x, expected = {literal(fault.x)}, {literal(fault.expected)}\n"
            f"inputs, place = [{listed}], {place_of(fault.x, inputs)}\n"
            f"got = np.unique([run(inputs)[place], run(inputs * {COPIES})[place]])\n"
            "assert np.array_equal(got, [expected], equal_nan=True), "
            f'f"{fault.of} at {{x}}: got {{got}}, expected {{expected}}"\n'
        )

    def _accepted_results(self, fault: Fault) -> tuple[float, float]:
        """Those within --max-ulps or --atol, but never the faulty one, which may be that near."""
        fmt = self.format
        max_ulps = 0 if Kind.LAST_BIT.label in self.policy.fail_on else self.max_ulps
        slack = int(min(max_ulps, fault.ulps - 1, fmt.largest_ordinal))
        ordinal = fmt.ordinal(fault.expected)
        ends = np.array([fmt.from_ordinal(ordinal - slack), fmt.from_ordinal(ordinal + slack)])
        if kind_of(fault) == Kind.OVERFLOW or not fmt.has_infinity:  # then both must be finite
            ends = np.nan_to_num(ends, nan=fault.expected).clip(-fmt.largest, fmt.largest)
        low, high = float(ends[0]), float(ends[1])
        wider = (
            min(low, fault.expected - self.policy.atol),
            max(high, fault.expected + self.policy.atol),
        )
        if wider[0] <= fault.got <= wider[1]:  # by the rounding of those two sums
            return low, high
        return wider


def _vary(*results: Floats) -> bool:
    """Whether there is more than one number among them. As in a program, -0 is 0 and NaN is one."""
    return len(np.unique(np.concatenate(results))) > 1


def _replayed(x: float, inputs: Floats) -> str:
    """An expression for the result at `x` in a call on `inputs`."""
    return f"run({packed(inputs)})[{place_of(x, inputs)}]"


def _preamble(facts: KernelFacts, order: int, layout: Layout | None) -> str:
    """The program up to its assertion."""
    functions = _define_laid_out(facts["framework"], layout) + _define_run(facts, order)
    return "\n".join([*kernel_lines(facts, "x"), "", functions, ""])


def _define_laid_out(framework: str, layout: Layout | None) -> str:
    """Without a layout, it puts a vector of any length at stride 2."""
    template = _LAID_OUT[framework]
    if layout is None:
        return template.format(first=0, length="2 * len(x)", strides=(2,), alignment=ALIGNMENT)
    return template.format(
        first=layout.first_index,
        length=layout.buffer_length,
        strides=layout.strides,
        alignment=ALIGNMENT,
    )


def _define_run(facts: KernelFacts, order: int) -> str:
    framework, dtype = facts["framework"], facts["dtype"]
    is_derivative = order == DERIVATIVE
    if framework == "torch":
        to_device = "" if facts["device"] is None else ".to(device)"
        backward = _TORCH_BACKWARD.format(to_device=to_device) if is_derivative else ""
        return _TORCH_RUN.format(dtype=dtype, to_device=to_device, backward=backward)
    numpy_dtype = dtype_expression(facts)
    if framework == "jax":
        returned = "result * upstream" if is_derivative else "result"
        return _JAX_RUN.format(dtype=numpy_dtype, order=order, returned=returned)
    if is_derivative:
        return _NUMPY_RUN.format(dtype=numpy_dtype, row="result[1]")
    values = "result[0] if isinstance(result, tuple | list) else result"
    return _NUMPY_RUN.format(dtype=numpy_dtype, row=values)
