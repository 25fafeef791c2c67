"""The retriever, the release and the HTTP service. Only `encoder` loads TensorFlow."""

from ..core.environment import configure_libraries

configure_libraries()
