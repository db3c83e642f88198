"""Tests of slopes and of edges when there may be more columns than rows."""
