// Verdicts on Node's measures and OpenTelemetry's spans, of which less can be seen than of our own.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {budgetFlags, cli, recordCommand} from './harness.mjs';
import {NEEDS_SAMPLING, PYTHON, pythonTool} from './machine.mjs';

/** Each computes for 300 ms and then sleeps for 300 ms, in a span named `work`. */
const PROGRAMS = {
  "Node's measure": [process.execPath, '-e', `
    const start = performance.now(), before = process.cpuUsage();
    while (process.cpuUsage(before).user < 300_000) for (let i = 0; i < 1e6; i++);
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
    performance.measure('work', {start});`],
  "OpenTelemetry's span": [pythonTool('opentelemetry-instrument'), PYTHON, '-c', `import time
from opentelemetry import trace
with trace.get_tracer("app").start_as_current_span("work"):
    end = time.thread_time() + 0.3
    while time.thread_time() < end: sum(range(5000))
    time.sleep(0.3)`],
};

for (const [kind, command] of Object.entries(PROGRAMS)) {
  test(`${kind} passes no budget that its samples break`, NEEDS_SAMPLING, async t => {
    const budgets = budgetFlags(['work:cpu<100ms', 'work:waiting<100ms', 'work:total<10m']);
    const {code, report, output} = await recordCommand(t, ['--sample', ...budgets], command);
    assert.equal(code, 3, output);
    assert.deepEqual(report.budgets.map(verdict => verdict.passed), [false, false, true], output);
    assert.match(report.budgets[0].reason, /breaks the limit/);
  });
}

test('compare cannot decide if head hangs, and a wrapper kills it', async t => {
  const measure = `performance.measure('setup')`;
  const base = `"${process.execPath}" -e "${measure}; performance.measure('work')"`;
  const head = `"${process.execPath}" -e "${measure}; console.log(process.pid); setInterval(() => {}, 1000)" | { read pid; kill $pid; }`;
  const {code, stderr} = await cli(t, 'compare', '--run', base, head).catch(error => error);
  assert.equal(code, 4, stderr);
});
