"""Build a frozen specification from formulas and a frame. Nothing here imports TensorFlow."""
