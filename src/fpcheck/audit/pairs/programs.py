"""A stand-alone program for each fault. It needs the kernel's libraries, and no fpcheck."""

import inspect
import math

import numpy as np

from fpcheck.audit.array_programs import array_program
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.pairs.examiner import Examiner
from fpcheck.audit.pairs.inputs import Pairs
from fpcheck.audit.pairs.kernel import Placement
from fpcheck.audit.pairs.kinds import QUANTITIES, WITHIN_THE_ALLOWANCE
from fpcheck.audit.program_parts import literal
from fpcheck.audit.replays import packed
from fpcheck.reference.arrays import Floats, same_bits
from fpcheck.targets.pair_kernels import arranged

# No range of results tells these from the right one, so their programs ask for its very bits.
_ASKING_FOR_BITS = (*WITHIN_THE_ALLOWANCE, "non-finite-input", "varies-with-layout")


def program_for_pair(examiner: Examiner, fault: KernelFault) -> str | None:
    """None if copies of the pair do not show the fault."""
    kernel, x, y = examiner.kernel, fault.inputs["x"], fault.inputs["y"]
    placement = kernel.usual_placement(1)
    results = kernel.run_placed(np.array([x]), np.array([y]), placement)
    places = np.flatnonzero(same_bits(results[QUANTITIES.index(fault.of)], fault.got))
    if not len(places):
        return None
    inputs = [
        f"x = np.full({placement.shape}, {literal(x)})",
        f"y = np.full({placement.shape}, {literal(y)})",
    ]
    return _program(examiner, fault, inputs, placement, int(places[0]))


def program_for_layout(
    examiner: Examiner, fault: KernelFault, placement: Placement, pattern: Pairs
) -> str:
    inputs = _repeated(placement, x=pattern.x, y=pattern.y)
    if placement.arrangement != "plain":
        library = "np" if examiner.kernel.framework == "numpy" else examiner.kernel.framework
        inputs += [
            "",
            "",
            "from typing import Any",
            inspect.getsource(arranged),
            "",
            "def kernel(x, y, plain_kernel=kernel):",
            f"    return plain_kernel(*arranged(x, y, {placement.arrangement!r}, {library}))",
            "",
            "",
        ]
    return _program(examiner, fault, inputs, placement, fault.details["index"])


def program_for_upstream(
    examiner: Examiner, fault: KernelFault, pairs: Pairs, upstream: Floats
) -> str:
    placement = examiner.kernel.usual_placement(len(upstream))
    inputs = _repeated(placement, x=pairs.x, y=pairs.y, upstream=upstream)
    return _program(examiner, fault, inputs, placement, fault.details["index"])


def _repeated(placement: Placement, **arrays: Floats) -> list[str]:
    count = math.prod(placement.shape)
    return [
        f"{name} = np.resize({packed(values[:count])}, {placement.shape})"
        for name, values in arrays.items()
    ]


def _program(
    examiner: Examiner, fault: KernelFault, inputs: list[str], placement: Placement, index: int
) -> str:
    order = QUANTITIES.index(fault.of)
    results = "values(x, y)"
    if order:
        upstream = "upstream" if "upstream" in fault.details else "np.ones(x.shape)"
        results = f"gradients(x, y, upstream={upstream})[{order - 1}]"
    body = [
        *inputs,
        f"index = {index}",
        f"got = float({results}.flat[index])",
        *_rounding(examiner, order),
        f"expected = {literal(fault.expected)}  # correctly rounded",
        f'found = f"at x = {{x.flat[index]}}, y = {{y.flat[index]}} the {fault.of} is {{got}}"',
        *_assertion(examiner, fault, order),
    ]
    title = f"{fault.kind} in the {fault.of} of {examiner.request.function.name}"
    return array_program(examiner.kernel.facts, title, body, jit=placement.jit)


def _rounding(examiner: Examiner, order: int) -> list[str]:
    """The audit rounds results that come in another dtype than their format's."""
    dtype = examiner.criteria[order].format.dtype_name
    if dtype is None or dtype == examiner.kernel.dtypes[order]:
        return []
    if hasattr(np, dtype):
        return [f"got = float(np.{dtype}(got))"]
    return ["import ml_dtypes", f"got = float(ml_dtypes.{dtype}(got))"]


def _assertion(examiner: Examiner, fault: KernelFault, order: int) -> list[str]:
    if fault.kind in _ASKING_FOR_BITS or math.isnan(fault.expected):
        return ['assert repr(got) == repr(expected), f"{found}, not {expected}"']
    if "allowed" in fault.details:
        low, high = fault.details["allowed"]
    else:
        x, y = (np.array([fault.inputs[name]]) for name in "xy")
        low, high = (float(end[0]) for end in examiner.criteria[order].allowed(x, y))
    return [
        f"low, high = {literal(low)}, {literal(high)}  # the least and the greatest that pass",
        'assert low <= got <= high, f"{found}, not {expected}"',
    ]
