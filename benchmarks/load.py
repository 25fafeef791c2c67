"""A load generator for loopback, cheap enough to share two cores with the service."""

import asyncio
import re
import time
from collections import Counter
from dataclasses import dataclass, field
from itertools import cycle

import numpy as np
import uvloop


@dataclass
class Load:
    seconds: float
    latencies: list[float] = field(default_factory=list)
    statuses: Counter[int] = field(default_factory=Counter)

    @property
    def rate(self) -> float:
        return self.statuses[200] / self.seconds

    def milliseconds(self, quantile: float) -> float:
        return 1e3 * float(np.quantile(self.latencies, quantile))


def generate(port: int, bodies: list[bytes], seconds: float, connections: int = 32, rate: float = 0) -> Load:
    """Each connection sends as soon as it has its reply. With a `rate`, requests fall due at random times
    instead, and a request's latency counts from then, so that a stall cannot hide its own queue."""
    head = b"POST /v1/recommend HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    requests = cycle([head + b"Content-Length: %d\r\n\r\n" % len(body) + body for body in bodies])
    load, begin = Load(seconds), time.monotonic() + 0.3
    due = iter(begin + np.sort(np.random.default_rng(0).uniform(0, seconds, int(rate * seconds))))

    async def connection() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := next(due, np.inf) if rate else max(begin, time.monotonic())) < begin + seconds:
            if started > time.monotonic():
                await asyncio.sleep(started - time.monotonic())
                # The timer may fire a little early.
                started = min(started, time.monotonic())
            writer.write(next(requests))
            headers = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", headers)[1]))
            load.latencies.append(time.monotonic() - started)
            load.statuses[int(headers[9:12])] += 1
        writer.close()

    async def everything() -> None:
        await asyncio.gather(*(connection() for _ in range(connections)))

    uvloop.run(everything())
    return load
