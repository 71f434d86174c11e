"""Workflows that take several fits: comparisons, tests, screens and simulation studies."""
