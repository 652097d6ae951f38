"""From a row to a vector. Each kind of column has a file, and `fitting` chooses among them."""
