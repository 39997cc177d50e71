"""The operations that can be audited, and the call that hands each to its own audit.

To add one, write a package with a function like `audit_matmul`, and list it in `_OPERATIONS`. The
keywords of that function are the options that apply to it.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Any, Literal, NamedTuple, Protocol, overload

from fpcheck.audit.casts.stages import audit_cast
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame.findings import KernelAudit
from fpcheck.audit.frame.output import summarise_kernel
from fpcheck.audit.matmul.findings import MatmulAudit
from fpcheck.audit.matmul.output import summarise_matmul
from fpcheck.audit.matmul.stages import audit_matmul
from fpcheck.audit.output.terminal import summarise_activation
from fpcheck.audit.pairs.request import has_two_inputs
from fpcheck.audit.pairs.stages import audit_pairs
from fpcheck.audit.rows.stages import audit_rows
from fpcheck.audit.stages import audit_activation
from fpcheck.reference import BadInput, Format
from fpcheck.reference.activations import built_ins, formulas
from fpcheck.reference.rows.operations import NORMS, SOFTMAXES, names_row_operation
from fpcheck.targets.names import AnyPath

AnyOperation = str | Callable[..., Any]

# The keywords whose flags are not just their names.
_FLAGS = {"shapes": "--shape", "theorems": "--no-theorems", "table_file": "--table"}


class Findings(Protocol):
    """What every audit returns. It also has `results`, `faults` and `changes`."""

    @property
    def status(self) -> int: ...

    def as_json(self) -> dict[str, Any]: ...


class _Operation(NamedTuple):
    """`run` takes `format` and the options, and OP too if it has a parameter for that."""

    title: str
    recognises: Callable[[AnyOperation], bool]
    run: Callable[..., Findings]
    findings: type = KernelAudit
    summarise: Callable[[Any], list[str]] = summarise_kernel
    parameter_for_op: str | None = None

    @property
    def keywords(self) -> set[str]:
        return set(inspect.signature(self.run).parameters)


def _is_named(*names: str) -> Callable[[AnyOperation], bool]:
    return lambda op: isinstance(op, str) and op.strip().lower() in names


# The first that recognises OP gets it. Whatever else it may be is taken for an activation.
_OPERATIONS = (
    _Operation(
        title="matmul",
        recognises=_is_named("matmul"),
        run=audit_matmul,
        findings=MatmulAudit,
        summarise=summarise_matmul,
    ),
    _Operation(title="a cast", recognises=_is_named("cast"), run=audit_cast),
    _Operation(
        title="a softmax or norm",
        recognises=names_row_operation,
        run=audit_rows,
        parameter_for_op="operation",
    ),
    _Operation(
        title="a formula in x and y",
        recognises=has_two_inputs,
        run=audit_pairs,
        parameter_for_op="formula",
    ),
    _Operation(
        title="an activation",
        recognises=lambda op: True,
        run=audit_activation,
        findings=Audit,
        summarise=summarise_activation,
        parameter_for_op="activation",
    ),
)


def _refuse_near_miss(op: AnyOperation) -> None:
    """The parser of formulas would take "matmull" for an activation, and suggest only those."""
    named = re.fullmatch(r"\s*(\w{1,40})\s*(\(.*)?", op) if isinstance(op, str) else None
    if named is None or names_row_operation(op) or _is_named("matmul", "cast")(op):
        return
    others = {built_ins.name_key(name): name for name in ("matmul", "cast", *SOFTMAXES, *NORMS)}
    known = [*others, *built_ins.NAMES, *formulas.FUNCTIONS]
    close = get_close_matches(built_ins.name_key(named[1]), known, n=1)
    if close and close[0] in others:
        written = named[0].strip()
        raise BadInput(f"unknown operation {written!r:.60}: did you mean {others[close[0]]}?")


def run_audit(op: AnyOperation, format: str | Format, options: Mapping[str, Any]) -> Findings:
    """`options` are those that the user gave. One that is for another operation is refused."""
    _refuse_near_miss(op)
    operation = next(operation for operation in _OPERATIONS if operation.recognises(op))
    for keyword in sorted(options.keys() - operation.keywords):
        owners = [other.title for other in _OPERATIONS if keyword in other.keywords]
        if not owners:
            raise TypeError(f"audit() got an unexpected keyword argument {keyword!r}")
        flag = _FLAGS.get(keyword, f"--{keyword.replace('_', '-')}")
        others = ", and for ".join(owners)
        raise BadInput(f"{flag} is not for an audit of {operation.title}; it is for {others}")
    if operation.parameter_for_op is not None:
        options = {operation.parameter_for_op: op, **options}
    return operation.run(format=format, **options)


@overload
def audit(activation: Literal["matmul"], format: str | Format, **options: Any) -> MatmulAudit: ...
@overload
def audit(activation: AnyOperation, format: str | Format, **options: Any) -> Audit: ...
def audit(
    activation: AnyOperation,
    format: str | Format,
    *,
    implementation: str | Callable[..., Any] | None = None,
    max_ulps: float = 1,
    sweep: tuple[int, int] | None = None,
    theorems: bool = True,
    seconds: float = 30,
    baseline: AnyPath | None = None,
    json_file: AnyPath | None = None,
    html_file: AnyPath | None = None,
    table_file: AnyPath | None = None,
    reproducers: AnyPath | None = None,
    vectors_only: bool = False,
    device: str | None = None,
    **options: Any,
) -> Findings:
    """Audit an activation (docs/audit.md), or another operation such as "matmul" (docs/matmul.md).

    `options` are the keywords of that operation's own function, such as `audit_matmul`.
    """
    named = {
        "implementation": implementation,
        "max_ulps": max_ulps,
        "sweep": sweep,
        "theorems": theorems,
        "seconds": seconds,
        "baseline": baseline,
        "json_file": json_file,
        "html_file": html_file,
        "table_file": table_file,
        "reproducers": reproducers,
        "vectors_only": vectors_only,
        "device": device,
    }
    parameters = inspect.signature(audit).parameters
    given = {name: value for name, value in named.items() if value != parameters[name].default}
    return run_audit(activation, format, given | options)


def summary(audit: Findings) -> list[str]:
    """The lines for a terminal."""
    operation = next(known for known in _OPERATIONS if isinstance(audit, known.findings))
    return operation.summarise(audit)
