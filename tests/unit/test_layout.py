"""The tree is as pyproject.toml and docs/architecture.md say."""

import pkgutil
import re
import tomllib

from locations import CHECKOUT

import fpcheck


def test_every_package_is_listed_for_the_wheel():
    listed = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["tool"]["setuptools"]
    modules = pkgutil.walk_packages(fpcheck.__path__, "fpcheck.")
    packages = {"fpcheck", *(module.name for module in modules if module.ispkg)}
    assert set(listed["packages"]) == packages


def test_the_architecture_page_names_what_exists():
    page = (CHECKOUT / "docs" / "architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/]+\.py)`", page) + re.findall(r"\btests/[\w/]+(?:\.py)?", page)
    assert len(paths) > 20
    roots = CHECKOUT, CHECKOUT / "src" / "fpcheck"
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
