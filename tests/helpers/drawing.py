"""Looking at what a Hypothesis strategy draws, and at what it shrinks to."""

from hypothesis import Phase, find, given, settings


def drawn(strategy, count):
    """About `count` values of the strategy."""
    found = []

    @settings(max_examples=count, phases=[Phase.generate])
    @given(strategy)
    def collect(value):
        found.append(value)

    collect()
    return found


def simplest(strategy, condition):
    """The value that meets the condition, after shrinking."""
    options = settings(max_examples=2000, phases=[Phase.generate, Phase.shrink])
    return find(strategy, condition, settings=options)
