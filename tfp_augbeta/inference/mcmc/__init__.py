"""These modules run NUTS: they warm up, batch, distribute and resume its chains."""
