"""The kinds of difference between a kernel and a function of x and y."""

from fpcheck.audit.frame.policy import KindOfFault

# The results of a kernel, in the order in which it gives them.
QUANTITIES = ("value", "derivative in x", "derivative in y")
# The kinds of difference between finite inputs' results that the allowance passes.
WITHIN_THE_ALLOWANCE = ("truncation", "rounded-factor", "last-bit", "sign-of-zero")


def kinds_of_fault(max_ulps: int) -> list[KindOfFault]:
    """A truncated result is one step away, so a limit of two steps or more accepts it."""
    return [
        KindOfFault("ignored-clamp", "the kernel leaves out a clamp that the formula has"),
        KindOfFault("undeclared-clamp", "the kernel clamps an input where the formula does not"),
        KindOfFault("swapped-inputs", "the kernel takes x for y, and y for x"),
        KindOfFault("swapped-gradients", "each derivative is returned in the place of the other"),
        KindOfFault("nan", "the result is NaN, as from ∞·0, ∞/∞ or ∞ - ∞ inside the kernel"),
        KindOfFault("overflow", "the result fits the format, but an intermediate overflows to ∞"),
        KindOfFault("other-activation", "the kernel computes another activation"),
        KindOfFault("saturation", "the result stops at a level that the function goes beyond"),
        KindOfFault(
            "flushed-subnormal", "subnormal inputs, factors or results are replaced with 0"
        ),
        KindOfFault(
            "lost-tail", "the kernel reaches the function's limit too soon, and stays there"
        ),
        KindOfFault("wrong-sign", ""),
        KindOfFault("narrow-output", "the results have fewer bits than their format holds"),
        KindOfFault(
            "truncation",
            "results are cut toward zero and not rounded, so their errors add up",
            fails=max_ulps < 2,
        ),
        KindOfFault(
            "depends-on-upstream", "the gradient is not the derivative times the upstream gradient"
        ),
        KindOfFault(
            "depends-on-layout", "a result is wrong in some shapes or layouts, and right in others"
        ),
        KindOfFault(
            "beyond-max-ulps",
            "the error is above the allowance, for no cause that the audit can name",
            is_fallback=True,
        ),
        KindOfFault(
            "carried-error",
            "an error of one factor, which is a fault of its own, times a large other factor",
            fails=False,
        ),
        KindOfFault(
            "rounded-factor",
            "the error is above --max-ulps, but a rounded factor or a corner explains it",
            fails=False,
        ),
        KindOfFault(
            "varies-with-layout",
            "a result changes a little with the shape or layout, or under jit",
            fails=False,
        ),
        KindOfFault("last-bit", "the error is within --max-ulps", fails=False),
        KindOfFault("sign-of-zero", "a result that underflows has the wrong sign", fails=False),
        KindOfFault(
            "non-finite-input",
            "the result at ±∞ is not the function's limit, or NaN does not give NaN",
            fails=False,
        ),
    ]
