"""Leave-one-out criteria, and the pointwise log-likelihoods that they are made from."""
