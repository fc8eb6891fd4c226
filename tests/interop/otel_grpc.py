"""Exports one span with the gRPC exporter, compressed as the first argument says."""

import sys

from grpc import Compression
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(
    BatchSpanProcessor(OTLPSpanExporter(compression=Compression[sys.argv[1]]))
)
provider.get_tracer("grpc").start_span("checkout", attributes={"cart": "hat " * 100_000}).end()
