"""The marginal posterior of the population parameters, with the group effects integrated out."""
