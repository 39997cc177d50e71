import math

from fpcheck.harness import domains, ranges
from fpcheck.harness.scope import Scope
from fpcheck.reference import get_format


def test_an_activation_outside_theorem_3_2_is_listed_as_not_run():
    scope = Scope(formats=[get_format("float16")], activations=["hardsigmoid", "relu"])
    outside, inside = (cell.why_not_run() for cell in ranges.theorem_3_2_settings(scope))
    assert outside.startswith("not covered, ")
    assert "power of two" in outside
    assert inside is None


def test_larger_domains_join_with_the_effort():
    def formats(over, effort):
        return {cell.format for cell in over(Scope(effort=effort))}

    assert formats(domains.long_lines, 1) == set()
    assert formats(domains.long_lines, 10) == {"float16", "bfloat16"}
    assert formats(domains.whole_planes, 1) == {"e4m2"}
    assert len(formats(domains.whole_planes, 10)) == 3
    assert len(formats(domains.whole_planes, math.inf)) == 5
