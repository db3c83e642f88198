"""The lasso family."""
