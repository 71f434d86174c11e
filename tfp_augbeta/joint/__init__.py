"""These modules express the model as a TensorFlow Probability joint distribution."""
