"""A failure in words, with the numbers that show it."""

from collections.abc import Iterator

import numpy as np

from fpcheck.conformance.checks import Failure
from fpcheck.reference.arrays import Floats

_MOST_PRINTED = 60  # numbers


def _arrays(failure: Failure) -> dict[str, Floats]:
    trial = failure.trial
    arrays = {"x": trial.x}
    if failure.direction == "backward":
        arrays["upstream"] = trial.upstream
    for index, layer in enumerate(trial.network.layers):
        arrays |= {f"weights[{index}]": layer.dense(), f"bias[{index}]": layer.bias}
    return arrays


def _numbers(failure: Failure) -> Iterator[str]:
    """Whole arrays if they are small, or else their non-zero entries if those are few."""
    arrays = _arrays(failure)
    if sum(it.size for it in arrays.values()) <= _MOST_PRINTED:
        for name, array in arrays.items():
            yield f"  {name} = {array.tolist()}"
    elif sum(np.count_nonzero(it) for it in arrays.values()) <= _MOST_PRINTED:
        for name, array in arrays.items():
            places = np.argwhere(array).tolist()
            entries = ", ".join(f"{place} = {float(array[*place])!r}" for place in places)
            yield f"  {name} is 0" + (f" but for {entries}" if entries else "")


def failure_text(cause: str, shrunk: Failure, original: Failure) -> str:
    trial = shrunk.trial
    lines = [
        f"Likely cause: {cause}",
        f"In {trial.network.format}, {trial.describe()}: {shrunk.describe()}",
        *_numbers(shrunk),
    ]
    if original.extent:
        lines.append(f"Before shrinking, with {original.trial.describe()}: {original.extent}")
    return "\n".join(lines)
