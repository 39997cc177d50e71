"""Auditing a function of broken_matmuls.py under what it declares."""

from fpcheck.audit import audit_matmul

USUAL = {"accumulator": "float32", "order": "unspecified", "fma": "unspecified"}


def audit_of(function, **options):
    declared = function.declared
    if isinstance(declared, dict):
        declared = USUAL | declared
    given = {"implementation": function, "output": function.output, "arithmetic": declared}
    return audit_matmul(function.format, **given | options)


def on_shapes(*shapes):
    return {"shapes": shapes, "only_shapes": True}
