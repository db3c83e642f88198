"""This family's estimators, for the contract suite."""

ENTRIES = []
