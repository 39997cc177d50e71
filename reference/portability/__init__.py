"""The proof that a network gives its table on every engine that docs/portable.md allows.

It reads the network, the table and σ, and knows nothing of how the network was built.

| Module | Job |
|---|---|
| `assumptions` | What is assumed of an engine's σ, and the bounds on σ and σ′ that follow |
| `sums` | Bounds on a layer's sums in any order, with the argument for each kind of sum |
| `passes` | Bounds on both passes of a network |
| `declarations` | Which declared arithmetics, and so which matrix units, those bounds cover |
| `proof` | The verdict on each row |
"""
