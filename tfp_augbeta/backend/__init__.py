"""TensorFlow's import, its devices and its compiled programs, with every private call to it."""
