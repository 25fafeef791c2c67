"""What the stages share. Imports neither TensorFlow nor Beam."""
