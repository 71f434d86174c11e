"""What a fit found, and its summaries. Nothing here imports TensorFlow."""
