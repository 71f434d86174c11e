"""This package saves fits and opens them again. Nothing here imports TensorFlow."""
