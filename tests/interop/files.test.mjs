// Files that real Chromium, Node and OpenTelemetry SDK write.
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {cli, cliJson, listen, temporary} from './harness.mjs';
import {PYTHON} from './machine.mjs';
import {launchForTest} from './panel.mjs';
import {encode, query} from './perfetto.mjs';

const BUSY_SCRIPT = `function hotFunction() {
  let sum = 0;
  for (let i = 0; i < 2e8; i++) sum += Math.sqrt(i);
  return sum;
}
function caller() { return hotFunction(); }
caller();`;

const summary = (t, file) => cliJson(t, 'summary', file);

const runBusyScript = page =>
  page.goto(`data:text/html,<h1>Hello</h1><script>performance.mark('a'); ${encodeURIComponent(BUSY_SCRIPT)}; performance.measure('work', 'a')</script>`);

async function traceChromium(t, categories, visit = runBusyScript, streamFormat = 'proto') {
  const browser = await launchForTest(t);
  const page = await browser.newPage(), cdp = await page.createCDPSession();
  await cdp.send('Tracing.start', {transferMode: 'ReturnAsStream', streamFormat, traceConfig: {includedCategories: categories}});
  await visit(page, cdp);
  const completed = new Promise(resolve => cdp.once('Tracing.tracingComplete', resolve));
  await cdp.send('Tracing.end');
  const {stream} = await completed, file = temporary(t, 'chromium.trace');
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
    if ((ph === 'I' || ph === 'n') && cat !== '__metadata' && cat !== 'page' && !isArrow) counts.set(name, (counts.get(name) ?? 0) + 1);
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

/** Serves a page that may profile itself, with one script. Resolves to its URL. */
async function servePage(t, script) {
  const server = http.createServer((request, response) => {
    const isScript = request.url === '/app.js';
    response.writeHead(200, {'content-type': isScript ? 'text/javascript' : 'text/html', 'document-policy': 'js-profiling'});
    response.end(isScript ? script : '<script defer src=/app.js></script><h1>Shop</h1>');
  });
  return `http://127.0.0.1:${await listen(t, server)}/`;
}

test("Chromium's protobuf is complete, though it has ends without begins", async t => {
  // A large script is parsed while it streams in, and that is where such ends come from.
  const url = await servePage(t, Array.from({length: 4000}, (_, i) => `function f${i}() { return ${i} }`).join('\n'));
  const file = await traceChromium(t, ['devtools.timeline', 'blink.user_timing', 'loading'], page => page.goto(url));
  const {complete, spans} = await summary(t, file);
  assert.equal(complete, true);
  assert.ok(spans.some(row => row.name === 'EvaluateScript'));
});

for (const format of ['json', 'proto']) {
  test(`a thread that three profilers sample counts once, in Chromium's ${format}`, async t => {
    const url = await servePage(t, 'function spin() { for (const end = Date.now() + 500; Date.now() < end;); }');
    let elapsedMs;
    const file = await traceChromium(t, ['devtools.timeline', 'disabled-by-default-v8.cpu_profiler'], async (page, cdp) => {
      await page.goto(url);
      await cdp.send('Profiler.enable');
      await cdp.send('Profiler.start');
      elapsedMs = await page.evaluate(`(async () => {
        const profiler = new Profiler({sampleInterval: 10, maxBufferSize: 10000}), start = performance.now();
        spin();
        await profiler.stop();
        return performance.now() - start;
      })()`);
      await cdp.send('Profiler.stop');
    }, format);
    assert.ok(fs.readFileSync(file).includes('Inspector'));
    const spinMs = (await summary(t, file)).functions.find(row => row.name === 'spin').totalNs / 1e6;
    assert.ok(spinMs > 250, `${spinMs} ms`);
    assert.ok(spinMs < 1.4 * elapsedMs, `${spinMs} ms in ${elapsedMs} ms`);
  });
}

const slice = (type, name, timestamp, track_uuid, more = {}) =>
  ({trusted_packet_sequence_id: 1, timestamp, track_event: {type: `TYPE_SLICE_${type}`, name, track_uuid}, ...more});
const threadTrack = (uuid, pid, tid) => ({track_descriptor: {uuid, thread: {pid, tid}}});
const snapshot = (...clocks) => ({trusted_packet_sequence_id: 1, clock_snapshot: {clocks}});

function writePackets(t, packet) {
  const file = temporary(t, 'a.pftrace');
  fs.writeFileSync(file, Buffer.from(encode('Trace', {packet}), 'base64'));
  return file;
}

test('late descriptors, clocks that jump and counters beside events are read as Perfetto reads them', async t => {
  const [BOOTTIME, MONOTONIC, OWN_CLOCK] = [6, 3, 64], onOwnClock = {timestamp_clock_id: OWN_CLOCK};
  const withCounters = (packet, whole, float) => ({...packet, track_event: {
    ...packet.track_event, extra_counter_values: [whole], extra_double_counter_values: [float],
  }});
  const file = writePackets(t, [
    {trusted_packet_sequence_id: 1, sequence_flags: 1, trace_packet_defaults: {
      track_event_defaults: {track_uuid: 1, extra_counter_track_uuids: [5], extra_double_counter_track_uuids: [6]},
    }},
    snapshot({clock_id: BOOTTIME, timestamp: 1e6}, {clock_id: MONOTONIC, timestamp: 0}),
    snapshot({clock_id: MONOTONIC, timestamp: 0}, {clock_id: OWN_CLOCK, timestamp: 0, unit_multiplier_ns: 1000}),
    {track_descriptor: {uuid: 5, parent_uuid: 4, name: 'bytes', counter: {is_incremental: true, unit_multiplier: 2}}},
    {track_descriptor: {uuid: 6, parent_uuid: 4, name: 'load', counter: {}}},
    withCounters(slice('BEGIN', 'sleep', 100, undefined, onOwnClock), 3, 0.5),
    snapshot({clock_id: BOOTTIME, timestamp: 9e6}, {clock_id: MONOTONIC, timestamp: 1e6}),
    withCounters(slice('END', undefined, 1100, undefined, onOwnClock), 4, 0.25),
    slice('BEGIN', 'fetch', 2e6, 2),
    {track_descriptor: {uuid: 2, parent_uuid: 3}},
    slice('END', undefined, 3e6, 2),
    {track_descriptor: {uuid: 3, parent_uuid: 4}},
    threadTrack(1, 10, 11),
    {track_descriptor: {uuid: 4, process: {pid: 10}}},
  ]);
  const queries = {
    spans: `select s.name, ts, dur, p.pid from slice s left join thread_track tt on s.track_id = tt.id left join thread using (utid)
      left join process_track pt on s.track_id = pt.id join process p on p.upid = coalesce(pt.upid, thread.upid) order by ts`,
    counters: 'select name, ts, value from counter c join counter_track t on c.track_id = t.id order by name, ts',
  };
  const converted = temporary(t, 'converted.pftrace');
  await cli(t, 'convert', file, '-o', converted);
  const expected = await query(t, fs.readFileSync(file), queries);
  assert.deepEqual(expected.spans, ['sleep\t1100000\t8000000\t10', 'fetch\t2000000\t1000000\t10']);
  assert.equal(expected.counters.length, 4);
  assert.deepEqual(await query(t, fs.readFileSync(converted), queries), expected);
});

test('an end without a begin is a loss unless the tracer says that it lost nothing', async t => {
  const packets = [threadTrack(1, 10, 11), slice('END', undefined, 1, 1), slice('BEGIN', 'work', 2, 1), slice('END', undefined, 3, 1)];
  const stats = chunks_overwritten => ({trace_stats: {buffer_stats: [{chunks_overwritten}]}});
  for (const [more, isComplete] of [[[], false], [[stats(0)], true], [[stats(1)], false]]) {
    assert.equal((await summary(t, writePackets(t, [...packets, ...more]))).complete, isComplete, JSON.stringify(more));
  }
});

test('two machines may use the same ids for their tracks, sequences and threads', async t => {
  const onOther = packet => ({...packet, machine_id: 7});
  const {spans} = await summary(t, writePackets(t, [
    threadTrack(1, 10, 10), onOther(threadTrack(1, 10, 10)),
    slice('BEGIN', 'send', 10, 1), onOther(slice('BEGIN', 'store', 20, 1)),
    slice('END', undefined, 30, 1), onOther(slice('END', undefined, 90, 1)),
  ]));
  assert.deepEqual(Object.fromEntries(spans.map(row => [row.name, row.selfNs])), {send: 20, store: 70});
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
    PYTHON, path.join(import.meta.dirname, 'otel_shop.py'), requests);
  const live = JSON.parse(stdout), bytes = fs.readFileSync(requests), length = Buffer.alloc(4);
  assert.equal(live.spans.length, 4);
  // The recorder measured these, and the SDK did not send them.
  assert.deepEqual(live.measures.splice(0).map(measure => measure.name), ['memory.growth', 'memory.peak']);
  length.writeUInt32BE(bytes.length);
  fs.writeFileSync(withLengths, Buffer.concat([length, bytes]));
  for (const file of [requests, withLengths]) assert.deepEqual(await summary(t, file), live);
  fs.truncateSync(requests, bytes.length - 1);
  assert.equal((await summary(t, requests)).complete, false);
});
