"""The figures and numbers of the lecture notes on regression, one module to an example."""
