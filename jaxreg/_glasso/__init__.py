"""The graphical lasso."""
