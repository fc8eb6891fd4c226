// Programs that tell of a span only after its end, and that are killed or cut off.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {test} from 'node:test';
import {cliJson, recordCommand, temporary} from './harness.mjs';
import {IS_PORTABLE, NEEDS_LINUX, PYTHON, pythonTool} from './machine.mjs';

const BACKENDS = {
  "Python's SDK": [PYTHON, 'backend.py'],
  "Node's SDK": [process.execPath, 'backend.mjs', 'otel'],
  "Node's measures": [process.execPath, 'backend.mjs', 'measure'],
};
const AT_WORK = /was killed. It (was serving a request|had a span open)/;
const runner = (when, signal, backend) => [process.execPath, 'kill-backend.mjs', when, signal, ...backend];
const causes = ({report}) => report.losses.map(loss => loss.cause);

function assertSpanOrLoss(recorded) {
  const hasSpan = recorded.rows.work?.maxNs >= 490e6;
  assert.ok(hasSpan || causes(recorded).includes('unsent'), JSON.stringify(recorded.report));
}

for (const [name, backend] of Object.entries(BACKENDS)) {
  test(`${name}: an idle backend that is killed is no loss`, async t => {
    const {code, rows, report} = await recordCommand(t, ['--budget', 'work:count<3'], runner('idle', 'SIGKILL', backend));
    assert.deepEqual(report.notices, []);
    assert.equal(rows.work.count, 2);
    assert.equal(code, 0);
  });

  test(`${name}: a backend that is killed while it serves passes no budget`, async t => {
    const recorded = await recordCommand(t, ['--budget', 'work:max<10s'], runner('serving', 'SIGKILL', backend));
    assert.deepEqual(causes(recorded), ['unsent']);
    // Only Linux shows a server's connections, and so tells a request from other work.
    assert.match(recorded.report.notices.join(), IS_PORTABLE ? AT_WORK : /was killed. It was serving a request/);
    assert.equal(recorded.code, 3);
  });

  test(`${name}: a span just before a kill is there, or is a loss`, async t => {
    assertSpanOrLoss(await recordCommand(t, [], runner('answered', 'SIGTERM', backend)));
    assertSpanOrLoss(await recordCommand(t, [], runner('first', 'SIGKILL', backend)));
    assertSpanOrLoss(await recordCommand(t, [], [...backend, '9']));
  });
}

test('Node that dies as it begins a request on an open connection is a loss', async t => {
  for (const name of ["Node's SDK", "Node's measures"]) {
    assert.deepEqual(causes(await recordCommand(t, [], runner('begun', 'SIGKILL', BACKENDS[name]))), ['unsent'], name);
  }
});

test('Node that is killed while a handler hangs is a loss, though the client has given up', async t => {
  for (const name of ["Node's SDK", "Node's measures"]) {
    const {report} = await recordCommand(t, [], runner('abandoned', 'SIGKILL', BACKENDS[name]));
    assert.match(report.notices.join(), IS_PORTABLE ? AT_WORK : /was killed. It had a span open, or a request/, name);
  }
});

test('Node that ends with a span open, for which no request waits, is a loss', async t => {
  for (const ending of ["process.kill(process.pid, 'SIGKILL')", 'process.exit()']) {
    const program = `const provider = new (require('@opentelemetry/sdk-trace-node').NodeTracerProvider)({spanProcessors: [{onStart() {}, onEnd() {}}]});
      provider.register();
      require('net').createServer().listen(0, '127.0.0.1');
      provider.getTracer('job').startSpan('work');
      setTimeout(() => ${ending}, 300);`;
    const {report} = await recordCommand(t, [], [process.execPath, '-e', program]);
    assert.match(report.notices.join(), /It had a span open/, ending);
  }
});

const PYTHON_SDK = `import multiprocessing, os, socket, time
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
class Wrapper:
    def export(self, spans): return OTLPSpanExporter().export(spans)
    def shutdown(self): pass
def tracer_with(processor):
    global provider
    provider = TracerProvider()
    provider.add_span_processor(processor)
    return provider.get_tracer("job")
tracer = tracer_with(BatchSpanProcessor(OTLPSpanExporter(), max_queue_size=8, max_export_batch_size=8))
tracer.start_span("work").end()
provider.force_flush()
`;
/** The shell hides how Python ended. */
const python = program => ['sh', '-c', '"$@"; true', 'sh', PYTHON, '-c', PYTHON_SDK + program];

