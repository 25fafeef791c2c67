"""Spreading a bulk job over the cores, with one thread of the numerical libraries on each."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import faiss
from threadpoolctl import ThreadpoolController

from shortlist.core.environment import cores


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def one_thread() -> Iterator[None]:
    """Within the block, Faiss uses one thread in the calling thread, and NumPy one in the whole process."""
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        with _blas().limit(limits=1):
            yield
    finally:
        faiss.omp_set_num_threads(threads)


def for_each[Task](work: Callable[[Task], None], tasks: Sequence[Task], parallel: bool) -> None:
    """Calls `work` on every task: on a thread for each core if `parallel`, and otherwise in turn."""
    if parallel:
        with one_thread(), ThreadPoolExecutor(cores(), "retrieve", faiss.omp_set_num_threads, (1,)) as pool:
            list(pool.map(work, tasks))
    else:
        for task in tasks:
            work(task)
