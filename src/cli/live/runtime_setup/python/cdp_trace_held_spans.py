"""Tells cdp-trace whether this process holds OpenTelemetry spans that it has not exported.

A span is held from its start until an OTLP exporter has sent it. So one that never ends, that a full
queue drops, or that `os._exit` leaves behind is held for ever, and the recording has a loss.

This must never harm the program. It prints nothing, never waits, and imports little, since every
Python process of the command loads it.
"""

from __future__ import annotations

import os
import sys
from _thread import RLock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any

PIPE = os.environ.get("CDP_TRACE_PIPE", "")


def tell(word: str) -> bool:
    """The pipe is opened each time, since a program may close descriptors that it does not know."""
    try:
        pipe = os.open(PIPE, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(pipe, f"{word} {os.getpid()}\n".encode())
        finally:
            os.close(pipe)
    except OSError:
        return False
    return True


class HeldSpans:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.lock = RLock()
        self.open_ids: set[int] = set()
        self.queued_count = 0
        self.has_told_of_holding = False

    def begin(self, span: object) -> None:
        with self.lock:
            self.open_ids.add(id(span))
            self.tell_of_change()

    def end(self, span: object) -> None:
        with self.lock:
            self.open_ids.discard(id(span))
            self.tell_of_change()

    def add_queued(self, change: int) -> None:
        with self.lock:
            self.queued_count = max(self.queued_count + change, 0)
            self.tell_of_change()

    def tell_of_change(self) -> None:
        is_holding = bool(self.open_ids or self.queued_count)
        if is_holding != self.has_told_of_holding and tell("holding" if is_holding else "sent"):
            self.has_told_of_holding = is_holding


held = HeldSpans()


def is_bound_for_otlp(processor: object, span: Any) -> bool:
    """Also begins to count what the processor's exporter sends. A test's in-memory one is left out."""
    exporter: Any = getattr(processor, "span_exporter", None)
    if not any(".otlp." in kind.__module__ for kind in type(exporter).__mro__):
        return False

    def export(spans: Sequence[object], *args: object, **keywords: object) -> object:
        result = type(exporter).export(exporter, spans, *args, **keywords)
        if getattr(result, "name", None) != "FAILURE":
            held.add_queued(-len(spans))
        return result

    vars(exporter).setdefault("export", export)
    return bool(span.context and span.context.trace_flags.sampled)


def watch_processor(kind: Any) -> None:
    own_on_start, own_on_end = kind.on_start, kind.on_end

    def on_start(self: object, span: object, *args: object, **keywords: object) -> None:
        if is_bound_for_otlp(self, span):
            held.begin(span)
        own_on_start(self, span, *args, **keywords)

    def on_end(self: object, span: object) -> None:
        if is_bound_for_otlp(self, span):
            held.add_queued(1)
        own_on_end(self, span)

    kind.on_start, kind.on_end = on_start, on_end


def watch_sdk(module: Any) -> None:
    watch_processor(module.BatchSpanProcessor)
    watch_processor(module.SimpleSpanProcessor)
    # The end is taken from the span, since a program's own processor may keep it from the SDK's.
    span_kind = sys.modules["opentelemetry.sdk.trace"].Span
    own_end = span_kind.end

    def end(self: object, *args: object, **keywords: object) -> None:
        try:
            own_end(self, *args, **keywords)
        finally:
            held.end(self)

    span_kind.end = end
    os.register_at_fork(after_in_child=held.clear)


def stay_first_in_path(launcher: Any) -> None:
    """`opentelemetry-instrument` puts a `sitecustomize` of its own before ours, which would hide it."""
    own_execl = launcher.execl

    def execl(*args: str) -> None:
        ours = os.path.dirname(__file__)
        others = [it for it in os.environ["PYTHONPATH"].split(os.pathsep) if it != ours]
        os.environ["PYTHONPATH"] = os.pathsep.join([ours, *others])
        own_execl(*args)

    launcher.execl = execl


class ImportWatcher:
    """Calls a function with each of some modules, once that has been imported."""

    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        action = self.actions.pop(name, None)
        if action is None:
            return None
        import importlib.util

        spec = importlib.util.find_spec(name)
        loader: Any = spec and spec.loader
        own_exec_module = getattr(loader, "exec_module", None)
        if own_exec_module is None:
            return spec

        def exec_module(module: Any) -> None:
            loader.exec_module = own_exec_module
            own_exec_module(module)
            try:
                action(module)
            except AttributeError:
                pass  # This version is laid out otherwise, and is watched from outside alone.

        loader.exec_module = exec_module
        return spec


def watch_imports() -> None:
    actions: dict[str, Callable[[Any], None]] = {
        "opentelemetry.sdk.trace.export": watch_sdk,
        "opentelemetry.instrumentation.auto_instrumentation": stay_first_in_path,
    }
    sys.meta_path.insert(0, ImportWatcher(actions))
