"""Principal components, dense and sparse."""
