"""What the names on a command line refer to. Names in files never come through here."""

import os
import re
from collections.abc import Callable
from typing import Any

from fpcheck.reference import BadInput, Format, RoundedActivation, get_activation
from fpcheck.targets.loading import describe, import_object

AnyPath = str | os.PathLike[str]
_MODULE_AND_OBJECT = re.compile(r"([^();]+|.+\.py):[\w.]+")  # which no formula looks like


def find_object(name: str) -> Any:
    """`module:object`, importable from the working folder."""
    try:
        return import_object(name)
    except (Exception, SystemExit) as error:
        raise BadInput(f"{name} does not load: {describe(error)}") from None


def find_definition(name: str | Callable[..., Any]) -> str | Callable[..., Any]:
    """The Python definition or the formula that `module:object` names. Anything else is itself."""
    if not (isinstance(name, str) and _MODULE_AND_OBJECT.fullmatch(name)):
        return name
    definition: str | Callable[..., Any] = find_object(name)
    if not (isinstance(definition, str) or callable(definition)):
        raise BadInput(f"{name} is neither a function of x nor a formula")
    return definition


def find_activation(name: str | Callable[[Any], Any], fmt: str | Format) -> RoundedActivation:
    """As `get_activation`, and also `module:object` for a Python definition or a formula there."""
    return get_activation(find_definition(name), fmt)
