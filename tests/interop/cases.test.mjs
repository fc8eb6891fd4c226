// What Perfetto and the Performance panel make of the conversions of fixtures/cases/.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {ROOT, cli, startDaemon, temporary} from './harness.mjs';
import {launchForTest, load} from './panel.mjs';
import {decode, query} from './perfetto.mjs';

const CASES = path.join(ROOT, 'fixtures/cases');
const OUTPUTS = {json: ['a.json'], devtools: ['a.json', '--flavor', 'devtools'], proto: ['a.pftrace'], fxt: ['a.fxt']};
const ALL = Object.keys(OUTPUTS);

async function convert(t, names, format) {
  const [name, ...flags] = OUTPUTS[format], file = temporary(t, name);
  await cli(t, 'convert', ...names.map(name => path.join(CASES, name)), '-o', file, ...flags);
  return file;
}

const FLOWS = 'select a.name, b.name from flow join slice a on slice_out = a.id join slice b on slice_in = b.id order by 1';
const THREADS = "select s.name, t.name from slice s join thread_track tt on s.track_id = tt.id join thread t using (utid) where dur > 0 order by 1";
const NESTING = 'select p.name, s.name from slice s join slice p on s.parent_id = p.id where s.dur > 0 order by 1';

/** For each case: the formats, a query, and its rows. */
const EXPECTED = {
  'null-arg.json': [ALL, "select name from slice where dur > 0", ['load']],
  'otlp-empty-value.json': [ALL, "select name from slice where dur > 0", ['request']],
  'overlap-children.json': [ALL, NESTING, ['step\tmatmul']],
  'thread-zero.json': [ALL, THREADS, ['hash\tworker', 'job\tworker', 'wait\tmain']],
  'pid-zero.json': [ALL, THREADS, ['draw\trender', 'mix\taudio']],
  'mark.json': [ALL, "select dur from slice where name = 'first-paint'", ['0']],
  'legacy-async.json': [ALL, "select max(dur) from slice where name = 'download'", ['900000']],
  'flow-names.json': [ALL, FLOWS, ['A\tA2', 'B\tB2']],
  'flow-id-spelling.json': [ALL, FLOWS, ['A\tA2']],
  'flow-zero.json': [ALL, FLOWS, ['launch\tkernel']],
  'epoch-fraction.json': [ALL, 'select name, dur from slice where dur > 0 order by ts', ['first\t10150', 'second\t9640']],
  'counter-16-series.json': [['json', 'proto', 'fxt'], 'select count(distinct track_id), sum(value) from counter', ['16\t120']],
  'samples-only.json': [['proto'], 'select count(*) from perf_sample', ['2']],
  'instants-and-thread-time.json': [['json', 'proto'],
    `select s.name, coalesce(thread_dur, 0), t.id in (select id from thread_track), t.id in (select id from process_track)
     from slice s join track t on s.track_id = t.id where s.name in ('work', 'be', 'global', 'process') order by 1`,
    ['be\t30000\t1\t0', 'global\t0\t0\t0', 'process\t0\t0\t1', 'work\t20000\t1\t0']],
  'sort-index.json': [['proto'], "select display_value from args where key like '%process_label%'", ['GPU 0']],
};

for (const [name, [formats, sql, expected]] of Object.entries(EXPECTED)) {
  test(`Perfetto reads ${name} as it was meant`, async t => {
    for (const format of formats) {
      const {rows} = await query(t, fs.readFileSync(await convert(t, [name], format)), {rows: sql});
      assert.deepEqual(rows, expected, format);
    }
  });
}

test("a thread's order reaches its descriptor, though the trace processor does not show it", async t => {
  const {packet} = decode('Trace', fs.readFileSync(await convert(t, ['sort-index.json'], 'proto')));
  const descriptor = packet.find(p => p.track_descriptor?.thread).track_descriptor;
  assert.deepEqual([descriptor.thread.legacy_sort_index, descriptor.sibling_order_rank], [-1, -1]);
});

test('Perfetto loads every case in every format without an error', async t => {
  const names = fs.readdirSync(CASES).filter(name => name !== 'README.md');
  // These count from 1970, and would take the others' times out of a float's reach.
  const isDated = name => /^(otlp|epoch)/.test(name);
  for (const group of [names.filter(isDated), names.filter(name => !isDated(name))]) {
    for (const format of ALL) {
      const {spans} = await query(t, fs.readFileSync(await convert(t, group, format)), {spans: 'select count(*) from slice where dur > 0'});
      assert.ok(Number(spans[0]) >= group.length, format);
    }
  }
});

test("the panel shows a page's converted trace as it shows the original", async t => {
  const browser = await launchForTest(t), target = new URL((await startDaemon(t)).pageUrl);
  const original = await load(await browser.newPage(), target, path.join(CASES, 'page.json'));
  const converted = await load(await browser.newPage(), target, await convert(t, ['page.json'], 'devtools'));
  assert.ok(original.tracks.some(track => track.startsWith('Main')), original.tracks.join());
  assert.deepEqual(converted, original);
});
