"""The service's Prometheus metrics."""

import math
import os
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from shortlist.serving.answers import Answer, Request
from shortlist.serving.release import Release

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The environment variable that names the folder in which several workers keep their counts."""

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._published = self._learned = math.nan

        def counter(name: str, meaning: str) -> Counter:
            return Counter(f"shortlist_{name}", meaning, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"shortlist_{name}", meaning, registry=registry, multiprocess_mode="mostrecent")

        self.seconds = Histogram(
            "shortlist_request_seconds",
            "Time to reply",
            ["route", "status"],
            registry=registry,
            buckets=_LATENCY_BUCKETS,
        )
        self._lists = counter("lists", "Lists made")
        self._batches = counter("batches", "Batches in which lists were made")
        self._history = counter("history_items", "Ids in histories")
        self._unknown = counter("unknown_items", "Ids in histories that the release did not know")
        self._fallbacks = counter("fallbacks", "Lists of popular items, made because no history id was known")
        self._short = counter("short_lists", "Lists with fewer than n items")
        self.refusals = counter("refused_releases", "Times that a worker refused a release")
        self._release = gauge("release", "The live release's number")
        self._age = gauge("release_age_seconds", "Time since the live release was published")
        self._data_age = gauge("data_age_seconds", "Time since the last event that the release learned from")
        self._blocked = gauge("blocked_items", "Items of the live release that are on the blocklist")

    def answered(self, requests: Sequence[Request], answers: Sequence[Answer]) -> None:
        pairs = zip(requests, answers, strict=True)
        for counter, amount in (
            (self._batches, 1),
            (self._lists, len(answers)),
            (self._history, sum(len(request.history) for request in requests)),
            (self._unknown, sum(answer.unknown for answer in answers)),
            (self._fallbacks, sum(answer.fallback is not None for answer in answers)),
            (self._short, sum(len(answer.items) < request.n for request, answer in pairs)),
        ):
            if amount:
                counter.inc(amount)

    def swapped(self, release: Release, manifest: Path) -> None:
        through = release.manifest.trained_through
        learned = datetime.fromisoformat(through).timestamp() if through else math.nan
        self._published, self._learned = manifest.stat().st_mtime, learned

    def update_gauges(self, release: Release) -> None:
        self._release.set(release.number)
        self._age.set(time.time() - self._published)
        self._data_age.set(time.time() - self._learned)
        self._blocked.set(round((1 - release.allowed.share) * len(release.vocabulary)))

    def text(self) -> bytes:
        registry = self._registry
        if SHARED_FOLDER in os.environ:
            registry = CollectorRegistry()
            multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)
