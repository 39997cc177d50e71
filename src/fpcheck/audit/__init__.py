"""`fpcheck audit` as a Python call. The names in `__all__` are public."""

from fpcheck.audit.baselines import Change
from fpcheck.audit.faults import Fault
from fpcheck.audit.findings import Audit
from fpcheck.audit.implementations import KernelFailed
from fpcheck.audit.running import audit
from fpcheck.audit.wording import summary

__all__ = ["Audit", "Change", "Fault", "KernelFailed", "audit", "summary"]
