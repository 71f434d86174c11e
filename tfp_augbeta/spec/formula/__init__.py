"""Parse a formula, and evaluate the code in it on rows of data."""
