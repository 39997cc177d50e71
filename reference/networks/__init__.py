"""Networks, their files, and the engines that run them.

| Module | Job |
|---|---|
| `network`, `files` | Layers and networks, in memory and on disk |
| `engine` | The fast reference engine, over `dense_engine`, `skipping` and their compiled kernels |
| `skipping` | Splitting a batch into boxes, each of which runs a remnant of the network |
| `remnants` | Bounding, narrowing and running a remnant; `step_bounds` and `zero_signs` help |
| `exact_engine` | The same results in rationals, to check the fast engine against |
| `declared_engine` | The result of any declared arithmetic that has one |
| `enclosure` | Bounds on the results of a declared arithmetic that has several |
"""
