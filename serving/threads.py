"""Spreading a bulk job over the cores, with one thread of the numerical libraries on each."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import faiss
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def one_thread() -> Iterator[None]:
    """For NumPy in the whole process, and for Faiss in the calling thread."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        faiss.omp_set_num_threads(threads)


def side_by_side(work: Callable[[Task], None], tasks: Sequence[Task], parallel: bool) -> None:
    if parallel:
        with one_thread(), ThreadPoolExecutor(cores(), "retrieve", faiss.omp_set_num_threads, (1,)) as pool:
            list(pool.map(work, tasks))
    else:
        for task in tasks:
            work(task)
