// The one backend that all of a suite's tests share. It runs its arguments as a command, and ends when that does.
//
// Every test asks for the same address, and the order N takes 1 + N % 3 queries. That of GREEDY_ORDER takes one more,
// and those of SLOW_ORDER take SLOW_RATIO times as long.
// With NO_PEER_PORT the spans do not say which connection they served.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import http from 'node:http';
import {setTimeout as sleep} from 'node:timers/promises';
import {SpanKind} from '@opentelemetry/api';
import {OTLPTraceExporter} from '@opentelemetry/exporter-trace-otlp-http';
import {BatchSpanProcessor, NodeTracerProvider} from '@opentelemetry/sdk-trace-node';

const {GREEDY_ORDER, SLOW_ORDER, SLOW_RATIO, NO_PEER_PORT, QUERY_MS = '2'} = process.env;
const provider = new NodeTracerProvider({spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())]});
provider.register();
const tracer = provider.getTracer('orders');

const server = http.createServer((request, response) => {
  const attributes = {'http.request.method': request.method, 'url.path': request.url};
  if (!NO_PEER_PORT) attributes['network.peer.port'] = request.socket.remotePort;
  tracer.startActiveSpan(`GET ${request.url}`, {kind: SpanKind.SERVER, attributes}, async span => {
    const order = request.headers['x-order'];
    for (let count = 1 + order % 3 + (order === GREEDY_ORDER); count > 0; count--) {
      const query = tracer.startSpan('db_query', {attributes: {order, 'db.query.text': 'SELECT * FROM orders'}});
      await sleep(QUERY_MS * (order === SLOW_ORDER ? SLOW_RATIO : 1));
      query.end();
    }
    response.setHeader('Content-Type', 'text/html');
    response.end('<link rel="icon" href="data:,"><h1>Your order</h1>');
    span.end();
  });
}).listen(0, '127.0.0.1');
await once(server, 'listening');

const [program, ...args] = process.argv.slice(2);
const [code] = await once(spawn(program, args, {stdio: 'inherit', env: {...process.env, PORT: server.address().port}}), 'exit');
await provider.shutdown();
process.exit(code);
