"""These modules fit a model by marginal maximum likelihood."""
