"""Joins in when the program imports OpenTelemetry, its HTTP client or pytest. It imports little
itself, since every Python process of the command loads it.
"""

from __future__ import annotations

import os
import sys

import cdp_trace_held_spans as held_spans

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from importlib.machinery import ModuleSpec
    from typing import Any

PLUGIN = "cdp_trace_pytest"
ENDPOINT = os.environ.get("CDP_TRACE_URL", "")


def stay_first_in_path(instrumenter: Any) -> None:
    """`opentelemetry-instrument` puts a `sitecustomize` of its own before ours, which would hide it."""
    own_execl = instrumenter.execl

    def execl(*args: str) -> None:
        ours = os.path.dirname(__file__)
        others = [it for it in os.environ["PYTHONPATH"].split(os.pathsep) if it != ours]
        os.environ["PYTHONPATH"] = os.pathsep.join([ours, *others])
        own_execl(*args)

    instrumenter.execl = execl


def reconnect_after_fork(module: Any) -> None:
    """Forked workers would share the exporter's open connection, and garble each other's spans."""
    if sys.platform == "win32":
        return
    from functools import wraps
    from weakref import WeakSet

    pools: WeakSet[Any] = WeakSet()
    own_init = module.HTTPConnectionPool.__init__

    @wraps(own_init)
    def init(self: Any, *args: object, **keywords: object) -> None:
        own_init(self, *args, **keywords)
        if ENDPOINT.rstrip("/") == f"http://{self.host}:{self.port}":
            pools.add(self)

    def close_idle_connections() -> None:
        for pool in pools:
            for connection in filter(None, getattr(pool.pool, "queue", ())):
                connection.close()

    module.HTTPConnectionPool.__init__ = init
    os.register_at_fork(after_in_child=close_idle_connections)


def add_plugin(config: Any) -> None:
    """With PYTEST_PLUGINS instead, a pytest that lacks our PYTHONPATH would refuse to start."""
    import importlib.util

    path = os.path.join(os.path.dirname(__file__), f"{PLUGIN}.py")
    spec: Any = importlib.util.spec_from_file_location(PLUGIN, path)
    sys.modules[PLUGIN] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[PLUGIN])
    config.default_plugins = (*config.default_plugins, PLUGIN)


class ImportWatcher:
    """Calls a function with each of some modules, once that has been imported."""

    def __init__(self, actions: dict[str, Callable[[Any], None]]) -> None:
        self.actions = actions

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        action = self.actions.pop(name, None)
        if action is None:
            return None
        import importlib.util

        try:
            spec = importlib.util.find_spec(name)
        finally:
            # A module may be looked for before it is imported, as `python -m` does.
            self.actions[name] = action
        loader: Any = spec and spec.loader
        own_exec_module = getattr(loader, "exec_module", None)
        if own_exec_module is None:
            return spec

        def exec_module(module: Any) -> None:
            loader.exec_module = own_exec_module
            own_exec_module(module)
            if module.__name__ != name or self.actions.pop(name, None) is None:
                return
            try:
                action(module)
            except (AttributeError, KeyError):
                pass  # This version is laid out otherwise, and is watched from outside alone.

        loader.exec_module = exec_module
        return spec


def watch_imports() -> None:
    actions: dict[str, Callable[[Any], None]] = {
        "opentelemetry.sdk.trace.export": held_spans.watch_sdk,
        held_spans.EXPORTERS: lambda _: held_spans.held.tell_if_watching(),
        "opentelemetry.instrumentation.auto_instrumentation": stay_first_in_path,
        "urllib3.connectionpool": reconnect_after_fork,
        "_pytest.config": add_plugin,
    }
    sys.meta_path.insert(0, ImportWatcher(actions))
