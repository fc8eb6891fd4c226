// Files that real Chromium, Node and OpenTelemetry SDK write.
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {cli, temporary} from './harness.mjs';
import {launch} from './panel.mjs';
import {query} from './perfetto.mjs';

const BUSY_SCRIPT = `function hotFunction() {
  let sum = 0;
  for (let i = 0; i < 2e8; i++) sum += Math.sqrt(i);
  return sum;
}
function caller() { return hotFunction(); }
caller();`;

const summary = async (t, file) => JSON.parse((await cli(t, 'summary', file, '--json')).stdout);

async function traceChromium(t, categories) {
  const browser = await launch();
  t.after(() => browser.close());
  const page = await browser.newPage(), cdp = await page.createCDPSession();
  await cdp.send('Tracing.start', {transferMode: 'ReturnAsStream', streamFormat: 'proto', traceConfig: {includedCategories: categories}});
  await page.goto(`data:text/html,<h1>Hello</h1><script>performance.mark('a'); ${encodeURIComponent(BUSY_SCRIPT)}; performance.measure('work', 'a')</script>`);
  const completed = new Promise(resolve => cdp.once('Tracing.tracingComplete', resolve));
  await cdp.send('Tracing.end');
  const {stream} = await completed, file = temporary(t, 'chromium.pftrace');
  for (let eof = false; !eof;) {
    const piece = await cdp.send('IO.read', {handle: stream});
    fs.appendFileSync(file, Buffer.from(piece.data, piece.base64Encoded ? 'base64' : 'utf8'));
    eof = piece.eof;
  }
  return file;
}

test("Chromium's protobuf has the spans that Perfetto finds in it", async t => {
  const file = await traceChromium(t, ['toplevel', 'devtools.timeline', 'blink.user_timing', 'loading', 'cc', 'v8', 'disabled-by-default-v8.cpu_profiler']);
  const {spans, functions} = await summary(t, file), json = temporary(t, 'a.json');
  await cli(t, 'convert', file, '-o', json);
  // Perfetto does not tell an instant from a span of no length, so both are counted.
  // The rows of a page are made by the importer, so Perfetto has none.
  const counts = new Map(spans.filter(row => !row.name.startsWith('page.')).map(row => [row.name, row.count]));
  for (const {ph, name, cat, 'cdp-trace': marks} of JSON.parse(fs.readFileSync(json)).traceEvents) {
    const isArrow = ph === 'n' && marks?.track === undefined;
    if ((ph === 'I' || ph === 'n') && cat !== '__metadata' && !isArrow) counts.set(name, (counts.get(name) ?? 0) + 1);
  }
  const {rows, longest} = await query(t, fs.readFileSync(file), {
    rows: "select name, count(*) from slice where name not in ('Profile', 'ProfileChunk') group by 1",
    longest: "select max(dur) from slice where name = 'EvaluateScript'",
  }, {allowsErrors: true});
  assert.ok(spans.reduce((sum, row) => sum + row.count, 0) > 500);
  assert.deepEqual([...counts].map(row => row.join('\t')).sort(), rows.sort());
  assert.deepEqual([String(spans.find(row => row.name === 'EvaluateScript').maxNs)], longest);
  assert.equal(functions[0].name, 'hotFunction');
  await query(t, fs.readFileSync(json), {});

  // Each renderer numbers its profiles alike, so samples must stay in the process that ran them.
  const {traceEvents} = JSON.parse(fs.readFileSync(json));
  const sampled = traceEvents.find(event => event.name === 'ProfileChunk' && JSON.stringify(event).includes('hotFunction'));
  assert.ok(traceEvents.some(event => event.name === 'EvaluateScript' && event.pid === sampled.pid));
});

test('node --cpu-prof names its hot function, in every format', async t => {
  const script = temporary(t, 'busy.js'), profile = temporary(t, 'a.cpuprofile');
  fs.writeFileSync(script, BUSY_SCRIPT);
  await promisify(execFile)(process.execPath, ['--cpu-prof', '--cpu-prof-dir', path.dirname(profile), '--cpu-prof-name', path.basename(profile), script]);
  const {nodes, samples} = JSON.parse(fs.readFileSync(profile));
  const hotIds = nodes.filter(node => node.callFrame.functionName === 'hotFunction').map(node => node.id);
  const {functions} = await summary(t, profile), {name, location, selfSamples} = functions[0];
  assert.deepEqual([name, location, selfSamples], ['hotFunction', `${script}:1:21`, samples.filter(id => hotIds.includes(id)).length]);
  for (const output of ['a.json', 'a.pftrace', 'a.fxt'].map(name => temporary(t, name))) {
    await cli(t, 'convert', profile, '-o', output);
    assert.deepEqual((await summary(t, output)).functions, functions);
    await query(t, fs.readFileSync(output), {});
  }
});

test("the OpenTelemetry SDK's requests give the same summary from a file as they did live", async t => {
  const requests = temporary(t, 'requests'), withLengths = temporary(t, 'with-lengths');
  const {stdout} = await cli(t, 'record', '-o', temporary(t, 'a.fxt'), '--summary', 'json', '--',
    process.env.TEST_PYTHON, path.join(import.meta.dirname, 'otel_shop.py'), requests);
  const live = JSON.parse(stdout), bytes = fs.readFileSync(requests), length = Buffer.alloc(4);
  assert.equal(live.spans.length, 4);
  length.writeUInt32BE(bytes.length);
  fs.writeFileSync(withLengths, Buffer.concat([length, bytes]));
  for (const file of [requests, withLengths]) assert.deepEqual(await summary(t, file), live);
  fs.truncateSync(requests, bytes.length - 1);
  assert.equal((await summary(t, requests)).complete, false);
});
