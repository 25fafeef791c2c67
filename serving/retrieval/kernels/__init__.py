"""The retriever's inner loops, compiled by Numba. They release the GIL, so threads run them in parallel."""

from .ranking import SOURCES

__all__ = ["SOURCES"]
