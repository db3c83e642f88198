"""Sparse PCA where the truth is known, and on real tables."""
