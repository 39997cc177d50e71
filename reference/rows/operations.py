"""The four operations on rows, and how they are written."""

import math
import re
from dataclasses import dataclass

from fpcheck.reference.errors import BadInput

SOFTMAXES = ("softmax", "log_softmax")
NORMS = ("rms_norm", "layer_norm")
DEFAULT_EPS = 1e-6

# As for an activation, case, "_" and "-" do not matter in a name.
_NAMES = {name.replace("_", ""): name for name in SOFTMAXES + NORMS}
_SPELLINGS = "|".join(name.replace("_", "[-_]?") for name in _NAMES.values())
_NAME = re.compile(rf"\s*({_SPELLINGS})\s*(?:\((.*))?", re.IGNORECASE | re.DOTALL | re.ASCII)
_ARGUMENTS = re.compile(r"\s*x\s*(?:,\s*(?:eps\s*=)?([^,()=]+))?\)\s*")


@dataclass(frozen=True, kw_only=True)
class RowOperation:
    """`eps` is 0 for the softmaxes, which have none."""

    name: str
    eps: float = 0.0

    @property
    def is_norm(self) -> bool:
        return self.name in NORMS

    @property
    def is_centred(self) -> bool:
        return self.name == "layer_norm"

    @property
    def is_log(self) -> bool:
        return self.name == "log_softmax"

    def __str__(self) -> str:
        return f"{self.name}(x, eps={self.eps!r})" if self.is_norm else self.name


def names_row_operation(text: object) -> bool:
    return isinstance(text, str) and _NAME.fullmatch(text) is not None


def read_row_operation(text: str) -> RowOperation:
    """Read `softmax`, `softmax(x)` or `rms_norm(x, eps=1e-5)`."""
    named = _NAME.fullmatch(text) if isinstance(text, str) else None
    if named is None:
        raise BadInput(f"{text!r:.60} is not one of {', '.join(SOFTMAXES + NORMS)}")
    name = _NAMES[re.sub("[-_]", "", named[1].lower())]
    arguments = _ARGUMENTS.fullmatch("x)" if named[2] is None else named[2])
    if name in SOFTMAXES:
        if arguments is None or arguments[1] is not None:
            raise BadInput(f"write {name} or {name}(x), with no parameter, not {text!r:.60}")
        return RowOperation(name=name)
    if arguments is None:
        raise BadInput(f"write {name} or {name}(x, eps=NUMBER), not {text!r:.60}")
    if arguments[1] is None:
        return RowOperation(name=name, eps=DEFAULT_EPS)
    return RowOperation(name=name, eps=_read_eps(arguments[1].strip()))


def _read_eps(text: str) -> float:
    try:
        eps = float(text)
    except ValueError:
        eps = math.nan
    if not 0 <= eps < math.inf:
        raise BadInput(f"eps must be a finite number from 0, not {text!r:.40}")
    return eps + 0.0
