"""Algorithms: arrays in and out, no validation."""
