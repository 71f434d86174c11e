"""The change of coordinates that makes a mixed model's posterior nearly standard normal."""
