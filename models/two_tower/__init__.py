"""The two-tower baseline, trained by TensorFlow Recommenders."""
