"""fixtures/storefront/backend.rs again, with the OpenTelemetry SDK and its gRPC exporter."""

import itertools
import os
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

PAGE = (Path(__file__).parents[3] / "fixtures/storefront/index.html").read_bytes()
# Later ones have no spans, as if the process were killed before it sent them.
EXPORTED_CHECKOUTS = float(os.environ.get("EXPORTED_CHECKOUTS", "inf"))
checkout_numbers = itertools.count()

provider = TracerProvider(resource=Resource.create({"service.name": "storefront"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("storefront")


class Handler(BaseHTTPRequestHandler):
    def request_span(self):
        caller = propagate.extract({name.lower(): text for name, text in self.headers.items()})
        # A request that has a traceparent must be found by that alone.
        attributes = {} if caller else {"http.request.method": self.command, "url.path": self.path}
        return tracer.start_as_current_span("request", caller, trace.SpanKind.SERVER, attributes)

    def reply(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        with self.request_span():
            self.reply(PAGE)

    def do_POST(self):
        if next(checkout_numbers) >= EXPORTED_CHECKOUTS:
            self.reply(b"Thank you for your order")
            return
        with self.request_span():
            with tracer.start_as_current_span("checkout"), tracer.start_as_current_span("db_query"):
                time.sleep((20 + int(os.environ.get("EXTRA_MS", "0"))) / 1000)
            self.reply(b"Thank you for your order")

    def log_message(self, *_):
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"Listening on port {server.server_port}", flush=True)
server.serve_forever()
