"""Every public name of c4b4ecf is where it was, and takes the calls that it took."""

import dataclasses
import importlib
import inspect
import json
from pkgutil import resolve_name

import pytest
from locations import DATA

from fpcheck.reference import Certifier, DeclaredEngine, Layer, Network, Problem, get_activation

RELEASED = DATA / "c4b4ecf"
API = json.loads((RELEASED / "api.json").read_text())
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD", "VAR_POSITIONAL")
COLLECTING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@pytest.mark.parametrize("module", API["names"])
def test_names_are_still_public(module):
    imported = importlib.import_module(module)
    assert set(API["names"][module]) <= set(imported.__all__)
    assert [name for name in API["names"][module] if not hasattr(imported, name)] == []


def broken_parameters(released, signature):
    """A released parameter is [name, kind], then its default's repr or "..." if it had one."""
    current = signature.parameters
    for position, (name, kind, *default) in enumerate(released):
        if name not in current:
            yield f"{name} is gone"
        elif current[name].kind.name != kind:
            yield f"{name} was {kind}"
        elif kind in POSITIONAL and list(current).index(name) != position:
            yield f"{name} was at position {position}"
        elif default and current[name].default is inspect.Parameter.empty:
            yield f"{name} was optional"
        elif default and default[0] not in ("...", repr(current[name].default)):
            yield f"{name} had the default {default[0]}"
    released_names = [name for name, *_ in released]
    for name, parameter in current.items():
        is_required = parameter.default is parameter.empty and parameter.kind not in COLLECTING
        if is_required and name not in released_names:
            yield f"{name} is new and required"


def test_calls_still_fit():
    broken = [
        f"{name}: {complaint}"
        for name, released in API["parameters"].items()
        for complaint in broken_parameters(released, inspect.signature(resolve_name(name)))
    ]
    assert broken == []


@pytest.mark.parametrize(
    ("function", "complaint"),
    [
        (lambda x, *, skip=True: 0, "y is gone"),
        (lambda y, x, *, skip=True: 0, "x was at position 0"),
        (lambda x, *, y, skip=True: 0, "y was POSITIONAL_OR_KEYWORD"),
        (lambda x, y, *, skip: 0, "skip was optional"),
        (lambda x, y, *, skip=False: 0, "skip had the default True"),
        (lambda x, y, z, *, skip=True: 0, "z is new and required"),
    ],
)
def test_a_changed_signature_is_noticed(function, complaint):
    either = "POSITIONAL_OR_KEYWORD"
    released = [["x", either], ["y", either], ["skip", "KEYWORD_ONLY", "True"]]
    assert complaint in broken_parameters(released, inspect.signature(function))


def attributes_of(cls):
    """Those that `__init__` sets show only on an instance."""
    relu = get_activation("relu", "e4m3")
    layer = Layer.from_dense([[1.0], [2.0]], [0.0, 0.0])
    network = Network(relu, [layer])
    problem = Problem(relu, x=[0.0], f=[1.0], h=[1.0], g=[1.0])
    found = set(dir(cls))
    for instance in (relu, layer, network, problem, Certifier(network), DeclaredEngine()):
        if isinstance(instance, cls):
            found.update(dir(instance))
    if dataclasses.is_dataclass(cls):
        found.update(field.name for field in dataclasses.fields(cls))
    return found


@pytest.mark.parametrize("name", API["attributes"])
def test_classes_keep_their_attributes(name):
    assert set(API["attributes"][name]) - attributes_of(resolve_name(name)) == set()


@pytest.mark.parametrize("name", API["tuple_fields"])
def test_named_tuples_unpack_as_before(name):
    assert list(resolve_name(name)._fields) == API["tuple_fields"][name]


@pytest.mark.parametrize("name", API["exception_bases"])
def test_errors_are_caught_as_before(name):
    bases = {base.__name__ for base in resolve_name(name).__mro__}
    assert {"Exception", *API["exception_bases"][name]} <= bases
