"""Solvers for a quadratic plus an L1 penalty, shared by the lasso and sparse PCA."""
