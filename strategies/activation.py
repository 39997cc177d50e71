"""Activations: the six of the theorems, and families around them."""

from hypothesis import strategies as st

from fpcheck.reference import THEOREM_ACTIVATIONS, Format, RoundedActivation, get_activation

# A formula with a parameter, and the parameter's range in hundredths. Each range is one in which
# the theorems' bounds on x and h hold in every format. A flatter sigmoid, say, cannot tell 0 from
# the smallest subnormal.
_FAMILIES = (
    ("{}*max(x, 0)", 60, 200),
    ("where(x > 0, x, {}*expm1(x))", 50, 200),
    ("x*erfc(-{}*x/sqrt(2))/2", 50, 400),
    ("x*sigmoid({}*x)", 50, 400),
    ("sigmoid({}*x)", 100, 400),
    ("tanh({}*x)", 60, 400),
    ("{}*tanh(x)", 60, 200),
)


@st.composite
def activation_families(draw: st.DrawFn) -> str:
    """Formulas of scaled and sharpened relatives of the six. The parameter shrinks to 1."""
    formula, least, most = draw(st.sampled_from(_FAMILIES))
    hundredths = 100 + draw(st.integers(least - 100, most - 100))
    # A limit that is exactly a tie rounds differently from the values that approach it, which
    # leaves σ without a flat tail. No hundredth is a tie with two mantissa bits or more.
    return formula.format(f"{hundredths / 100:g}")


def activations(
    formats: str | Format | st.SearchStrategy[Format], *, families: bool = True
) -> st.SearchStrategy[RoundedActivation]:
    """The six activations and, with `families`, their relatives, rounded into a format."""
    names = st.sampled_from(THEOREM_ACTIVATIONS)
    if families:
        names |= activation_families()
    if isinstance(formats, st.SearchStrategy):
        return st.builds(get_activation, names, formats)
    return st.builds(get_activation, names, st.just(formats))
