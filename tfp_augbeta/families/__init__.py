"""One record for each family of responses. Nothing here imports TensorFlow."""
