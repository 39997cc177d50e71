"""For each fault, a program that shows it. It needs the kernel, and not fpcheck."""

from typing import Any, NamedTuple

import numpy as np

from fpcheck.audit.faults import Fault
from fpcheck.audit.judge import QUANTITIES, Kind
from fpcheck.reference import Format
from fpcheck.reference.arrays import Floats
from fpcheck.targets.kernels import ALIGNMENT, SHORT, Layout

COPIES = 81  # enough for a vector loop and a scalar tail


class Trial(NamedTuple):
    """A layout, and the inputs and upstream gradients that are repeated to fill it."""

    layout: Layout
    x: Floats
    upstream: Floats


# Each defines run(x, other_way=False, upstream=1.0), which gives σ or σ′ as float64.
_RUN = {
    "numpy": """
def run(x, other_way=False, upstream=1.0):
    x = np.array(x).astype({dtype})
    result = kernel(laid_out(x) if other_way else x)
    return np.asarray(result{row}).astype(np.float64)
""",
    "torch": """
def run(x, other_way=False, upstream=1.0):
    place = laid_out if other_way else torch.clone
    leaf = torch.tensor(np.array(x)).to(torch.{name}).requires_grad_()
    result = kernel(place(leaf)){gradient}
    return result.detach().double().numpy()
""",
    "jax": """
def run(x, other_way=False, upstream=1.0):
    def both(x):
        value, pull_back = jax.vjp(kernel, x)
        return value, pull_back(jax.numpy.full_like(value, upstream))[0]

    x = jax.numpy.asarray(np.array(x).astype({dtype}))
    result = np.asarray((jax.jit(both) if other_way else both)(x)[{order}]).astype(np.float64)
    return result{unsigned}
""",
}
_TORCH_GRADIENT = """
    upstream = torch.tensor(np.resize(upstream, leaf.shape))
    result = torch.autograd.grad(result, leaf, place(upstream.to(result.dtype)))[0]
    result = result.double() * upstream"""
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


def _literal(number: float) -> str:
    return repr(number) if np.isfinite(number) else f"float('{number}')"


def _laid_out(framework: str, layout: Layout | None) -> str:
    """Without a layout, it puts a vector of any length at stride 2."""
    first, length = layout.span() if layout else (0, "2 * len(x)")
    strides = layout.strides if layout else (2,)
    template = _LAID_OUT[framework]
    return template.format(first=first, length=length, strides=strides, alignment=ALIGNMENT)


def _preamble(facts: dict[str, Any], order: int, layout: Layout | None = None) -> str:
    framework, name = facts["framework"], facts["dtype"]
    dtype = f"np.{name}" if hasattr(np, name) else f"ml_dtypes.{name}"
    modules = [framework] * (framework != "numpy")
    modules += ["ml_dtypes"] * (dtype.startswith("ml_") and framework != "torch")
    lines = ["import sys", "", *(f"import {it}" for it in modules), "import numpy as np", ""]
    if framework == "jax" and name == "float64":
        lines.append('jax.config.update("jax_enable_x64", True)')
    folder, _, module = facts["module"].removesuffix(".py").rpartition("/")
    if module in modules:
        lines = lines[2:]
    else:
        lines += [f"sys.path.insert(0, {folder or '.'!r})", f"import {module}", ""]
    kernel = ".".join([module, *facts["attributes"]])
    options = ", ".join(f"{key}={value}" for key, value in facts["options"].items())
    if facts["is_class"]:
        kernel = f"{kernel}({options})"
    elif options:
        kernel = f"lambda x: {kernel}(x, {options})"
    run = _RUN[framework].format(
        dtype=dtype,
        name=name,
        order=order,
        row=f"[{order}] if isinstance(result, tuple | list) else result" if order == 0 else "[1]",
        gradient=_TORCH_GRADIENT if order else "",
        unsigned=" * upstream" if order else "",
    )
    return "\n".join([*lines, f"kernel = {kernel}", "", _laid_out(framework, layout) + run, ""])


