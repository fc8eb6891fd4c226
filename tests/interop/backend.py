"""A backend with the OpenTelemetry SDK, as backend.mjs is. `/MS` is a span `work` of that long."""

import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
tracer = provider.get_tracer("backend")


def work(ms):
    with tracer.start_as_current_span("work"):
        time.sleep(int(ms) / 1000)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        print("serving", flush=True)
        if self.path == "/flush":
            work(0)
            provider.force_flush()
        else:
            work(self.path[1:])
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


if sys.argv[1] == "serve":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
elif sys.argv[1].startswith("fork"):
    if os.fork() == 0:
        work(500)
        if sys.argv[1] == "fork-and-flush":
            provider.force_flush()
        os._exit(0)
    os.wait()
else:
    work(500)
    os.kill(os.getpid(), int(sys.argv[1]))
