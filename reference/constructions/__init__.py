"""The networks of the theorems. docs/construction.md explains the design.

From the bottom up, where each module imports only those before it:

- `ranges`, `target_table`: what the theorems are stated for, and a table of targets.
- `weights`, `wiring`: choosing a weight by exact arithmetic, and adding units to a network.
- `protocol`: what a construction must offer. `flat_tail` is one, and `latched` another.
- `selection`: the list of constructions, and the bounds of the one that covers an activation.
- `problems`: the public table.
- `portable`: the construction for engines that sum in any order. It is used only on request.
- `builders`: the public functions that build a network.
- `random_tables`: seeded problems.

`composition` joins two networks, and `first_units` serves the conditions on an activation. Neither
depends on a construction.
"""