def _check(fault: Fault, fmt: Format, max_ulps: float, count: int) -> str:
    x, expected = _literal(fault.x), _literal(fault.expected)
    if fault.kind == Kind.NOT_REPEATABLE.label:
        return (
            f"x = {x}\n"
            f"got = np.array([run([x] * {count}) for _ in range(8)])\n"
            "assert np.array_equal(got[1:], got[:-1], equal_nan=True), "
            f'f"{fault.of} at {{x}}: the same call gave each of {{np.unique(got)}}"\n'
        )
    if fault.kind == Kind.DEPENDS_ON_UPSTREAM.label:
        return (
            f"x = {x}\n"
            f"got = [run([x] * {COPIES}, upstream=sign) for sign in (1.0, -1.0)]\n"
            "assert np.array_equal(*got, equal_nan=True), "
            f'f"{fault.of} at {{x}}: gradient / upstream is each of {{np.unique(got)}}"\n'
        )
    if fault.kind == Kind.DEPENDS_ON_LAYOUT.label:
        return (
            f"x = {x}\n"
            f"lengths = 1, {SHORT}, {COPIES}, {count}\n"
            "got = [run([x] * n, way) for n in lengths for way in (False, True)]\n"
            f"got.append(run([x, 0.0, {fmt.largest!r}, {-fmt.largest!r}] * {COPIES})[::4])\n"
            "got = np.unique(np.concatenate(got))\n"
            f'assert len(got) == 1, f"{fault.of} at {{x}}: got each of {{got}}"\n'
        )
    if fault.neighbour is not None:
        return (
            f"x = [{fault.neighbour[0]!r}, {x}]\n"
            f"got = run(x * {COPIES})[:2]\n"
            f"assert got[0] {'>=' if fault.got > fault.neighbour[1] else '<='} got[1], "
            'f"values at {x}: got {got}, but σ goes the other way"\n'
        )
    # The kernel is let off by --max-ulps only if that is all that is wrong with it.
    slack = int(min(max_ulps, fault.ulps - 1, fmt.largest_ordinal))
    place = fmt.ordinal(fault.expected)
    low, high = (fmt.from_ordinal(place + step) for step in (-slack, slack))
    if fault.kind == Kind.OVERFLOW.label or not fmt.has_infinity:
        low, high = (
            np.nan_to_num([low, high], nan=fault.expected).clip(-fmt.largest, fmt.largest).tolist()
        )
    return (
        f"x, expected = {x}, {expected}\n"
        f"got = np.unique(run([x] * {COPIES}))\n"
        f"assert all({_literal(low)} <= it <= {_literal(high)} for it in got), "
        f'f"{fault.of} at {{x}}: got {{got}}, expected {{expected}}"\n'
    )


def reproducer(
    fault: Fault, facts: dict[str, Any], fmt: Format, max_ulps: float, surveyed: int
) -> str:
    """A program that ends in an `AssertionError` for as long as the worst example is wrong."""
    return _preamble(facts, QUANTITIES.index(fault.of)) + _check(fault, fmt, max_ulps, surveyed)


def trial_reproducer(fault: Fault, facts: dict[str, Any], trial: Trial, surveyed: int) -> str:
    """The same, for a result that differs in one layout."""
    size = trial.layout.size
    upstream = trial.upstream[:size].tolist() if (trial.upstream < 0).any() else 1.0
    return _preamble(facts, QUANTITIES.index(fault.of), trial.layout) + (
        f"x = {_literal(fault.x)}\n"
        f"inputs = np.resize({trial.x[:size].tolist()}, {trial.layout.shape})\n"
        f"upstream = {upstream}\n"
        "got = run(inputs, True, upstream)[inputs == x]\n"
        f"got = np.unique(np.append(got, run([x] * {surveyed})))\n"
        f'assert len(got) == 1, f"{fault.of} at {{x}}: got each of {{got}}"\n'
    )
