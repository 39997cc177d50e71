"""For each fault, a program that shows it. It needs the kernel, and not fpcheck.

A program imports the kernel, defines `run`, and ends in an assertion that fails for as long as the
fault's worst example is wrong.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fpcheck.audit.faults import Fault, Kind, kind_of, order_of
from fpcheck.audit.observations import DERIVATIVE
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats
from fpcheck.targets.kernels import SHORT_RUN, KernelFacts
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
    leaf = torch.tensor(np.array(x)).to(torch.{dtype}).requires_grad_()
    result = kernel(place(leaf)){backward}
    return result.detach().double().numpy()
"""
_TORCH_BACKWARD = """
    upstream = torch.tensor(np.resize(upstream, leaf.shape))
    result = torch.autograd.grad(result, leaf, place(upstream.to(result.dtype)))[0]
    result = result.double() * upstream"""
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
    """Writes the programs for one kernel's faults."""

    facts: KernelFacts
    format: Format
    max_ulps: float
    survey_size: int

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
            case _:
                assertion = self._assert_accurate(fault)
        return _preamble(self.facts, order_of(fault), layout=None) + assertion

    def for_layout(self, fault: Fault, filled: FilledLayout) -> str:
        """The program for a result that differs in one particular layout."""
        size = filled.layout.size
        upstream = filled.upstream[:size].tolist() if (filled.upstream < 0).any() else 1.0
        return _preamble(self.facts, order_of(fault), filled.layout) + (
            f"x = {_literal(fault.x)}\n"
            f"inputs = np.resize({filled.x[:size].tolist()}, {filled.layout.shape})\n"
            f"upstream = {upstream}\n"
            "got = run(inputs, True, upstream)[inputs == x]\n"
            f"got = np.unique(np.append(got, run([x] * {self.survey_size})))\n"
            f'assert len(got) == 1, f"{fault.of} at {{x}}: got each of {{got}}"\n'
        )

    def _assert_repeatable(self, fault: Fault) -> str:
        return (
            f"x = {_literal(fault.x)}\n"
            f"got = np.array([run([x] * {self.survey_size}) for _ in range(8)])\n"
            "assert np.array_equal(got[1:], got[:-1], equal_nan=True), "
            f'f"{fault.of} at {{x}}: the same call gave each of {{np.unique(got)}}"\n'
        )

    def _assert_same_for_either_upstream(self, fault: Fault) -> str:
        return (
            f"x = {_literal(fault.x)}\n"
            f"got = [run([x] * {COPIES}, upstream=sign) for sign in (1.0, -1.0)]\n"
            "assert np.array_equal(*got, equal_nan=True), "
            f'f"{fault.of} at {{x}}: gradient / upstream is each of {{np.unique(got)}}"\n'
        )

    def _assert_same_in_any_vector(self, fault: Fault) -> str:
        largest = self.format.largest
        return (
            f"x = {_literal(fault.x)}\n"
            f"lengths = 1, {SHORT_RUN}, {COPIES}, {self.survey_size}\n"
            "got = [run([x] * n, way) for n in lengths for way in (False, True)]\n"
            f"got.append(run([x, 0.0, {largest!r}, {-largest!r}] * {COPIES})[::4])\n"
            "got = np.unique(np.concatenate(got))\n"
            f'assert len(got) == 1, f"{fault.of} at {{x}}: got each of {{got}}"\n'
        )

    def _assert_monotone(self, fault: Fault) -> str:
        assert fault.neighbour is not None
        x_before, got_before = fault.neighbour
        right_order = ">=" if fault.got > got_before else "<="
        return (
            f"x = [{x_before!r}, {_literal(fault.x)}]\n"
            f"got = run(x * {COPIES})[:2]\n"
            f"assert got[0] {right_order} got[1], "
            'f"values at {x}: got {got}, but the function goes the other way"\n'
        )

    def _assert_accurate(self, fault: Fault) -> str:
        low, high = self._accepted_results(fault)
        return (
            f"x, expected = {_literal(fault.x)}, {_literal(fault.expected)}\n"
            f"got = np.unique(run([x] * {COPIES}))\n"
            f"assert all({_literal(low)} <= y <= {_literal(high)} for y in got), "
            f'f"{fault.of} at {{x}}: got {{got}}, expected {{expected}}"\n'
        )

    def _accepted_results(self, fault: Fault) -> tuple[float, float]:
        """Those within --max-ulps, but never the faulty one: a wrong sign may be that near."""
        fmt = self.format
        slack = int(min(self.max_ulps, fault.ulps - 1, fmt.largest_ordinal))
        ordinal = fmt.ordinal(fault.expected)
        ends = np.array([fmt.from_ordinal(ordinal - slack), fmt.from_ordinal(ordinal + slack)])
        if kind_of(fault) == Kind.OVERFLOW or not fmt.has_infinity:  # then both must be finite
            ends = np.nan_to_num(ends, nan=fault.expected).clip(-fmt.largest, fmt.largest)
        return float(ends[0]), float(ends[1])


def _literal(number: float) -> str:
    return repr(number) if np.isfinite(number) else f"float('{number}')"


def _preamble(facts: KernelFacts, order: int, layout: Layout | None) -> str:
    """The program up to its assertion."""
    functions = _define_laid_out(facts["framework"], layout) + _define_run(facts, order)
    return "\n".join([*_imports(facts), f"kernel = {_kernel_expression(facts)}", "", functions, ""])


def _imports(facts: KernelFacts) -> list[str]:
    framework, dtype = facts["framework"], facts["dtype"]
    libraries = []
    if framework != "numpy":
        libraries.append(framework)
    if framework != "torch" and not hasattr(np, dtype):
        libraries.append("ml_dtypes")
    lines = [*(f"import {library}" for library in libraries), "import numpy as np", ""]
    if framework == "jax" and dtype == "float64":
        lines.append('jax.config.update("jax_enable_x64", True)')

    folder, module = _folder_and_module(facts)
    if module in libraries:
        return lines
    return ["import sys", "", *lines, f"sys.path.insert(0, {folder!r})", f"import {module}", ""]


def _folder_and_module(facts: KernelFacts) -> tuple[str, str]:
    """A kernel's module may be named by the path of its file."""
    folder, _, module = facts["module"].removesuffix(".py").rpartition("/")
    return folder or ".", module


def _kernel_expression(facts: KernelFacts) -> str:
    _, module = _folder_and_module(facts)
    name = ".".join([module, *facts["attributes"]])
    options = ", ".join(f"{key}={value}" for key, value in facts["options"].items())
    if facts["is_class"]:
        return f"{name}({options})"
    if options:
        return f"lambda x: {name}(x, {options})"
    return name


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
        return _TORCH_RUN.format(dtype=dtype, backward=_TORCH_BACKWARD if is_derivative else "")
    numpy_dtype = f"np.{dtype}" if hasattr(np, dtype) else f"ml_dtypes.{dtype}"
    if framework == "jax":
        returned = "result * upstream" if is_derivative else "result"
        return _JAX_RUN.format(dtype=numpy_dtype, order=order, returned=returned)
    if is_derivative:
        return _NUMPY_RUN.format(dtype=numpy_dtype, row="result[1]")
    values = "result[0] if isinstance(result, tuple | list) else result"
    return _NUMPY_RUN.format(dtype=numpy_dtype, row=values)
