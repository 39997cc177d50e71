"""The built-in statements by id: the claim that replays a saved case, and a line for a report."""

import importlib
import pkgutil
from functools import cache
from types import ModuleType

import fpcheck.props
from fpcheck.harness.claims import Claim, summary_of
from fpcheck.harness.for_all import Property, property_of
from fpcheck.reference import BadInput


def _properties_in(module: ModuleType) -> list[Property]:
    found = []
    for member in vars(module).values():
        declared = property_of(member)
        if declared is not None and member.__module__ == module.__name__:
            found.append(declared)
    return found


def claims_in(*modules: ModuleType) -> dict[str, str]:
    """What each statement of these files claims, in a line. Its first property says so."""
    lines: dict[str, str] = {}
    for module in modules:
        for declared in _properties_in(module):
            lines.setdefault(declared.claim.statement, summary_of(declared.claim.function))
    return lines


def _modules() -> list[ModuleType]:
    listed = pkgutil.iter_modules(fpcheck.props.__path__, "fpcheck.props.")
    return [importlib.import_module(module.name) for module in listed]


@cache
def built_in_properties() -> list[Property]:
    """Each `@for_all` in props/, in the order of its file."""
    return [declared for module in _modules() for declared in _properties_in(module)]


def built_in_claim(statement: str) -> Claim:
    """The first with that id. Any others run the same claim over another range."""
    for declared in built_in_properties():
        if declared.claim.statement == statement:
            return declared.claim
    raise BadInput(f"the saved case is malformed: there is no claim {statement[:40]!r}")


@cache
def _lines() -> dict[str, str]:
    from fpcheck.conformance.statements import CLAIMS
    from fpcheck.props.lemmas import CATALOGUE

    lines = {lemma.name: lemma.summary for lemma in CATALOGUE}
    return lines | claims_in(*_modules()) | CLAIMS


def claim_of(statement: str) -> str | None:
    """What a built-in statement claims, in a line. None for any other id."""
    return _lines().get(statement)
