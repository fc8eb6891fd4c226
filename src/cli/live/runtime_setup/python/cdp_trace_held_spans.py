"""Tells cdp-trace whether this process holds OpenTelemetry spans that it has not exported.

A span is held from its start until an exporter has sent it. So one that never ends, that a full
queue drops, or that `os._exit` leaves behind is held for ever, and the recording has a loss.

This must never harm the program. It prints nothing, never waits, and imports little, since every
Python process of the command loads it.
"""

from __future__ import annotations

import os
import sys
import time
from _thread import RLock

from cdp_trace_pipe import Real, tell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

# Every OTLP exporter is in this package.
EXPORTERS = "opentelemetry.exporter.otlp.proto"
MIN_CLOCK_ERROR_NS = 1_000_000_000


class HeldSpans:
    def __init__(self) -> None:
        self.is_watching = False
        self.clear()

    def clear(self) -> None:
        self.lock = RLock()
        self.open_ids: set[int] = set()
        self.queued_count = 0
        self.told_word = ""

    def begin(self, span: object) -> None:
        with self.lock:
            self.open_ids.add(id(span))
            self.tell_of_change()

    def end(self, span: object) -> None:
        with self.lock:
            if id(span) in self.open_ids:
                self.open_ids.remove(id(span))
                self.tell_of_change()

    def add_queued(self, change: int) -> None:
        with self.lock:
            self.queued_count = max(self.queued_count + change, 0)
            self.tell_of_change()

    def tell_of_change(self) -> None:
        word = "holding" if self.open_ids or self.queued_count else "sent"
        if word != self.told_word and tell(f"{word} {Real.getpid()}"):
            self.told_word = word

    def tell_if_watching(self) -> None:
        """A process that holds nothing says so, and is then not taken to be hiding a span."""
        if self.is_watching and EXPORTERS in sys.modules:
            self.tell_of_change()

    def begin_process(self) -> None:
        self.clear()
        self.is_watching = True
        self.tell_if_watching()


held = HeldSpans()


def may_send(processor: object) -> bool:
    """A test's in-memory exporter sends nothing. The program's own classes may wrap one that does."""
    exporter = getattr(processor, "span_exporter", None)
    is_local = type(exporter).__name__ in ("InMemorySpanExporter", "ConsoleSpanExporter")
    return not is_local and EXPORTERS in sys.modules


def is_sampled(span: Any) -> bool:
    return bool(span.context and span.context.trace_flags.sampled)


def count_exports(exporter: Any) -> None:
    def export(spans: Sequence[object], *args: object, **keywords: object) -> object:
        count = len(spans)
        result = type(exporter).export(exporter, spans, *args, **keywords)
        if getattr(result, "name", None) != "FAILURE":
            held.add_queued(-count)
        return result

    exporter.export = export


def watch_processor(kind: Any) -> None:
    from functools import wraps

    own_on_end = kind.on_end

    @wraps(own_on_end)
    def on_end(self: Any, span: object) -> None:
        exporter: Any = getattr(self, "span_exporter", None)
        if may_send(self) and is_sampled(span) and hasattr(exporter, "__dict__"):
            if hasattr(type(exporter), "export") and "export" not in vars(exporter):
                count_exports(exporter)
            if getattr(exporter.export, "__module__", None) == __name__:
                held.add_queued(1)
        own_on_end(self, span)

    kind.on_end = on_end


class TrueClock:
    """A test that freezes the date would put its spans years away from the recording."""

    def __init__(self) -> None:
        self.boot_ns = time.time_ns() - self.since_boot_ns()

    if sys.platform == "win32":

        def since_boot_ns(self) -> int:
            return Real.now_ns()

    else:
        read = staticmethod(time.clock_gettime_ns)

        def since_boot_ns(self) -> int:
            """It counts the time that the machine sleeps, as the monotonic clock of macOS does."""
            return self.read(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))

    def corrected(self, ns: int | None) -> int | None:
        """As in the SDK, None means now."""
        now_ns = self.boot_ns + self.since_boot_ns()
        error_ns = time.time_ns() - now_ns
        if abs(error_ns) < MIN_CLOCK_ERROR_NS:
            return ns
        return now_ns if ns is None else ns - error_ns


true_clock = TrueClock()


def watch_spans(kind: Any) -> None:
    """The span itself is asked, since a program's own processor may keep it from the SDK's."""
    from functools import wraps

    own_start, own_end = kind.start, kind.end

    @wraps(own_start)
    def start(self: Any, start_time: int | None = None, *args: object, **keywords: object) -> None:
        processors = getattr(getattr(self, "_span_processor", None), "_span_processors", ())
        if is_sampled(self) and any(map(may_send, processors)):
            held.begin(self)
            start_time = true_clock.corrected(start_time)
        own_start(self, start_time, *args, **keywords)

    @wraps(own_end)
    def end(self: object, end_time: int | None = None, *args: object, **keywords: object) -> None:
        if id(self) in held.open_ids:
            end_time = true_clock.corrected(end_time)
        try:
            own_end(self, end_time, *args, **keywords)
        finally:
            held.end(self)

    kind.start, kind.end = start, end


def watch_sdk(module: Any) -> None:
    watch_processor(module.BatchSpanProcessor)
    watch_processor(module.SimpleSpanProcessor)
    watch_spans(sys.modules["opentelemetry.sdk.trace"].Span)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=held.begin_process)
    held.begin_process()