test('Python that ends with a span that it has not exported passes no budget', async t => {
  for (const program of [
    'tracer.start_span("work")',
    'tracer.start_span("work"); os._exit(0)',
    'tracer_with(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=60000)).start_span("work").end(); os._exit(0)',
    'for _ in range(5000): tracer.start_span("work").end()',
    'tracer_with(BatchSpanProcessor(Wrapper())).start_span("work")',
    'tracer_with(BatchSpanProcessor(Wrapper(), schedule_delay_millis=60000)).start_span("work").end(); os._exit(0)',
    'tracer_with(SpanProcessor()).start_span("work")',
    'server = socket.create_server(("127.0.0.1", 0)); tracer.start_span("work"); time.sleep(0.5); os.kill(os.getpid(), 9)',
  ]) {
    const {code, report} = await recordCommand(t, ['--budget', 'work:count<4000'], python(program));
    assert.match(report.notices.join(), /It had a span open, or its OpenTelemetry SDK had not exported one/, program);
    assert.equal(code, 3, program);
  }
});

test("Python's forked workers do not share their parent's connection to us", async t => {
  const {rows, report} = await recordCommand(t, [], python(`
def task(_): tracer.start_span("work").end(); provider.force_flush()
with multiprocessing.Pool(4) as pool: pool.map(task, range(200))`));
  assert.deepEqual([report.notices, rows.work.count], [[], 201]);
});

test('Python that has exported all its spans is no loss', async t => {
  for (const program of [
    'tracer.start_span("work").end()',
    'os._exit(0)',
    'child = multiprocessing.Process(target=time.sleep, args=(0.3,)); child.start(); child.join()',
    'def task(_): tracer.start_span("work").end(); provider.force_flush()\nwith multiprocessing.Pool(2) as pool: pool.map(task, range(4))',
    'tracer_with(SimpleSpanProcessor(OTLPSpanExporter())).start_span("work").end(); os._exit(0)',
    'tracer_with(SimpleSpanProcessor(InMemorySpanExporter())).start_span("in a unit test")',
  ]) {
    const {code, report} = await recordCommand(t, ['--budget', 'work:count<4000'], python(program));
    assert.deepEqual(report.notices, [], program);
    assert.equal(code, 0, program);
  }
});

test('an open span is noticed under opentelemetry-instrument', async t => {
  const instrumenter = pythonTool('opentelemetry-instrument');
  const program = 'from opentelemetry import trace; tracer = trace.get_tracer("job"); tracer.start_span("work").end(); tracer.start_span("work")';
  const recorded = await recordCommand(t, [], [instrumenter, PYTHON, '-c', program]);
  assert.equal(recorded.rows.work.count, 1);
  assert.deepEqual(causes(recorded), ['unsent']);
});

test('every Python has its own sitecustomize and sys.path', async t => {
  const own = temporary(t, 'sitecustomize.py');
  fs.writeFileSync(own, 'VALUE = 7');
  const env = {PYTHONPATH: own.replace(/.sitecustomize.py$/, '')};
  const program = 'import sitecustomize, sys; sys.exit(sitecustomize.VALUE + sum("cdp-trace-scripts" in it for it in sys.path))';
  for (const path of process.env.TEST_PYTHONS.split(':')) {
    assert.equal((await recordCommand(t, [], [path, '-c', program], {env})).code, 7, path);
  }
});

