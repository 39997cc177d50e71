"""Joining fragments into one circuit, with the units of other gadgets in place of their ports."""

from collections.abc import Sequence

from fpcheck.props.every_table.recording import DEPTH, Fragment, Ports, Recorder, Unit
from fpcheck.props.every_table.suspects import Malformed


class Linker:
    """Fragments share no units, except that each point has its thresholds once."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.layers: list[list[Unit]] = [[] for _ in range(DEPTH)]
        self._thresholds: dict[float, list[int]] = {}

    def add(
        self, fragment: Fragment, z: float = 0.0, g: float = 0.0, given: Sequence[int] = ()
    ) -> list[int]:
        """Add a gadget of the point z with the gradient g, and return its results' indices."""
        places: list[list[int]] = [[0], *([] for _ in range(DEPTH))]  # of its units, by layer
        for step in fragment.steps:
            if isinstance(step, Ports):
                places[step.layer] += given if step.gadget == "given" else self._fill(step, z, g)
                continue
            below, layer = places[step.layer - 1], self.layers[step.layer - 1]
            sources = tuple([below[source] for source in step.sources])
            places[step.layer].append(len(layer))
            layer.append(Unit(step.layer, sources, step.weights, step.bias))
        return [places[layer][index] for layer, index in fragment.results]

    def _fill(self, ports: Ports, z: float, g: float) -> list[int]:
        if ports.gadget == "hit":
            return self.add(self.recorder.hit(z.hex(), *ports.settings), z)
        if ports.gadget == "inner gate":
            return self.add(self.recorder.inner_gate(z, g), z)
        if z not in self._thresholds:
            self._thresholds[z] = self.add(self.recorder.thresholds(z.hex()))
        return self._thresholds[z]


def with_thresholds(recorder: Recorder, fragment: Fragment, z: float) -> Fragment:
    """A hit or an inner gate, with all that lies between it and the input."""
    if [step.gadget for step in fragment.steps if isinstance(step, Ports)] != ["thresholds"]:
        raise Malformed("a gadget uses something other than one pair of thresholds")
    linker = Linker(recorder)
    indices = linker.add(fragment, z)
    layer = fragment.results[0][0]
    units = tuple(unit for units in linker.layers for unit in units)
    return Fragment(units, tuple((layer, index) for index in indices))
