"""From a joint distribution to a posterior."""
