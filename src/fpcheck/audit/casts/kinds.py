"""The kinds of difference between a kernel and a cast."""

from fpcheck.audit.frame.policy import KindOfFault

KINDS = [
    KindOfFault("lost-nan", "a NaN becomes a number or ∞"),
    KindOfFault("partial-nan-block", "a NaN stays in its place, and does not make its block NaN"),
    KindOfFault("wrong-block-scale", "a block's scale is not the one that the scale rule gives"),
    KindOfFault(
        "truncation", "results are cut toward zero and not rounded, so their errors add up"
    ),
    KindOfFault("ties-away", "a tie goes away from zero, and not to the even neighbour"),
    KindOfFault("other-rounding-mode", "the kernel rounds in another mode than the declared one"),
    KindOfFault("double-rounding", "the kernel rounds into another format first"),
    KindOfFault("saturation", "an overflow gives the largest value, which hides it"),
    KindOfFault("no-saturation", "a number beyond the largest value does not stop there"),
    KindOfFault("flushed-subnormal", "subnormal inputs or results are replaced with 0"),
    KindOfFault("overflow", "a number that rounds to a finite value overflows"),
    KindOfFault("nan", "a number becomes NaN"),
    KindOfFault("not-in-format", "the result is no value of the output format"),
    KindOfFault("wrong-sign", ""),
    KindOfFault("wrong-tie", "a tie goes to the wrong neighbour, by a rule that no mode has"),
    KindOfFault(
        "depends-on-layout", "a result is wrong in some shapes or places, and not so in others"
    ),
    KindOfFault(
        "wrong-value", "the result is wrong, for no cause that the audit can name", is_fallback=True
    ),
    KindOfFault("sign-of-zero", "a zero has the wrong sign", fails=False),
    KindOfFault(
        "non-finite-input",
        "the result at ±∞ or NaN is not fpcheck's, in a case on which libraries differ",
        fails=False,
    ),
    KindOfFault("non-positive-input", "zero or a negative number does not give NaN", fails=False),
]
