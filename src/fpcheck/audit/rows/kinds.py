"""The kinds of fault in a row: the known causes, what shows without one, and the remarks."""

from fpcheck.audit.frame.policy import KindOfFault

VALUE, GRADIENT = "value", "gradient"
OF_A_LAYOUT = "depends-on-layout"

# Each fault of these kinds has a note that says what the kernel does.
_CAUSES = (
    "no-maximum",
    "wrong-maximum",
    "log-of-softmax",
    "unshifted-log",
    "narrow-squares",
    "narrow-sum",
    "narrow-statistics",
    "narrow-internals",
    "padding-counted",
    "dropped-tail",
    "wrong-axis",
    "one-pass-variance",
    "wrong-count",
    "wrong-eps",
    "wrong-operation",
    "truncation",
    "dropped-term",
)

_SYMPTOMS = {
    "masked-nan": "a row with -∞ in it gives NaN, as from -∞ - (-∞) while the maximum is still -∞",
    "mask-leak": "an entry that -∞ masks gets a share, or a gradient that it should not have",
    "nan": "the result is NaN",
    "overflow": "the result is infinite",
    "flushed-subnormal": "the result is 0 in place of a subnormal number",
    "wrong-sum": "a whole row is off by one factor, as when its sum is narrow or misses terms",
    "lost-tail": "the result is 0 in place of a normal number",
    "wrong-sign": "",
    "extra-rounding": "the result is one step beyond the allowance, as after a second rounding",
    OF_A_LAYOUT: "a row that is right in a small matrix is wrong in a large batch or a view",
}

_REMARKS = {
    "internal-overflow": "the row is so large that a plain kernel's internals overflow",
    "internal-underflow": "the error is no more than flushing subnormal internals to 0 explains",
    "scaled-first": "the error is no more than taking x·log2(e) before the maximum explains",
    "masked-row": "a row of nothing but -∞ gives something other than shares of 0",
    "non-finite-input": "a NaN or ∞ in a row gives a number, which hides it",
}

KINDS = (
    *(KindOfFault(name=name, meaning="") for name in _CAUSES),
    *(KindOfFault(name=name, meaning=meaning) for name, meaning in _SYMPTOMS.items()),
    KindOfFault(
        name="inaccurate", meaning="any other error beyond the allowance", is_fallback=True
    ),
    *(KindOfFault(name=name, meaning=meaning, fails=False) for name, meaning in _REMARKS.items()),
)
