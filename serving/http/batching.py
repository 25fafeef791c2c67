"""Answering concurrent requests together. A batch is all that arrived while the last one was answered."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from queue import SimpleQueue

from shortlist.core.errors import Unavailable
from shortlist.serving.answers import Answer, Request, answer_all
from shortlist.serving.release import Release
from shortlist.serving.threads import one_thread

from .metrics import Metrics

_ITEMS_PER_UNIT = 250
"""Work is counted in units. A request costs one for every this many items that it retrieves, rounded up."""
_BATCH_COST = 128
"""A batch takes no more jobs once it has this many units."""


def queue_full(limit: int) -> Unavailable:
    return Unavailable(f"The queue is at its limit of {limit:,}; try again shortly.")


@dataclass
class _Job:
    release: Release
    requests: Sequence[Request]
    cost: int
    done: asyncio.Future[list[Answer]]


class Batcher:
    """Retrieves on a thread of its own, so that the event loop stays free to accept or refuse requests."""

    def __init__(self, limit: int, metrics: Metrics) -> None:
        self._limit, self._metrics, self._waiting = limit, metrics, 0
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()

    async def answers(self, release: Release, requests: Sequence[Request]) -> list[Answer]:
        cost = sum(-(-request.work // _ITEMS_PER_UNIT) for request in requests)
        if self._waiting and self._waiting + cost > self._limit:
            raise queue_full(self._limit)
        job = _Job(release, requests, cost, asyncio.get_running_loop().create_future())
        self._waiting += cost
        try:
            self._jobs.put(job)
            return await job.done
        finally:
            self._waiting -= cost

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._work, args=[asyncio.get_running_loop().call_soon_threadsafe])
        thread.start()
        try:
            yield
        finally:
            self._jobs.put(None)
            thread.join()

    def _work(self, on_loop: Callable[..., object]) -> None:
        with one_thread():
            while jobs := self._take(_BATCH_COST):
                # During a swap, each request is answered by the release that was live when it arrived.
                for release in {id(job.release): job.release for job in jobs}.values():
                    group = [job for job in jobs if job.release is release]
                    outcome = self._answer(release, group)
                    if isinstance(outcome, Unavailable) and not self._jobs.empty():
                        # The encoder is down. Fail the waiting jobs too, or each would time out in turn.
                        group += self._take(self._limit)
                    on_loop(_deliver, group, outcome)

    def _take(self, cost: int) -> list[_Job]:
        """Waits for a job, and takes it and those behind it, up to `cost`. Returns none after shutdown."""
        jobs: list[_Job] = []
        while not jobs or (cost > 0 and not self._jobs.empty()):
            if not (job := self._jobs.get()):
                self._jobs.put(None)  # `None` means stop, and the next call must see it too.
                break
            jobs.append(job)
            cost -= job.cost
        return jobs

    def _answer(self, release: Release, jobs: list[_Job]) -> list[Answer] | Exception:
        requests = [request for job in jobs for request in job.requests]
        try:
            answers = answer_all(release, requests)
        except Exception as error:  # It is raised again in each request's own task.
            return error
        self._metrics.answered(requests, answers)
        return answers


def _deliver(jobs: list[_Job], outcome: list[Answer] | Exception) -> None:
    start = 0
    for job in jobs:
        start, own = start + len(job.requests), slice(start, start + len(job.requests))
        if job.done.cancelled():
            continue
        if isinstance(outcome, Exception):
            job.done.set_exception(outcome)
        else:
            job.done.set_result(outcome[own])
