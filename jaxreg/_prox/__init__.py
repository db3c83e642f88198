"""Proximal Newton: the solver for any family, for groups and bounds, and for a sparse X."""
