"""A pytest suite whose spans are its own, or those of a server that a fixture kills."""

import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk import trace
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = trace.TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))


def query():
    provider.get_tracer("orders").start_span("db_query").end()


@pytest.fixture(scope="module")
def port():
    query()
    backend = Path(__file__).parent.parent / "storefront/backend.py"
    with subprocess.Popen([sys.executable, backend], stdout=subprocess.PIPE) as server:
        yield int(server.stdout.readline().split()[-1])
        server.terminate()


@pytest.fixture
def customer():
    query()


@pytest.mark.parametrize("year", [2001, 2040])
def test_frozen(monkeypatch, customer, year):
    for module in (time, trace):
        monkeypatch.setattr(module, "time_ns", lambda: (year - 1970) * 31_557_600 * 10**9)
    query()
    provider.force_flush()


def test_checkout(port):
    with urlopen(f"http://127.0.0.1:{port}/checkout", b"") as response:
        assert b"Thank you" in response.read()
