// Programs in other languages, and files, through to Perfetto's trace processor.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {ROOT, cli, launchProcess, startDaemon, temporary, until} from './harness.mjs';
import {PYTHON} from './machine.mjs';
import {OWN, query} from './perfetto.mjs';

const NESTING = 'select p.name, s.name from slice s join slice p on s.parent_id = p.id where s.dur > 0 order by s.ts';
const monotonicNs = () => Number(process.hrtime.bigint());

async function record(t, name, ...command) {
  const file = temporary(t, name), {stdout, stderr} = await cli(t, 'record', '-o', file, '--', ...command);
  assert.doesNotMatch(stderr, /Warning|Lost|Notice/);
  return {stdout, bytes: fs.readFileSync(file)};
}

test('every awkward file converts to what Perfetto loads whole', async t => {
  const folder = path.join(ROOT, 'fixtures/awkward'), files = fs.readdirSync(folder).map(name => path.join(folder, name));
  for (const [name, ...flags] of [['a.json'], ['a.json.gz', '--flavor', 'devtools'], ['a.pftrace'], ['a.fxt']]) {
    const output = temporary(t, name);
    await cli(t, 'convert', ...files, '-o', output, ...flags);
    const {spans} = await query(t, fs.readFileSync(output), {spans: `select name, dur, count(*) from slice where ${OWN} group by 1, 2`});
    assert.deepEqual(spans, ['load\t900000', 'parse\t300000', 'save\t500000'].map(row => `${row}\t${files.length}`));
  }
});

test('flows and async spans in a file keep their meaning in every format', async t => {
  const on = (tid, ts, ph, name, more) => ({ph, name, cat: 'c', pid: 1, tid, ts, ...more}), input = temporary(t, 'in.json');
  fs.writeFileSync(input, JSON.stringify([
    on(2, 35, 'f', 'job', {id: 1}), on(2, 40, 'X', 'run', {dur: 10}), on(1, 15, 's', 'job', {id: 1}),
    on(1, 10, 'X', 'post', {dur: 10}), on(1, 99, 's', 'nowhere', {id: 2}),
    on(1, 60, 'X', 'out', {dur: 5, bind_id: 7, flow_out: true}), on(2, 70, 'X', 'in', {dur: 5, bind_id: 7, flow_in: true}),
    // From an instant, to a span that began earlier; and thread 0 overlaps the main thread.
    on(1, 210, 'i', 'send'), on(1, 210, 's', 'mail', {id: 3}), on(2, 200, 'X', 'wait', {dur: 30}), on(2, 220, 'f', 'mail', {id: 3, bp: 'e'}),
    on(0, 15, 'X', 'zero', {dur: 20}),
    on(1, 100, 'b', 'request', {id: 1}), on(1, 100, 'b', 'lookup', {id: 1}), on(2, 110, 'e', 'lookup', {id: 1}),
    on(1, 105, 'b', 'other', {id: 2}), on(2, 120, 'e', 'request', {id: 1}), on(1, 130, 'e', 'other', {id: 2}),
  ]));
  for (const name of ['a.json', 'a.pftrace', 'a.fxt']) {
    const output = temporary(t, name);
    assert.match((await cli(t, 'convert', input, '-o', output)).stderr, /join no two spans, and are left out: 1/);
    if (name === 'a.json') assert.match(fs.readFileSync(output, 'utf8'), /"mail".*"tid":1,"ts":210,"ph":"s"/);
    // Perfetto itself puts first the slice that began first.
    const flows = 'select a.name, b.name from flow join slice a on slice_out = a.id join slice b on slice_in = b.id order by a.ts';
    assert.deepEqual(await query(t, fs.readFileSync(output), {flows, NESTING}), {flows: ['post\trun', 'out\tin', 'wait\tsend'], NESTING: ['request\tlookup']}, name);
  }
});

test('a Python program is traced through the OpenTelemetry SDK', async t => {
  for (const name of ['a.pftrace', 'a.json']) {
    const {bytes} = await record(t, name, PYTHON, path.join(import.meta.dirname, 'otel_shop.py'));
    // An arrow between async spans joins an instant in each.
    const span = end => `(select iif(s.dur > 0, s.name, p.name) from slice s left join slice p on s.parent_id = p.id where s.id = ${end})`;
    assert.deepEqual(await query(t, bytes, {
      NESTING,
      places: 'select s.name, p.name from slice s join process_track t on s.track_id = t.id join process p using (upid) where dur > 0 order by ts',
      event: "select p.name from slice s join slice p on s.parent_id = p.id where s.name = 'low stock'",
      args: "select display_value from slice join args using (arg_set_id) where name = 'checkout' and (key like '%items' or key like '%tags%') order by key",
      flows: `select ${span('slice_out')}, ${span('slice_in')} from flow order by 1`,
    }), {
      NESTING: ['checkout\tcall stock'],
      // Perfetto puts JSON's async spans on tracks of no process.
      places: name === 'a.json' ? [] : ['checkout\tfront', 'call stock\tfront', 'reserve\tstock', 'restock\tstock'],
      event: ['reserve'],
      args: ['3', 'a', 'b'],
      flows: ['call stock\treserve', 'checkout\trestock'],
    }, name);
  }
});

test('a shell script is traced through curl, on the right clock', async t => {
  const before = monotonicNs(), {bytes, stdout} = await record(t, 'a.pftrace', path.join(ROOT, 'fixtures/post-events'));
  assert.deepEqual(JSON.parse(stdout.split('\n')[1]), {accepted: 1, rejected: 0, warnings: [], recording: true});
  const inTime = `select count(*) from slice where ${OWN} and ts > ${before} and ts + dur < ${monotonicNs()}`;
  assert.deepEqual(await query(t, bytes, {NESTING, inTime}), {NESTING: ['backup\tcopy'], inTime: ['2']});
});

test('the Python example', async t => {
  const {bytes} = await record(t, 'a.fxt', 'python3', path.join(ROOT, 'examples/producer.py'));
  assert.deepEqual(await query(t, bytes, {NESTING}), {NESTING: Array(3).fill('job\tsort')});
});

test('the JavaScript example records what it is asked to', async t => {
  const daemon = await startDaemon(t), cdp = await daemon.connect(), file = temporary(t, 'a.json');
  launchProcess(t, process.execPath, ['--experimental-websocket', path.join(ROOT, 'examples/producer.mjs')], {CDP_TRACE_URL: daemon.url});
  await until(async () => (await cdp.call('Inventory.getProviders')).providers.length > 0);
  await daemon.cli('record', '-o', file, '--target', 'js', '--categories', 'crypto', '--trigger', '@span:hash>1ns:terminate');
  assert.deepEqual(await query(t, fs.readFileSync(file), {names: `select distinct name from slice where ${OWN}`}), {names: ['hash']});
});
