"""`fpcheck audit` as a Python call. The names in `__all__` are public.

To read the code, start at `stages.audit`.
"""

from fpcheck.audit.baselines import Change
from fpcheck.audit.faults import Fault
from fpcheck.audit.findings import Audit
from fpcheck.audit.kernel import KernelFailed
from fpcheck.audit.output.terminal import summary
from fpcheck.audit.stages import audit

__all__ = ["Audit", "Change", "Fault", "KernelFailed", "audit", "summary"]
