"""Penalised generalised linear models, and any other convex loss."""
