"""A failure in words, with the numbers that show it."""

import numpy as np

from fpcheck.conformance.checks import Failure
from fpcheck.reference.arrays import Floats

_MOST_NUMBERS_PRINTED = 60


def failure_text(cause: str, shrunk: Failure, original: Failure) -> str:
    trial = shrunk.trial
    lines = [
        f"Likely cause: {cause}",
        f"In {trial.network.format}, {trial.describe()}: {shrunk.describe()}",
        *_number_lines(_named_arrays(shrunk)),
    ]
    if original.extent:
        lines.append(f"Before shrinking, with {original.trial.describe()}: {original.extent}")
    return "\n".join(lines)


def _named_arrays(failure: Failure) -> dict[str, Floats]:
    trial = failure.trial
    arrays = {"x": trial.x}
    if failure.direction == "backward":
        arrays["upstream"] = trial.upstream
    for index, layer in enumerate(trial.network.layers):
        arrays[f"weights[{index}]"] = layer.dense()
        arrays[f"bias[{index}]"] = layer.bias
    return arrays


def _number_lines(arrays: dict[str, Floats]) -> list[str]:
    """Whole arrays if they are small, or else their non-zero entries if those are few."""
    if sum(array.size for array in arrays.values()) <= _MOST_NUMBERS_PRINTED:
        return [f"  {name} = {array.tolist()}" for name, array in arrays.items()]
    if sum(np.count_nonzero(array) for array in arrays.values()) <= _MOST_NUMBERS_PRINTED:
        return [f"  {name} is {_describe_sparse(array)}" for name, array in arrays.items()]
    return []


def _describe_sparse(array: Floats) -> str:
    entries = [f"{place} = {float(array[*place])!r}" for place in np.argwhere(array).tolist()]
    return f"0 but for {', '.join(entries)}" if entries else "0"
