"""NAME_OR_FILE: a declared arithmetic, as a command line or a Python call gives it."""

import os
from pathlib import Path
from typing import Any

from fpcheck.harness.documents import read_json, require_known_version
from fpcheck.reference import BadInput, FpcheckError, get_format
from fpcheck.reference.accumulation.unit_table import UNIT_NAMES, unit_name


def read_name_or_file(given: Any) -> Any:
    """What `read_declaration` takes, from a unit's name or the path of a JSON file.

    The file holds a declaration, or is one that `fpcheck probe --json` wrote. A name wins over a
    file of that name. Anything but text or a path, such as a dict or None, is passed on as it is.
    """
    if not isinstance(given, str | os.PathLike):
        return given
    if isinstance(given, str) and unit_name(given) is not None:
        return given

    path = Path(given)
    if not os.path.exists(path):
        known = ", ".join(UNIT_NAMES)
        raise BadInput(f"the arithmetic {str(given)!r:.80} is no file, and none of {known}")
    stored = read_json(path)
    if not isinstance(stored, dict):
        raise BadInput(f"{path}: holds no declaration, which is a JSON object")
    if "version" not in stored:
        return stored
    require_known_version(path, stored)
    if not isinstance(stored.get("declaration"), dict):
        raise BadInput(f"{path}: has no declaration, as `probe --json` writes it")
    return stored["declaration"]


def formats_named_in(declared: Any) -> list[str]:
    """The keys of a declaration that is given by format. Any other names no format."""
    if not isinstance(declared, dict):
        return []
    try:
        return [get_format(str(key)).name for key in declared]
    except FpcheckError:
        return []
