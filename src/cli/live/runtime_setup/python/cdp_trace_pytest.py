"""A plug-in that tells cdp-trace of each of pytest's tests, and of the HTTP requests that they make.

It must never harm the suite, so it prints nothing and raises nothing. PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import re
import signal
import socket
import sys
import zlib
from collections import Counter
from collections.abc import Callable, Generator
from functools import wraps
from types import SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import cdp_trace_pipe
import pluggy
from cdp_trace_pipe import Real

# This is loaded before pytest itself is whole.
hookimpl = pluggy.HookimplMarker("pytest")

MAX_TEXT_LENGTH = 400
# In this time a server exports the spans of its last request, and is seen to be idle.
EXPORT_TIME_NS = 300_000_000
REQUEST_LINE = re.compile(rb"(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) ([!-~]{1,1000})")
ENCODER = json.JSONEncoder(ensure_ascii=False)
ENDING_SIGNALS = (signal.SIGTERM, getattr(signal, "SIGKILL", None))
last_answer = SimpleNamespace(ns=0)


def tell(start_ns: int, end_ns: int, subject: dict[str, object]) -> None:
    news = {"pid": Real.getpid(), "startNs": start_ns, "endNs": end_ns, **subject}
    cdp_trace_pipe.tell(f"suite {ENCODER.encode(news)}", may_wait=True)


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
        self.start_ns = Real.now_ns()
        self.status = "setting up"
        yield

    @hookimpl(hookwrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any) -> Generator[None, Any, None]:
        yield
        if fixturedef.scope != "function" and self.status == "setting up":
            self.start_ns = Real.now_ns()

    def pytest_fixture_post_finalizer(self, fixturedef: Any) -> None:
        if fixturedef.scope == "function":
            self.end_ns = Real.now_ns()

    @hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: Any) -> Generator[None, Any, None]:
        now_ns = Real.now_ns()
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
                waiting[self] = (Real.now_ns(), bytes(found[1]), bytes(found[2]))
            return own(self, data, *rest)

        return send

    def receiving(own: Callable[..., Any]) -> Callable[..., Any]:
        def receive(self: socket.socket, *args: Any, **named: Any) -> Any:
            result = own(self, *args, **named)
            if waiting and self in waiting:
                start_ns, method, url = waiting.pop(self)
                is_tcp = self.family in (socket.AF_INET, socket.AF_INET6) and self.fileno() >= 0
                port = self.getsockname()[1] if is_tcp else 0
                request = {"method": method.decode(), "url": url.decode(), "port": port}
                last_answer.ns = Real.now_ns()
                tell(start_ns, last_answer.ns, {"request": request})
            return result

        return receive

    wrappers = {"send": sending, "sendall": sending, "recv": receiving, "recv_into": receiving}
    for name, wrap in wrappers.items():
        setattr(socket.socket, name, wrap(getattr(socket.socket, name)))


def let_servers_export() -> None:
    """A fixture ends its server just after the last request, whose spans would then be lost."""

    def make_patient(owner: object, name: str, always_ends: bool) -> None:
        own = getattr(owner, name, None)
        if own is None:
            return

        @wraps(own)
        def kill(process: int, number: int) -> None:
            if always_ends or number in ENDING_SIGNALS:
                Real.sleep(max(last_answer.ns + EXPORT_TIME_NS - Real.now_ns(), 0) / 1e9)
            own(process, number)

        setattr(owner, name, kill)

    make_patient(os, "kill", always_ends=False)
    make_patient(os, "killpg", always_ends=False)
    # This is how `subprocess` does it on Windows.
    make_patient(sys.modules.get("_winapi"), "TerminateProcess", always_ends=True)


def pytest_configure(config: Any) -> None:
    config.pluginmanager.register(Tests(), "cdp-trace")


report_requests()
let_servers_export()
