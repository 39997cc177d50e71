"""A run with a time budget. docs/overnight.md describes it."""
