"""Replicates, resamples and folds."""
