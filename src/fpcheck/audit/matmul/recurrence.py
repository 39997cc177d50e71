"""What it takes to make a failure happen again: the call alone, the call before it, or luck."""

from dataclasses import replace

from fpcheck.audit.matmul.calls import BOTH_CONTIGUOUS, Call, Case
from fpcheck.audit.matmul.judging import Judge, Miss
from fpcheck.audit.matmul.kinds import Kind

_CONFIRMATIONS = 2
_TRIES_FOR_LUCK = 30
_MOST_RETRIED_PRODUCTS = 2**31  # in all the tries of one case together


def self_contained(judge: Judge, miss: Miss, previous: Call | None) -> Miss | None:
    """The miss, in a case that shows it on a freshly loaded kernel. None if it did not recur.

    `previous` is the call that the audit had made before it.
    """
    if miss.symptom in (Kind.HUNG, Kind.REUSED_OUTPUT):
        return miss
    call = miss.case.call
    alone = Case(call=call)
    judge.kernel.forget(miss.case)
    first = judge.miss(alone)
    if first is not None and first.symptom == Kind.HUNG:  # a slow start says nothing of the case
        return replace(miss, case=alone)
    if first is not None and (again := _every_time(judge, alone, miss.symptom)):
        return again

    before = miss.case.before or previous
    if before is not None and call.layouts == BOTH_CONTIGUOUS:
        after_another = Case(call=call, before=replace(before, layouts=BOTH_CONTIGUOUS))
        judge.kernel.forget(after_another)
        if again := _every_time(judge, after_another, miss.symptom):
            return again
    tries = min(_TRIES_FOR_LUCK, max(_MOST_RETRIED_PRODUCTS // call.shape.products, 2))
    return judge.miss(replace(alone, tries=tries), miss.symptom)


def _every_time(judge: Judge, case: Case, symptom: Kind) -> Miss | None:
    """A crash is tried once, since each costs a new process. So is a very large product."""
    is_costly = symptom == Kind.CRASHED or case.call.shape.products > _MOST_RETRIED_PRODUCTS
    miss = None
    for _ in range(1 if is_costly else _CONFIRMATIONS):
        miss = judge.miss(case, symptom)
        if miss is None:
            break
    return miss
