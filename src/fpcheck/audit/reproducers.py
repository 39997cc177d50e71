"""For each fault, a program that shows it. It needs the kernel, and not fpcheck."""

from typing import Any

import numpy as np

from fpcheck.audit.faults import Fault
from fpcheck.audit.judge import QUANTITIES, Kind
from fpcheck.hosts.kernels import SHORT
from fpcheck.reference import Format

COPIES = 81  # enough for a vector loop and a scalar tail

_RUN = {
    "numpy": """
def run(x, other_way=False):
    x = np.array(x).astype({dtype})
    result = kernel(np.repeat(x, 2)[::2] if other_way else x)
    return np.asarray(result{row}).astype(np.float64)
""",
    "torch": """
def run(x, other_way=False):
    step = 2 if other_way else 1
    leaf = torch.tensor(np.repeat(x, step)).to(torch.{name}).requires_grad_()
    result = kernel(leaf.clone()[::step]){gradient}
    return result.detach().double().numpy()
""",
    "jax": """
def both(x):
    value, pull_back = jax.vjp(kernel, x)
    return value, pull_back(jax.numpy.ones_like(value))[0]


def run(x, other_way=False):
    x = jax.numpy.asarray(np.array(x).astype({dtype}))
    return np.asarray((jax.jit(both) if other_way else both)(x)[{order}]).astype(np.float64)
""",
}
_TORCH_GRADIENT = (
    "\n    result = torch.autograd.grad(result, leaf, torch.ones_like(result))[0][::step]"
)


def _literal(number: float) -> str:
    return repr(number) if np.isfinite(number) else f"float('{number}')"


def _preamble(facts: dict[str, Any], order: int) -> str:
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
        gradient=_TORCH_GRADIENT * order,
    )
    return "\n".join([*lines, f"kernel = {kernel}", "", run, ""])


def _check(fault: Fault, fmt: Format, max_ulps: float) -> str:
    x, expected = _literal(fault.x), _literal(fault.expected)
    if fault.kind == Kind.DEPENDS_ON_LAYOUT.label:
        return (
            f"x = {x}\n"
            f"got = [run([x] * n, way) for n in (1, {SHORT}, {COPIES}, 70_000) for way in (0, 1)]\n"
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


def reproducer(fault: Fault, facts: dict[str, Any], fmt: Format, max_ulps: float) -> str:
    """A program that ends in an `AssertionError` for as long as the worst example is wrong."""
    return _preamble(facts, QUANTITIES.index(fault.of)) + _check(fault, fmt, max_ulps)
