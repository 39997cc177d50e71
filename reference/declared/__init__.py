"""Arithmetic as real engines do it: declaring it, running it, and enclosing what is left open."""
