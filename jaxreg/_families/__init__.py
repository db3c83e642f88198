"""The losses of generalised linear models: one record for each family."""
