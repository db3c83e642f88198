"""Linear regression, with and without penalties."""
