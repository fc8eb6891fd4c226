// Real OpenTelemetry SDKs, set up by `record` alone, and gRPC's guards and limits.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import net from 'node:net';
import path from 'node:path';
import {test} from 'node:test';
import {cli, recordCommand, startDaemon, temporary, until} from './harness.mjs';

const PYTHON = process.env.TEST_PYTHON;
const INSTRUMENT = path.join(path.dirname(PYTHON), 'opentelemetry-instrument');
const APP_WITH_METRIC = [INSTRUMENT, PYTHON, '-c', `from opentelemetry import metrics, trace
metrics.get_meter("app").create_counter("orders").add(1)
trace.get_tracer("app").start_span("checkout").end()`];
const EXPORT_METHOD = '/opentelemetry.proto.collector.trace.v1.TraceService/Export';

/** Starts a server that accepts everything. Resolves to its URL, and to the paths that it is sent. */
async function startListener(t) {
  const paths = [];
  const server = http.createServer((request, response) => {
    paths.push(request.url);
    request.resume().on('end', () => response.end());
  }).on('connect', (request, socket) => {
    paths.push(request.url);
    socket.destroy();
  }).listen(0, '127.0.0.1');
  t.after(() => server.close());
  await once(server, 'listening');
  return {url: `http://127.0.0.1:${server.address().port}`, paths};
}

test("a burst from JavaScript's SDK arrives whole, and each child keeps its parent", async t => {
  const {code, rows, file} = await recordCommand(t, ['--budget', 'checkout:count<5000'], ['node', 'otel_burst.mjs', '10000']);
  assert.deepEqual([code, rows.checkout.count, rows.query.count], [3, 10000, 10000]);
  assert.equal(JSON.parse((await cli(t, 'explain', file, '--json')).stdout).instanceCount, 10000);
});

test('spans go past a proxy, over HTTP and over gRPC in each compression', async t => {
  const proxy = await startListener(t);
  const env = {http_proxy: proxy.url, https_proxy: proxy.url, no_proxy: 'example.test', NO_PROXY: ''};
  for (const script of [['otel_shop.py'], ...['NoCompression', 'Gzip', 'Deflate'].map(name => ['otel_grpc.py', name])]) {
    const {rows, output, report} = await recordCommand(t, [], [PYTHON, ...script], {env});
    assert.deepEqual([rows.checkout?.count, report.lostEventCount], [1, 0], output);
  }
  assert.deepEqual(proxy.paths, []);
});

test('metrics cause no error, and go to their own endpoint if they have one', async t => {
  for (const env of [{}, {OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc'}]) {
    const {rows, output, report} = await recordCommand(t, [], APP_WITH_METRIC, {env});
    assert.equal(rows.checkout.count, 1);
    assert.doesNotMatch(output, /fail|error/i);
    assert.match(report.notices.join(), /metrics came here.*OTEL_EXPORTER_OTLP_METRICS_ENDPOINT/);
  }
  const own = await startListener(t);
  for (const env of [{OTEL_EXPORTER_OTLP_ENDPOINT: own.url}, {OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `${own.url}/v1/metrics`}]) {
    const {rows, report} = await recordCommand(t, [], APP_WITH_METRIC, {env: {...env, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf'}});
    assert.deepEqual([rows.checkout.count, report.notices, own.paths.splice(0)], [1, [], ['/v1/metrics']]);
  }
});

test('a gRPC exporter is given the token', async t => {
  const go = temporary(t, 'go');
  const file = temporary(t, 'trace.fxt');
  const script = `until [ -e "$0" ]; do sleep 0.01; done; "$1" "$2" Gzip 2>&1; rm "$0"`;
  const daemon = await startDaemon(t, '--token', 's&c=r%t', '--flush-timeout', '0', '--', 'sh', '-c', script, go, PYTHON, path.join(import.meta.dirname, 'otel_grpc.py'));
  await daemon.cli('start', '-o', file);
  fs.writeFileSync(go, '');
  await until(() => !fs.existsSync(go));
  await daemon.cli('stop');
  assert.match((await cli(t, 'summary', file)).stdout, /checkout +1 /);
});

/** Resolves to the HTTP status, or else to gRPC's status and message. */
async function call(session, body, headers = {}) {
  const stream = session.request({':method': 'POST', ':path': EXPORT_METHOD, 'content-type': 'application/grpc', ...headers});
  const trailers = once(stream, 'trailers').catch(() => {});
  stream.end(body).resume();
  const [{':status': status}] = await once(stream, 'response');
  if (status !== 200) return `HTTP ${status}`;
  const [{'grpc-status': code, 'grpc-message': message}] = await trailers;
  return `${code} ${message}`.trim();
}

function framed(message) {
  const prefix = Buffer.alloc(5);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

test('gRPC has the guards and the limits of HTTP', async t => {
  const daemon = await startDaemon(t, '--max-body-mb', '1');
  const guarded = await startDaemon(t, '--token', 'secret');
  const empty = framed(Buffer.alloc(0));
  for (const [{url}, body, headers, expected] of [
    [daemon, empty, {}, /^0$/],
    [daemon, empty, {':authority': 'example.test'}, /^HTTP 403$/],
    [daemon, empty, {origin: 'http://example.test'}, /^HTTP 403$/],
    [daemon, empty, {':path': '/other.Service/Method'}, /^12 /],
    [daemon, empty, {'grpc-encoding': 'snappy'}, /^12 .*gzip/],
    [daemon, framed(Buffer.alloc(2 << 20)), {}, /^8 .*max-body-mb/],
    [daemon, framed(Buffer.from('abc')).subarray(0, 6), {}, /^3 .*promises 3 bytes, and has 1/],
    [daemon, framed(Buffer.from([10, 127])), {}, /^3 .*Protobuf/],
    [guarded, empty, {}, /^HTTP 401$/],
    [guarded, empty, {authorization: 'Bearer secret'}, /^0$/],
  ]) {
    const session = http2.connect(url).on('error', () => {});
    assert.match(await call(session, body, headers), expected);
    session.destroy();
  }
});

test("an exporter's connection outlasts an idle stranger's", async t => {
  const daemon = await startDaemon(t);
  const session = http2.connect(daemon.url);
  t.after(() => session.destroy());
  const agent = new http.Agent({keepAlive: true});
  t.after(() => agent.destroy());
  async function post() {
    const request = http.request(`${daemon.url}/v1/traces`, {agent, method: 'POST', headers: {'content-type': 'application/json'}}).end('{}');
    const [response] = await once(request, 'response');
    await once(response.resume(), 'end');
    return request.reusedSocket;
  }
  await post();
  await call(session, framed(Buffer.alloc(0)));
  await once(net.connect(new URL(daemon.url).port, '127.0.0.1').resume(), 'close');
  assert.deepEqual([await post(), await call(session, framed(Buffer.alloc(0)))], [true, '0']);
});
