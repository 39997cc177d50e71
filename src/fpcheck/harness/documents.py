"""The JSON files of results: writing them, and reading them as people save them."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from fpcheck.harness.results import Result
from fpcheck.reference import BadInput, NotCovered
from fpcheck.reference.files import write_atomically
from fpcheck.support.texts import encodable, printable

VERSION = 1
MAX_BYTES = 2**26
ENDED_FIRST = "the run ended first"  # why a test was not run

Shape = TypeVar("Shape")


def document(results: Iterable[Result]) -> dict[str, Any]:
    return {"version": VERSION, "results": [result.as_json() for result in results]}


def write_document(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps(encodable(content), indent=1, allow_nan=False)
    write_atomically(path, text.encode() + b"\n")


def validated(stored: object, schema: type[Shape], complaint: str) -> Shape:
    """Parsed JSON as `schema` describes it. Keys that it does not have are passed over."""
    try:
        return msgspec.convert(encodable(stored), schema)
    except (msgspec.ValidationError, RecursionError) as error:
        raise BadInput(f"{complaint}: {printable(str(error)[:200])}") from None


def read_json(path: Path) -> Any:
    """The content of a JSON file, in any of Unicode's encodings."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise NotCovered(f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB")
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path}: not JSON: {str(error)[:120]}") from None


def read_document(path: Path) -> dict[str, Any]:
    """A JSON object of a version that this release knows."""
    found = read_json(path)
    if not isinstance(found, dict) or "version" not in found:
        raise BadInput(f"{path}: not a file that fpcheck wrote: it has no version")
    require_known_version(path, found)
    return found


def require_known_version(path: Path, found: dict[str, Any]) -> None:
    if found["version"] != VERSION:
        raise BadInput(
            f"{path}: has version {found['version']!r:.20}; this release reads {VERSION}"
        )
