"""Plumbing that knows nothing of theorems: numerals, columns, pages, progress and signals."""
