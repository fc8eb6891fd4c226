"""Traces a Python program with the standard library alone, by posting Trace Event JSON.

cdp-trace record -o trace.json --summary -- python3 examples/producer.py
"""

import json
import os
import threading
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager

URL = os.environ.get("CDP_TRACE_URL", "http://127.0.0.1:9222")
events: list[dict[str, object]] = []


@contextmanager
def span(name: str, **args: object) -> Iterator[None]:
    start_ns = time.monotonic_ns()
    try:
        yield
    finally:
        times = {"ts": start_ns / 1000, "dur": (time.monotonic_ns() - start_ns) / 1000}
        place = {"pid": os.getpid(), "tid": threading.get_native_id()}
        events.append({"ph": "X", "cat": "app", "name": name, "args": args, **times, **place})


def flush() -> None:
    body = json.dumps(events).encode()
    events.clear()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{URL}/events?target=python-example", body) as reply:
        print(json.load(reply))


with span("job"):
    for size in (10_000, 100_000, 1_000_000):
        with span("sort", size=size):
            sorted(range(size), key=str)
flush()
