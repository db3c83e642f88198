"""Standard errors, tests and tables, for any fit that ends in a weighted least-squares problem."""
