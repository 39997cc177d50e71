"""Users' code and models: loading them, and keeping code in a process of its own."""
