"""NUTS: its chains, their warm-up, and the ways to run, share out and resume them."""
