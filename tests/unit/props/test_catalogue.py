"""Every statement has a line that says what it claims, and every claim can be replayed."""

import inspect

from fpcheck.conformance.trials.families import FAMILIES
from fpcheck.conformance.trials.plans import PLANS
from fpcheck.props.catalogue import built_in_claim, built_in_properties, claim_of


def test_every_statement_says_what_it_claims():
    statements = {declared.claim.statement for declared in built_in_properties()}
    statements |= {f"engine-{name}" for name in [*FAMILIES, *PLANS, "drawn", "operands", "saved"]}
    statements |= {"wipe", "survival of theorem-3.1", "engine-portable"}
    assert [statement for statement in statements if not claim_of(statement)] == []
    assert claim_of("no-such-statement") is None


def test_properties_that_share_an_id_take_the_same_arguments():
    for declared in built_in_properties():
        replayer = built_in_claim(declared.claim.statement)
        assert inspect.signature(replayer.function) == inspect.signature(declared.claim.function)
