"""Random networks, and batches to run them on."""

import math
from itertools import pairwise

from hypothesis import strategies as st

from fpcheck.reference import Format, Layer, Network, RoundedActivation, get_format
from fpcheck.reference.arrays import Floats
from fpcheck.strategies.decoding import decoder_for
from fpcheck.strategies.target import decoded_arrays, targets


@st.composite
def networks(
    draw: st.DrawFn,
    activation: RoundedActivation | st.SearchStrategy[RoundedActivation],
    *,
    max_depth: int = 4,
    max_width: int = 4,
) -> Network:
    """Networks with zero weights among the others. Some stay finite, and some overflow."""
    if isinstance(activation, st.SearchStrategy):
        activation = draw(activation)
    fmt = activation.format
    bound = draw(st.sampled_from([4.0, math.inf]))
    widths = draw(st.lists(st.integers(1, max_width), min_size=2, max_size=max_depth + 1))
    layers = [
        Layer.from_dense(
            draw(targets(fmt, (outputs, inputs), bound=bound)),
            draw(targets(fmt, outputs, bound=bound)),
        )
        for inputs, outputs in pairwise(widths)
    ]
    return Network(activation, layers)


def batches(
    fmt: str | Format, rows: int, width: int, *, finite: bool = True
) -> st.SearchStrategy[Floats]:
    """Arrays of shape (rows, width). Unless `finite`, they may hold ±∞ and NaN."""
    decoder = decoder_for(get_format(fmt), -math.inf, math.inf, not finite, not finite)
    return decoded_arrays(decoder, (rows, width))
