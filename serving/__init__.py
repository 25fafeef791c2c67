"""The retriever, the release and the HTTP service. Only `encoders.in_process` loads TensorFlow."""

from shortlist.core.environment import configure_libraries

configure_libraries()
