"""A failing case as a Python program."""

import re
from collections.abc import Mapping

import numpy as np

from fpcheck import reference
from fpcheck.harness.claims import Case, Claim


def _source_of(value: object) -> str:
    """As `repr`, but with every digit and every element of an array."""
    if isinstance(value, np.ndarray) and value.size == 0:
        return f"np.zeros({value.shape}, {value.dtype.name!r})"
    if isinstance(value, np.ndarray):
        return f"np.array({_source_of(value.tolist())}, {value.dtype.name!r})"
    if isinstance(value, np.generic):
        return f"np.dtype({value.dtype.name!r}).type({value.item()!r})"
    if type(value) is list:
        return f"[{', '.join(map(_source_of, value))}]"
    if type(value) is tuple:
        return f"({''.join(f'{_source_of(member)}, ' for member in value).rstrip()})"
    if isinstance(value, Mapping):
        pairs = (f"{key!r}: {_source_of(member)}" for key, member in value.items())
        return f"{{{', '.join(pairs)}}}"
    return repr(value)


def reproducer(claim: Claim, case: Case) -> str:
    """A program that runs the claim on that case."""
    arguments = "".join(f"    {name}={_source_of(value)},\n" for name, value in case.items())
    words = set(re.findall(r"\w+", arguments))
    imports = [f"from {claim.module} import {claim.name}"]
    for module, names in (("fpcheck.reference", reference.__all__), ("math", ["inf", "nan"])):
        used = [name for name in names if name in words]
        if used:
            imports.append(f"from {module} import {', '.join(used)}")
    if "np" in words:
        imports.append("import numpy as np")
    return "\n".join([*imports, "", f"{claim.name}(\n{arguments})"])
