"""Shorter audits, for the tests that are not about layouts."""

import pytest

from fpcheck.audit.consistency import layouts


@pytest.fixture(autouse=True)
def few_layouts(monkeypatch):
    """The first layout of each family."""
    every_family = layouts.families

    def families(*arguments):
        return [family._replace(layouts=family.layouts[:1]) for family in every_family(*arguments)]

    monkeypatch.setattr(layouts, "families", families)
