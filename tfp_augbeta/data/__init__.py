"""Reading tables. Nothing here imports TensorFlow."""
