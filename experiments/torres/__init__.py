"""The simulation of Torres (2012), under every reading of its text."""
