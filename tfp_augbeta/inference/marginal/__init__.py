"""These modules integrate out the group effects, leaving the marginal posterior of θ."""
