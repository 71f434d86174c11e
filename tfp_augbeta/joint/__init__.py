"""The model as a TensorFlow Probability joint distribution."""
