"""One dot product: how an engine declares it, and the results that it may give.

| Module | Job |
|---|---|
| `declaration`, `orders` | What an engine can declare |
| `dot_products`, `ordered_sums`, `steps` | The one result of a declaration that fixes it |
| `sum_bounds`, `few_terms`, `bounds` | Bounds on the results of a declaration that does not |
"""
