"""From formulas and a frame to a frozen specification. Nothing here imports TensorFlow."""