test('a provider that Node has not registered is watched as well', async t => {
  const sdk = `const {NodeTracerProvider, BatchSpanProcessor, SimpleSpanProcessor} = require('@opentelemetry/sdk-trace-node');
    const {OTLPTraceExporter} = require('@opentelemetry/exporter-trace-otlp-http');
    const processor = new BatchSpanProcessor(new OTLPTraceExporter(), {maxQueueSize: 8, maxExportBatchSize: 8});
    const provider = new NodeTracerProvider({spanProcessors: [processor]});
    const tracer = provider.getTracer('job');
    tracer.startSpan('work').end();`;
  for (const [program, notice] of [
    ['provider.shutdown()', /^$/],
    ["new NodeTracerProvider().getTracer('test').startSpan('in a unit test'); provider.shutdown()", /^$/],
    ["tracer.startSpan('work'); provider.shutdown()", /It had a span open/],
    ["const late = tracer.startSpan('work'); provider.shutdown().then(() => late.end())", /without shutting/],
    [`const simple = new NodeTracerProvider({spanProcessors: [new SimpleSpanProcessor(new OTLPTraceExporter())]});
      for (let i = 0; i < 100; i++) simple.getTracer('job').startSpan('work').end();
      provider.shutdown()`, /an export failed/],
    [`const wrapper = {onStart() {}, onEnd: span => processor.onEnd(span)};
      provider.forceFlush().then(() => new NodeTracerProvider({spanProcessors: [wrapper]}).getTracer('job').startSpan('work').end())`, /without shutting/],
    ['process.exit()', /without shutting its OpenTelemetry SDK down/],
    ["for (let i = 0; i < 5000; i++) tracer.startSpan('work').end(); provider.shutdown()", /its queue was full/],
  ]) {
    for (const node of process.env.TEST_NODES.split(':')) {
      const {report} = await recordCommand(t, [], [node, '-e', sdk + program]);
      assert.match(report.notices.join(), notice, program);
    }
  }
});

test("a forked child of Python's has its span in the trace, or is a loss", async t => {
  assertSpanOrLoss(await recordCommand(t, [], [...BACKENDS["Python's SDK"], 'fork']));
  const flushed = await recordCommand(t, [], [...BACKENDS["Python's SDK"], 'fork-and-flush']);
  assert.equal(flushed.rows.work.count, 1);
  assert.deepEqual(causes(flushed), []);
});

test('a program that posts JSON is a loss if it is killed, and not if it exits', async t => {
  const program = ending => `const body = JSON.stringify({ph: 'X', name: 'work', ts: Date.now() * 1000, dur: 1});
    fetch(process.env.CDP_TRACE_URL + '/events?target=app', {method: 'POST', body}).then(() => ${ending});`;
  const run = ending => recordCommand(t, [], [process.execPath, '-e', program(ending)]);
  assert.deepEqual(causes(await run("process.kill(process.pid, 'SIGKILL')")), ['unsent']);
  assert.deepEqual(causes(await run('process.exit()')), []);
});

test('a server that is killed while it computes is a loss', async t => {
  const program = `require('net').createServer().listen(0, '127.0.0.1', () => {
    performance.measure('work');
    for (const before = process.cpuUsage(); process.cpuUsage(before).user < 500_000;);
    process.kill(process.pid, 'SIGKILL');
  });`;
  const {report} = await recordCommand(t, [], [process.execPath, '-e', program]);
  assert.match(report.notices.join(), /was killed. It had been computing/);
});

test('a measure is in the trace though the event loop never turns again', async t => {
  const {rows} = await recordCommand(t, [], [...BACKENDS["Node's measures"], '9']);
  assert.equal(rows.work.count, 1);
});

test('Node that exits with spans in its SDK is a loss, which every format keeps', async t => {
  for (const name of ['trace.json', 'trace.pftrace', 'trace.fxt']) {
    const {file} = await recordCommand(t, [], [...BACKENDS["Node's SDK"], '0'], {name});
    const {losses} = await cliJson(t, 'explain', file);
    assert.deepEqual(losses.map(loss => loss.cause), ['unsent'], name);
  }
});

test('an SDK that was started without its variables is a loss', NEEDS_LINUX, async t => {
  assert.deepEqual(causes(await recordCommand(t, [], ['env', '-i', ...BACKENDS["Python's SDK"], '9'])), ['not_joined']);
});

test('a recording that ends in the middle of a measure is a loss', async t => {
  const program = `performance.measure('work');
    const start = performance.now();
    setTimeout(() => performance.measure('work', {start}), 5000);`;
  const recorded = await recordCommand(t, ['--duration', '3', '--budget', 'work:max<4s'], [process.execPath, '-e', program]);
  assert.deepEqual(causes(recorded), ['cut_off']);
  assert.equal(recorded.code, 3);
});

test('measures come from a child that is another user', {skip: process.getuid() !== 0 && 'it needs root'}, async t => {
  const node = temporary(t, 'node');
  fs.copyFileSync(process.execPath, node);
  fs.chmodSync(node.replace(/node$/, ''), 0o755);
  const {rows} = await recordCommand(t, [], ['setpriv', '--reuid', '65534', node, '-e', 'performance.measure("work")'], {cwd: '/'});
  assert.equal(rows.work.count, 1);
});
