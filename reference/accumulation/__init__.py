"""One dot product: how an engine declares it, and the results that it may give.

| Module | Job |
|---|---|
| `declaration`, `field_checks`, `orders` | What an engine can declare |
| `unit_table`, `units` | The declarations of named hardware |
| `dot_products`, `ordered_sums`, `steps` | The one result of a declaration that fixes it |
| `dense_sums`, `stacks` | The same for dense matrices, and for split sums |
| `compiled_orders`, `order_kernel` | IEEE operations in any order, compiled |
| `fused_sums`, `block_kernel`, `exact_blocks` | Fused blocks, compiled and in rationals |
| `result_bounds`, `bounds` | Bounds on the results of a declaration that does not |
| `roundings`, `factors`, `stored_bounds` | What such a declaration lets happen to numbers |
| `sum_bounds` | Exact sums, and the error of the others |
| `few_terms`, `trees`, `overflows`, `non_finite` | Sums of few terms, large ones, and ∞ or NaN |
"""
