"""The marginal moments and probabilities of one subject's counts."""
