"""The probe finds the lengths at which an engine changes its summation scheme."""

import pytest
import sample_engines

from fpcheck.conformance.engine_under_test import Engine
from fpcheck.conformance.probe import size_ranges
from fpcheck.conformance.probe.experiments import SumExperiments
from fpcheck.conformance.probe.schemes import SchemeSearch
from fpcheck.reference import Arithmetic, get_activation


class OddTermsFirstWhenShort(sample_engines.Plain):
    """No order that the probe knows is like this one."""

    def total(self, terms):
        return super().total(terms[1::2] + terms[::2] if len(terms) <= 9 else terms)


@pytest.mark.parametrize(
    ("engine", "lengths", "expected"),
    [
        (sample_engines.Plain, (3, 7, 13), [(1, None, "left-to-right")]),
        (
            sample_engines.EightLanesWhenWide,
            (3, 13, 37),
            [(1, 19, "left-to-right"), (20, None, "lanes(8, fold, tail)")],
        ),
        # On three terms, four lanes cannot be told from left to right.
        (sample_engines.FourLanes, (3, 7, 13), [(1, None, "lanes(4)")]),
        (OddTermsFirstWhenShort, (7, 13), [(1, 9, "unspecified"), (10, None, "left-to-right")]),
    ],
)
def test_each_range_has_its_ends_and_its_order(engine, lengths, expected, monkeypatch):
    monkeypatch.setattr(size_ranges, "LENGTHS", lengths)
    experiments = SumExperiments(Engine(engine), get_activation("relu", "float32"), "backward")
    search = SchemeSearch(base=Arithmetic(), direction="backward", engine_fuses=False)
    ranges = size_ranges.find_size_ranges(experiments, search, batch=1)
    assert [(found.first, found.last, found.scheme.order) for found in ranges] == expected
