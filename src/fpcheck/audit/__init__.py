"""`fpcheck audit` as a Python call. The names in `__all__` are public.

To read the code, start at `operations`, and then at `stages` or `matmul.stages`.
"""

from fpcheck.audit.casts.stages import audit_cast
from fpcheck.audit.faults import Fault
from fpcheck.audit.findings import Audit
from fpcheck.audit.frame.changes import Change
from fpcheck.audit.frame.faults import KernelFault
from fpcheck.audit.frame.findings import KernelAudit
from fpcheck.audit.kernel import KernelFailed
from fpcheck.audit.matmul.faults import MatmulFault
from fpcheck.audit.matmul.findings import MatmulAudit
from fpcheck.audit.matmul.stages import audit_matmul
from fpcheck.audit.operations import audit, summary
from fpcheck.audit.pairs.stages import audit_pairs
from fpcheck.audit.rows.stages import audit_rows

__all__ = [
    "Audit",
    "Change",
    "Fault",
    "KernelAudit",
    "KernelFailed",
    "KernelFault",
    "MatmulAudit",
    "MatmulFault",
    "audit",
    "audit_cast",
    "audit_matmul",
    "audit_pairs",
    "audit_rows",
    "summary",
]
