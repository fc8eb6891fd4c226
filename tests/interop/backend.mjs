// A backend in which `/MS` is a span `work` of that long, and `/flush` is a short one that is sent
// before the answer. `/die` kills it.
//
// The first argument is `otel` or `measure`. The second is `serve`, or else the
// signal that it sends itself after one span of 500 ms; with 0 it exits.
import http from 'node:http';
import {setTimeout as sleep} from 'node:timers/promises';

const [kind, action] = process.argv.slice(2);
let provider;
if (kind === 'otel') {
  const {OTLPTraceExporter} = await import('@opentelemetry/exporter-trace-otlp-http');
  const {BatchSpanProcessor, NodeTracerProvider} = await import('@opentelemetry/sdk-trace-node');
  provider = new NodeTracerProvider({spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())]});
  provider.register();
}

async function work(ms) {
  const start = performance.now();
  const span = provider?.getTracer('backend').startSpan('work');
  await sleep(ms);
  if (span) span.end();
  else performance.measure('work', {start});
}

if (action === 'serve') {
  const server = http.createServer(async (request, response) => {
    console.log('serving');
    if (request.url === '/die') process.kill(process.pid, 'SIGKILL');
    await work(Number(request.url.slice(1)) || 0);
    if (request.url === '/flush') await provider?.forceFlush();
    response.end();
  }).listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
} else {
  await work(500);
  process.kill(process.pid, Number(action));
  process.exit();
}
