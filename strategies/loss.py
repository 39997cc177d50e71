"""Loss functions. A loss's derivative at the target value is a problem's upstream gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from numpy.typing import ArrayLike

from fpcheck.reference import Format, get_activation, get_format
from fpcheck.reference.arrays import Floats, as_floats
from fpcheck.reference.networks.engine import add, multiply
from fpcheck.strategies.number import floats

_DERIVATIVES: dict[str, Callable[[Format, Floats, float], Floats]] = {
    "squared-error": lambda fmt, f, label: multiply(fmt, 2.0, add(fmt, f, -label)),
    "absolute-error": lambda fmt, f, label: np.sign(add(fmt, f, -label)),
    "huber": lambda fmt, f, label: np.clip(add(fmt, f, -label), -1.0, 1.0),
    "logistic": lambda fmt, f, label: add(fmt, get_activation("sigmoid", fmt).value(f), -label),
    "hinge": lambda fmt, f, label: np.where(f * label < 1, -label, 0.0),
}
_NAMES = st.sampled_from(list(_DERIVATIVES))
_CLASS_LABELS = {"logistic": st.sampled_from([0.0, 1.0]), "hinge": st.sampled_from([1.0, -1.0])}


class LossFunction(NamedTuple):
    """A loss function of one output against a label."""

    name: str
    label: float
    format: Format

    def upstream(self, f: ArrayLike) -> Floats:
        """The loss's derivative at `f`, with each operation rounded. It may overflow."""
        return _DERIVATIVES[self.name](self.format, as_floats(f), self.label)


Loss = LossFunction  # both names are public


@st.composite
def losses(draw: st.DrawFn, fmt: str | Format) -> LossFunction:
    """Squared error, absolute error, Huber, logistic or hinge loss, with a label."""
    name = draw(_NAMES)
    labels = _CLASS_LABELS[name] if name in _CLASS_LABELS else floats(fmt)
    return LossFunction(name=name, label=draw(labels), format=get_format(fmt))
