"""Result types, the public boundary and numerical helpers that every estimator shares."""
