"""Reports of the suite's runs, and `fpcheck report`. The names in `__all__` are public."""

from fpcheck.campaign.reports.merging import report
from fpcheck.campaign.reports.records import Report

__all__ = ["Report", "report"]
