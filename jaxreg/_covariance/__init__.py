"""Covariance and precision estimators."""
