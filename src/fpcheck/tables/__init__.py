"""Tables of x, f, h and g, and the CSV files that hold them."""
