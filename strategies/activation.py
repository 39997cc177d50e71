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


_WITH_NO_FLAT_TAIL = ("leaky_relu", "sin", "prelu", "cos(x)", "x + sin(x)", "abs(x)")
_LARGEST_LEAK = 1000.0


def leaks(fmt: Format) -> st.SearchStrategy[float]:
    """Leaks of either sign, from the usual ones to the tiny, the steep and the neighbours of 1.

    None rounds to 1, which would make σ′ the same everywhere.
    """
    usual = st.sampled_from([0.01, 0.1, 0.2, 0.25, 0.5, 0.9])
    beside_one = st.sampled_from([fmt.next_down(1.0), fmt.next_up(1.0)])
    anywhere = st.floats(-2, 2) | st.floats(-_LARGEST_LEAK, _LARGEST_LEAK)
    return (usual | beside_one | anywhere).filter(lambda leak: leak != 0 and fmt.round(leak) != 1)


def activations_with_no_flat_tail(fmt: Format) -> st.SearchStrategy[RoundedActivation]:
    """Leaky ReLU with a drawn leak, sin, and a few of their kind."""
    names = st.sampled_from(_WITH_NO_FLAT_TAIL) | leaks(fmt).map("leaky_relu(x, {!r})".format)
    return st.builds(get_activation, names, st.just(fmt))
