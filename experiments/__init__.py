"""Command-line studies built on the public API of jaxreg."""
