"""These modules fit a variational approximation, and check it."""
