"""Matrix products: the one result of a declaration that fixes it, and the results of others."""
