// Real OpenTelemetry SDKs, set up by `record` alone, and gRPC's guards and limits.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import readline from 'node:readline';
import {test} from 'node:test';
import {CLI, cli, cliJson, launchProcess, listen, recordCommand, startDaemon, temporary, until} from './harness.mjs';
import {PYTHON, pythonTool} from './machine.mjs';

const INSTRUMENT = pythonTool('opentelemetry-instrument');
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
  });
  return {url: `http://127.0.0.1:${await listen(t, server)}`, paths};
}

test("a burst from JavaScript's SDK arrives whole, and each child keeps its parent", async t => {
  const {code, rows, file} = await recordCommand(t, ['--budget', 'checkout:count<5000'], ['node', 'otel_burst.mjs', '10000']);
  assert.deepEqual([code, rows.checkout.count, rows.query.count], [3, 10000, 10000]);
  assert.equal((await cliJson(t, 'explain', file)).instanceCount, 10000);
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
  for (const [env, expected] of [
    [{OTEL_EXPORTER_OTLP_ENDPOINT: own.url}, ['/v1/metrics', '/v1/traces']],
    [{OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: `${own.url}/v1/metrics`}, ['/v1/metrics']],
  ]) {
    const {rows, report} = await recordCommand(t, [], APP_WITH_METRIC, {env: {...env, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf'}});
    assert.deepEqual([rows.checkout.count, report.notices, own.paths.splice(0).sort()], [1, [], expected]);
  }
});

test('a gRPC exporter gets in though the server has a token', async t => {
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

test('a program with a small queue of its own starts', async t => {
  const program = `from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=600))
provider.get_tracer("app").start_span("checkout").end()`;
  const {code, rows, output} = await recordCommand(t, [], [PYTHON, '-c', program]);
  assert.equal(code, 0, output);
  assert.equal(rows.checkout.count, 1);
});

test("the program's own collector gets every span, over HTTP and gRPC, under record and serve", async t => {
  const collector = await startDaemon(t, '--token', 'own', '--flush-timeout', '0');
  const env = {OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: collector.url, OTEL_EXPORTER_OTLP_HEADERS: 'authorization=Bearer%20own'};
  const file = temporary(t, 'trace.fxt');
  await collector.cli('start', '-o', file);
  for (const [command, count] of [[['node', 'otel_burst.mjs', '3000'], 3000], [[PYTHON, 'otel_grpc.py', 'Gzip'], 1]]) {
    const {rows, output} = await recordCommand(t, [], command, {env});
    assert.equal(rows.checkout.count, count, output);
  }
  const burst = path.join(import.meta.dirname, 'otel_burst.mjs');
  const daemon = launchProcess(t, CLI, ['serve', '--port', '0', '--', 'node', burst, '10'], {...env, CDP_TRACE_SOCKET: temporary(t, 'socket')});
  for await (const line of readline.createInterface({input: daemon.stderr})) {
    if (line.includes('The command has ended')) daemon.kill();
  }
  await collector.cli('stop');
  assert.match((await cli(t, 'summary', file)).stdout, /checkout +3011 /);
});

test("an export is passed on over TLS with its endpoint's password, and again if the collector was busy", async t => {
  const [key, cert] = ['key.pem', 'cert.pem'].map(name => temporary(t, name));
  execFileSync('openssl', ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-keyout', key, '-out', cert, '-subj', '/CN=localhost',
    '-addext', 'subjectAltName=IP:127.0.0.1', '-addext', 'basicConstraints=critical,CA:FALSE'], {stdio: 'ignore'});
  const statuses = [];
  const accepted = temporary(t, 'accepted');
  const server = https.createServer({key: fs.readFileSync(key), cert: fs.readFileSync(cert)}, (request, response) => {
    const isKnown = request.headers.authorization === `Basic ${btoa('ann:p@ss')}`;
    statuses.push(!isKnown ? 401 : statuses.length === 0 ? 503 : 200);
    if (statuses.at(-1) === 200) fs.writeFileSync(accepted, '');
    request.resume().on('end', () => response.writeHead(statuses.at(-1)).end());
  });
  const env = {OTEL_EXPORTER_OTLP_ENDPOINT: `https://ann:p%40ss@127.0.0.1:${await listen(t, server)}`, OTEL_EXPORTER_OTLP_CERTIFICATE: cert};
  // The recording lasts until the second attempt has come.
  const command = ['timeout', '60', 'sh', '-c', 'node otel_burst.mjs 1 && until [ -e "$0" ]; do sleep 0.01; done', accepted];
  const {rows, output} = await recordCommand(t, [], command, {env});
  assert.equal(rows.checkout.count, 1, output);
  assert.deepEqual(statuses, [503, 200]);

  const untrusted = await recordCommand(t, [], ['node', 'otel_burst.mjs', '1'], {env: {...env, OTEL_EXPORTER_OTLP_CERTIFICATE: ''}});
  assert.equal(untrusted.rows.checkout.count, 1);
  assert.match(untrusted.output, /own collector at 127.0.0.1 did not get: 1.*certificate/);
});

test('what the command exports as serve stops it is in the trace', async t => {
  const ready = temporary(t, 'ready');
  const program = `import pathlib, signal, sys, time
from opentelemetry import trace
signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with trace.get_tracer("app").start_as_current_span("checkout"):
    pathlib.Path(sys.argv[1]).touch()
    time.sleep(600)`;
  const file = temporary(t, 'trace.fxt');
  const daemon = await startDaemon(t, '--flush-timeout', '0', '--', INSTRUMENT, PYTHON, '-c', program, ready);
  await until(() => fs.existsSync(ready));
  await daemon.cli('start', '-o', file);
  await daemon.stop();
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
