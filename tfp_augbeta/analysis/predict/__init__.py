"""Predictions, and the population means and contrasts that are made from them."""
