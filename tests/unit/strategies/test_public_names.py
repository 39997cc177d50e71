"""The names of `fpcheck.strategies`, and their page in the manual."""

import inspect
import pkgutil
import re

from locations import CHECKOUT

from fpcheck import strategies


def without_annotations(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare))


def test_the_manual_gives_the_signature_of_every_public_name():
    page = (CHECKOUT / "docs" / "strategies.md").read_text()
    documented = dict(re.findall(r"^\| `(\w+)(\(.*?\))` \|", page, re.MULTILINE))
    actual = {name: without_annotations(getattr(strategies, name)) for name in strategies.__all__}
    assert documented == actual


def test_every_module_is_public_and_hides_no_strategy():
    modules = {module.name for module in pkgutil.iter_modules(strategies.__path__)}
    assert "grid" in modules
    assert not modules & set(strategies.__all__)
    assert not [name for name in modules if name.startswith("_")]
