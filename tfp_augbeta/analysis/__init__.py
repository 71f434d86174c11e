"""Analyses of a fitted model: criteria, checks, predictions and contrasts."""
