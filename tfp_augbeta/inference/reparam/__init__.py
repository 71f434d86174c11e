"""These modules change coordinates so that a mixed model's posterior is nearly standard normal."""
