"""One dot product: how an engine declares it, its orders, and the results that it may give."""
