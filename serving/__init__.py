"""The retriever, the release and the HTTP service. Only `encoders.in_process` loads TensorFlow."""
