"""Penalised regression: the lasso family and GLMs, as one model over two solvers."""
