"""The construction for activations with a flat tail. docs/construction.md explains it."""
