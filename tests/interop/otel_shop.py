"""Two services in the real OpenTelemetry SDK, configured by the environment alone.

Given a file's name, it also saves there the requests that it exports.
"""

import sys
import time

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor


class Exporter(OTLPSpanExporter):
    def export(self, spans):
        for path in sys.argv[1:]:
            with open(path, "ab") as file:
                file.write(encode_spans(spans).SerializeToString())
        return super().export(spans)


def service(name):
    provider = TracerProvider(resource=Resource.create({"service.name": name}))
    provider.add_span_processor(BatchSpanProcessor(Exporter()))
    return provider, provider.get_tracer("shop")


(front_provider, front), (_, stock) = service("front"), service("stock")
with front.start_as_current_span("checkout", attributes={"items": 3, "tags": ["a", "b"]}) as root:
    with front.start_as_current_span("call stock", kind=trace.SpanKind.CLIENT):
        headers = {}
        propagate.inject(headers)
        caller = propagate.extract(headers)
        with stock.start_as_current_span("reserve", caller, kind=trace.SpanKind.SERVER) as span:
            span.add_event("low stock", {"left": 1})
            time.sleep(0.002)
    # The child is exported before its parent has ended.
    front_provider.force_flush()
with stock.start_as_current_span("restock", links=[trace.Link(root.get_span_context())]):
    time.sleep(0.001)
