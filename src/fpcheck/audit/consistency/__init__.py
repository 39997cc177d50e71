"""Does the kernel give an input the same result however it is called? Start at `checks`."""
