"""Variational inference, and the checks of its approximations."""
