"""A plug-in that tells cdp-trace of each of pytest's tests, and of the HTTP requests that they make.

It must never harm the suite, so it prints nothing and raises nothing. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import time
import zlib
from collections import Counter
from collections.abc import Callable, Generator
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import pluggy

# This is loaded before pytest itself is whole.
hookimpl = pluggy.HookimplMarker("pytest")

MAX_TEXT_LENGTH = 400
# In this time a server exports the spans of its last request, and is seen to be idle.
EXPORT_TIME_NS = 300_000_000
REQUEST_LINE = re.compile(rb"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) ([!-~]{1,1000})")
PIPE = os.environ.get("CDP_TRACE_PIPE", "")
# Tests replace these with fakes, in every module that has them by name.
real = SimpleNamespace(
    now_ns=partial(time.clock_gettime_ns, time.CLOCK_MONOTONIC),
    sleep=time.sleep,
    open=os.open,
    set_blocking=os.set_blocking,
    write=os.write,
    close=os.close,
    getpid=os.getpid,
    dumps=json.dumps,
)
last_answer = SimpleNamespace(ns=0)


def tell(start_ns: int, end_ns: int, subject: dict[str, object]) -> None:
    news = {"pid": real.getpid(), "startNs": start_ns, "endNs": end_ns, **subject}
    line = f"suite {real.dumps(news, ensure_ascii=False)}\n".encode(errors="replace")
    try:
        pipe = real.open(PIPE, os.O_WRONLY | os.O_NONBLOCK)
        try:
            real.set_blocking(pipe, True)
            real.write(pipe, line)
        finally:
            real.close(pipe)
    except OSError:
        pass  # The recorder has gone.


def shortened(text: str) -> str:
    if len(text) <= MAX_TEXT_LENGTH:
        return text
    return f"{text[:MAX_TEXT_LENGTH]}… {zlib.crc32(text.encode(errors='replace')):08x}"


class Tests:
    """A fixture of a wider scope falls to whichever test is first or last, so it is no part of it."""

    def __init__(self) -> None:
        self.start_ns = 0
        self.end_ns = 0
        self.status = ""
        self.failure_counts: Counter[str] = Counter()

    @hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, Any, None]:
        self.start_ns = real.now_ns()
        self.status = "setting up"
        yield

    @hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        yield
        if fixturedef.scope != "function" and self.status == "setting up":
            self.start_ns = real.now_ns()

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef.scope == "function":
            self.end_ns = real.now_ns()

    @hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, None]:
        now_ns = real.now_ns()
        outcome = yield
        if outcome.excinfo is not None:
            return
        report = outcome.get_result()
        if report.when != "teardown":
            self.end_ns = now_ns
        if report.when != "teardown" or report.failed:
            self.status = report.outcome
        if report.when == "teardown":
            file, line, _ = item.location
            test = {
                "title": shortened(item.nodeid),
                "file": shortened(file),
                "line": 0 if line is None else line + 1,
                "status": self.status,
                "retry": self.failure_counts[item.nodeid],
            }
            self.failure_counts[item.nodeid] += self.status == "failed"
            tell(self.start_ns, self.end_ns, {"test": test})


def report_requests() -> None:
    """Every HTTP client in Python writes its request line to a socket in one piece."""
    waiting: WeakKeyDictionary[socket.socket, tuple[int, bytes, bytes]] = WeakKeyDictionary()

    def sending(own: Callable[..., Any]) -> Callable[..., Any]:
        def send(self: socket.socket, data: Any, *rest: Any) -> Any:
            found = isinstance(data, (bytes, bytearray)) and REQUEST_LINE.match(data)
            if found and b"OTel-OTLP-Exporter" not in data:
                waiting[self] = (real.now_ns(), bytes(found[1]), bytes(found[2]))
            return own(self, data, *rest)

        return send

    def receiving(own: Callable[..., Any]) -> Callable[..., Any]:
        def receive(self: socket.socket, *args: Any, **named: Any) -> Any:
            result = own(self, *args, **named)
            if waiting and self in waiting:
                start_ns, method, url = waiting.pop(self)
                is_tcp = self.family != socket.AF_UNIX and self.fileno() >= 0
                port = self.getsockname()[1] if is_tcp else 0
                request = {"method": method.decode(), "url": url.decode(), "port": port}
                last_answer.ns = real.now_ns()
                tell(start_ns, last_answer.ns, {"request": request})
            return result

        return receive

    wrappers = {"send": sending, "sendall": sending, "recv": receiving, "recv_into": receiving}
    for name, wrap in wrappers.items():
        setattr(socket.socket, name, wrap(getattr(socket.socket, name)))


def let_servers_export() -> None:
    """A fixture ends its server just after the last request, whose spans would then be lost."""

    def patient(own: Callable[[int, int], None]) -> Callable[[int, int], None]:
        @wraps(own)
        def kill(pid: int, number: int) -> None:
            if number in (signal.SIGTERM, signal.SIGKILL):
                real.sleep(max(last_answer.ns + EXPORT_TIME_NS - real.now_ns(), 0) / 1e9)
            own(pid, number)

        return kill

    for name in ("kill", "killpg"):
        setattr(os, name, patient(getattr(os, name)))


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Tests(), "cdp-trace")


report_requests()
let_servers_export()
