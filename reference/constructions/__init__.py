"""The theorem networks. docs/construction.md explains the design."""
