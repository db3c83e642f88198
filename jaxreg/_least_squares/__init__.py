"""Least squares with inference, ridge and principal components regression."""
