"""Naming the cause of an engine's failure."""
