"""A stand-alone program for each fault. It needs the kernel's libraries, and no fpcheck."""

import textwrap

import numpy as np

from fpcheck.audit.array_programs import array_program
from fpcheck.audit.casts.examiner import Call, Examiner
from fpcheck.audit.casts.request import Bits
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.kernel import LayoutRefused
from fpcheck.audit.program_parts import literal
from fpcheck.audit.replays import packed
from fpcheck.reference.arrays import same_bits

_MOST_WRITTEN_OUT = 128  # bit patterns; more are compressed
_NEIGHBOURHOOD = 32


def block_of(call: Call, size: int) -> Bits:
    """The block of its row that holds the result in question."""
    row, column = divmod(call.place, call.bits.shape[-1])
    start = column - column % size
    return np.asarray(call.bits.reshape(-1, call.bits.shape[-1])[row, start : start + size])


def program_for(examiner: Examiner, fault: KernelFault, call: Call) -> str:
    pattern, call = _simplest(examiner, fault, call)
    body = [
        f"patterns = {_written(pattern)}",
        f"x = from_bits(np.resize(np.array(patterns, np.uint64), {call.bits.shape}))",
        f"index = {call.place}  # where x is {fault.x!r}",
        "got = float(numbers(result(x)).flat[index])",
        f"expected = {literal(fault.expected)}",
        f'found = f"{fault.x!r} becomes {{got}}, not {{expected}}"',
    ]
    if fault.expected == 0 and fault.kind != "sign-of-zero":
        body.append("assert got == expected, found")
    else:
        body.append("assert repr(got) == repr(expected), found")
    title = f"{fault.kind} in a cast from {examiner.cast.format} to {examiner.cast.output_name}"
    return array_program(examiner.kernel.facts, title, body, jit=call.jit)


def _simplest(examiner: Examiner, fault: KernelFault, call: Call) -> tuple[Bits, Call]:
    """The shortest pattern and the smallest call, filled with it, that give the same result."""
    shape = call.bits.shape
    for size in (examiner.cast.block_size, _NEIGHBOURHOOD):
        pattern = block_of(call, size)
        alone = call._replace(
            bits=np.array(pattern, ndmin=len(shape)), place=call.place % shape[-1] % size
        )
        repeated = call._replace(bits=np.resize(pattern, shape))
        for trial in (alone, repeated):
            if _shows(examiner, fault, trial):
                return pattern, trial
    return call.bits.ravel(), call


def _shows(examiner: Examiner, fault: KernelFault, call: Call) -> bool:
    try:
        got = examiner.run(call.bits, jit=call.jit, may_refuse=True)[call.place]
    except LayoutRefused:
        return False
    x = examiner.cast.decode(call.bits)
    found = [x.flat[call.place], got, examiner.cast.apply(x).flat[call.place]]
    return bool(same_bits(found, [fault.x, fault.got, fault.expected]).all())


def _written(pattern: Bits) -> str:
    if len(pattern) > _MOST_WRITTEN_OUT:
        return f"{packed(pattern.astype(np.uint64).view(np.float64))}.view(np.uint64)"
    numbers = ", ".join(map(hex, pattern.tolist()))
    return "[" + "\n    ".join(textwrap.wrap(numbers, 86)) + "]"
