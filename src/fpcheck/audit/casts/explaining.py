"""What a fault of a cast gets at the end: its example in words, a remedy and a program."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fpcheck.audit.casts.classifier import fitting_scales
from fpcheck.audit.casts.examiner import Call, Examiner
from fpcheck.audit.casts.layouts import describe
from fpcheck.audit.casts.lookalikes import Lookalike
from fpcheck.audit.casts.programs import block_of, program_for
from fpcheck.audit.casts.request import Cast
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.wording import DIGITS_OF_AN_INPUT
from fpcheck.reference.arithmetic.blocks import BLOCK_SIZE
from fpcheck.reference.arrays import Floats
from fpcheck.support.numerals import shortest

_OF_A_MODE = ("truncation", "ties-away", "other-rounding-mode")


def explained(examiner: Examiner, fault: KernelFault) -> KernelFault:
    cast, call = examiner.cast, fault.details["call"]
    details: dict[str, Any] = {"bits": hex(call.bits.flat[call.place])}
    if cast.blocks:
        details["block"] = cast.decode(block_of(call, BLOCK_SIZE))
    if fault.kind == "depends-on-layout":
        details |= {"shape": list(call.bits.shape), "index": call.place}
    fault = replace(fault, details=details)
    if not fault.fails:
        return fault
    return replace(
        fault,
        at=_example_in_words(cast, fault, call),
        note=_note(examiner, fault, call),
        reproducer=program_for(examiner, fault, call),
    )


def _example_in_words(cast: Cast, fault: KernelFault, call: Call) -> str:
    words = f"x = {shortest(cast.format, fault.x, DIGITS_OF_AN_INPUT)}"
    if math.isnan(fault.x):
        words += f" (bits {fault.details['bits']})"
    elif cast.blocks:
        leader = float(np.abs(fault.details["block"]).max())
        words += f" in a block of up to {shortest(cast.format, leader, DIGITS_OF_AN_INPUT)}"
    if fault.kind == "depends-on-layout":
        words += f", at index {call.place:,} of {describe(call.bits.shape, call.jit)},"
    return words


def _note(examiner: Examiner, fault: KernelFault, call: Call) -> str | None:
    cast, lookalike = examiner.cast, examiner.lookalike
    if fault.kind in _OF_A_MODE:
        return f"If that is meant, pass --rounding {lookalike.rounding}."
    if fault.kind == "double-rounding":
        return _on_double_rounding(lookalike)
    if fault.kind == "wrong-block-scale":
        return _on_scale(examiner, fault.details["block"], call)
    if fault.kind == "saturation":
        return "If that is meant, pass --saturate."
    if fault.kind == "no-saturation" and cast.blocks:
        return f"Clamp each element to ±{cast.output.largest:g} before it is rounded."
    if fault.kind == "no-saturation" and cast.saturates and cast.output.has_nan:
        return "If that is meant, leave out --saturate, and any _sat in the name of the format."
    if fault.kind in ("flushed-subnormal", "partial-nan-block"):
        return f"If that is meant, pass --ignore {fault.kind}."
    return None


def _on_double_rounding(lookalike: Lookalike) -> str:
    middle = lookalike.middle
    assert middle is not None
    name = middle.dtype_name or f"{middle.mantissa_bits + 1} significant bits"
    verb = "cut" if lookalike.middle_rounding == "toward-zero" else "rounded"
    return (
        f"The results are as if x were first {verb} to {name}. Round once, or make the first "
        "rounding to-odd, with at least two bits to spare."
    )


def _on_scale(examiner: Examiner, block: Floats, call: Call) -> str:
    cast, lookalike = examiner.cast, examiner.lookalike
    if lookalike.block_size != BLOCK_SIZE:
        return f"The kernel has one scale for {lookalike.block_size:,} elements, not {BLOCK_SIZE}."
    if lookalike.scale_factor != 1:
        return f"Its scales are {lookalike.scale_factor:g} times those of {cast.scale_rule}."
    if lookalike.scale_rule != cast.scale_rule:
        return (
            f"The kernel follows the scale rule {lookalike.scale_rule}, not {cast.scale_rule}. "
            f"If that is meant, pass --scale-rule {lookalike.scale_rule}."
        )
    got = examiner.run(call.bits).reshape(-1, BLOCK_SIZE)[[call.place // BLOCK_SIZE]]
    right = lookalike.scales(cast, block)[:1]
    (scale,) = fitting_scales(cast, lookalike, block[None], got, right)
    if math.isnan(scale):
        return "The scale is the block's largest input over the largest element: no power of two."
    return (
        f"This block fits the scale 2^{math.log2(scale):.0f}, where {cast.scale_rule} gives "
        f"2^{math.log2(right[0]):.0f}. The kernel follows none of the four scale rules throughout."
    )
