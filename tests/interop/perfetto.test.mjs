// Perfetto's trace processor reads what we write.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {MEMORY_INFRA, STREAM} from './cdp.mjs';
import {startExample} from './harness.mjs';
import {NEEDS_LINUX} from './machine.mjs';
import {CONTENTS, OWN, decode, query} from './perfetto.mjs';

/** The same session as JSON and, through a clone, as proto. */
async function bothForms(t, traceConfig) {
  const program = await startExample(t, 'workload'), cdp = await program.connect();
  await cdp.call('Tracing.start', {...STREAM, streamCompression: 'gzip', traceConfig});
  await program.run('mixed');
  const proto = await cdp.readAll((await cdp.call('Tracing.clone')).stream);
  const {complete} = await cdp.end();
  const forms = await Promise.all([await cdp.readAll(complete.stream), proto].map(bytes => query(t, bytes, CONTENTS)));
  for (const key in CONTENTS) assert.equal(forms[1][key].join('\n'), forms[0][key].join('\n'), `the ${key} differ`);
  return {...forms[0], complete};
}

test('JSON and proto hold the same trace', async t => {
  const {spans, nesting, args, counters, flows, complete} = await bothForms(t, {});
  assert.deepEqual([spans, nesting, args, counters, flows].map(rows => rows.length), [9, 4, 8, 2, 2].map(each => each * 200));
  assert.ok(args.some(row => row.endsWith('text\tnaïve "🦀"')));
  assert.equal(complete.dataLossOccurred, false);
});

test('and the same after the ring has wrapped', async t => {
  const {spans, counters, flows, lost} = await bothForms(t, {recordMode: 'recordContinuously', traceBufferSizeInKb: 48});
  assert.ok(spans.length > 200, `${spans.length} spans`);
  assert.ok(flows.length > 20, `${flows.length} flows`);
  assert.ok(lost > 200, `${lost} lost`);
  assert.equal(spans.length + counters.length + Number(lost), 11 * 200);
});

test('proto has tracks, source locations, clocks, markers and memory', NEEDS_LINUX, async t => {
  const program = await startExample(t, 'workload'), cdp = await program.connect();
  await cdp.call('Tracing.start', {...STREAM, streamFormat: 'proto', streamCompression: 'gzip', categories: MEMORY_INFRA});
  await program.run('mixed');
  await cdp.mark(['sync']);
  const {dumpGuid} = await cdp.call('Tracing.requestMemoryDump');
  const bytes = await cdp.download((await cdp.end()).complete);

  const {packet} = decode('Trace', bytes);
  assert.equal(packet.find(p => p.memory_tracker_snapshot).memory_tracker_snapshot.global_dump_id, Number(dumpGuid));
  assert.equal(packet.find(p => p.track_event?.legacy_event).track_event.debug_annotations[0].string_value, 'sync');
  assert.equal(bytes.toString('latin1').split('request').length, 2, 'a name is written once');
  assert.deepEqual(await query(t, bytes, {
    nested: `select distinct p.name, s.name, process.name from slice s join slice p on s.parent_id = p.id
      join process_track on s.track_id = process_track.id join process using (upid)`,
    source: "select distinct string_value from slice join args using (arg_set_id) where name = 'send' and key like '%file_name'",
    clocks: 'select distinct clock_name from clock_snapshot where clock_name not null order by 1',
    resident: "select value > 1e6 from counter c join process_counter_track t on c.track_id = t.id where name = 'mem.rss'",
    provider: "select size from memory_snapshot_node where path = 'app/cache'",
    map: "select count(*) > 0 from profiler_smaps where path like '%/workload'",
  }), {
    nested: ['request\tquery\tworkload'], source: ['fixtures/workload.rs'], clocks: ['BOOTTIME', 'MONOTONIC', 'REALTIME'],
    resident: ['1'], provider: ['4096'], map: ['1'],
  });
});

test('awkward text costs no event and no argument', async t => {
  const program = await startExample(t, 'workload'), cdp = await program.connect();
  for (const streamFormat of ['json', 'proto']) {
    await cdp.call('Tracing.start', {...STREAM, streamFormat});
    await program.run('text');
    const {after} = await query(t, await cdp.download((await cdp.end()).complete, 1021), {
      after: "select count(*) from slice join args using (arg_set_id) where key like '%.after'",
    });
    assert.deepEqual(after, [String(8 ** 3)]);
  }
});

test('a text stream can be read from any offset, in pieces of any size', async t => {
  const cdp = await (await startExample(t, 'workload')).connect();
  const handle = await cdp.stream({}, ['é🦀€']);
  const whole = await cdp.readAll(handle), offset = whole.indexOf('🦀') + 1;
  for (const size of [1, 3, 4, 5]) {
    await cdp.call('IO.read', {handle, offset: offset - 1, size: 1});
    assert.deepEqual(await cdp.readAll(handle, size), whole.subarray(offset));
  }
});

test('the DevTools flavour loads too, with the sizes of its memory dump', async t => {
  const program = await startExample(t, 'workload'), cdp = await program.connect();
  await cdp.call('Tracing.start', {...STREAM, categories: `devtools.timeline,${MEMORY_INFRA}`});
  await cdp.call('Tracing.requestMemoryDump');
  await program.run('mixed');
  const rows = await query(t, await cdp.download((await cdp.end()).complete), {
    spans: `select count(*) from slice where ${OWN} and category != '${MEMORY_INFRA}'`,
    memory: "select count(*) from slice where name glob 'memory app/cache = 4096'",
  });
  assert.deepEqual(rows, {spans: [String(11 * 200)], memory: ['1']});
});
