"""These modules fit a joint distribution by ADVI, NUTS or maximum likelihood."""
