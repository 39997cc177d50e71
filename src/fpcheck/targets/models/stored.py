"""A model as its file stores it, and what had to be assumed in reading it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fpcheck.reference import Format, Network, get_format
from fpcheck.reference.arrays import Floats


@dataclass(frozen=True)
class StoredModel:
    """`network` holds the weights exactly, and `formats` names the types that the file has."""

    network: Network
    formats: tuple[str, ...]
    assumptions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    layer_names: tuple[str, ...] = ()  # of a state dict, in the order taken
    input_shape: tuple[int, ...] | None = None  # of one input, if the file declares it
    final_softmax: str | None = None  # the operator after the logits, which `network` lacks
    rounds_before_bias: bool = False  # the graph adds a bias in an operator of its own
    casts_inputs: bool = False  # the graph begins by rounding its inputs

    @classmethod
    def of_network(cls, network: Network) -> "StoredModel":
        return cls(network, formats=(network.format.name,))

    def nonzero_parameters(self) -> Floats:
        """The weights and biases that are not 0."""
        parts = []
        for layer in self.network.layers:
            parts += [layer.weights, layer.bias[layer.bias != 0]]
        return np.concatenate(parts)

    def with_cast_remarks(self, fmt: Format, subject: str) -> "StoredModel":
        """With remarks on the cast to `fmt`. `subject` names the outcome, such as "certificate"."""
        if self.formats == (fmt.name,):
            return self
        remark = (
            f"The model is stored in {' and '.join(self.formats)}. The {subject} is for the model "
            f"after a cast to {fmt}, run in {fmt}, and not for the model as it is stored."
        )
        assumptions, warnings = list(self.assumptions), list(self.warnings)
        is_narrowed = all(get_format(name).bits > fmt.bits for name in self.formats)
        if is_narrowed:  # as models are usually deployed
            assumptions.append(remark)
        else:
            warnings.append(remark)
        warnings += self._double_rounding_warnings(fmt)
        return replace(self, assumptions=assumptions, warnings=warnings)

    def _double_rounding_warnings(self, fmt: Format) -> list[str]:
        """A warning, if torch would round these weights twice."""
        float32 = get_format("float32")
        if "float64" not in self.formats or fmt.bits >= float32.bits:
            return []
        numbers = self.nonzero_parameters()
        differing = np.count_nonzero(fmt.round(float32.round(numbers)) != fmt.round(numbers))
        if differing:
            effect = f"gives another value for {differing:,} of them; save the model after its cast"
        else:
            effect = "can give other values, though for this model it gives the same"
        return [
            f"The float64 weights were rounded once into {fmt}. torch casts them through "
            f"float32, which {effect}."
        ]


def remark_lines(assumptions: Sequence[str], warnings: Sequence[str]) -> list[str]:
    """The lines that stand beside a result on the terminal."""
    return [f"Assumed: {text}" for text in assumptions] + [f"Warning: {text}" for text in warnings]
