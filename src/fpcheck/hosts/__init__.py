"""Running other people's code: loading it by name, and keeping it in a process of its own."""
