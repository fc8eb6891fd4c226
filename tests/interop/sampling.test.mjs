// The Performance panel and Perfetto read the samples of a program that has no instrumentation.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {STREAM} from './cdp.mjs';
import {ROOT, TARGET_DIR, cli, cliJson, startDaemon, temporary} from './harness.mjs';
import {NEEDS_SAMPLING} from './machine.mjs';
import {launchForTest, record, saveScreenshot} from './panel.mjs';
import {decode, encode, query} from './perfetto.mjs';
import {followSourceLink, screen, sourceLines, startViewer} from './viewer.mjs';

const HOT = path.join(TARGET_DIR, 'hot');
execFileSync('rustc', ['--edition=2024', '-O', '-g', '-Cforce-frame-pointers=no', path.join(ROOT, 'fixtures/hot.rs'), '-o', HOT]);

/** Resolves once the trace has had this many events. */
function gathered(cdp, count) {
  return cdp.waitFor(message => message.method === 'Tracing.bufferUsage' && message.params.eventCount >= count);
}

const hottest = table => `select f.name, pf.name from ${table} s join stack_profile_callsite c on s.callsite_id = c.id
  join stack_profile_frame f on c.frame_id = f.id join stack_profile_callsite p on c.parent_id = p.id
  join stack_profile_frame pf on p.frame_id = pf.id where f.name != '(idle)' group by 1, 2 order by count(*) desc limit 1`;

test('Perfetto reads the samples in every format', NEEDS_SAMPLING, async t => {
  for (const [name, sql] of [
    ['a.pftrace', hottest('perf_sample')],
    ['a.json', hottest('cpu_profile_stack_sample')],
    ['a.fxt', "select name, 'hot::calls_heavy' from slice where extract_arg(arg_set_id, 'stack') like '%calls_heavy%' group by 1 order by count(*) desc limit 1"],
  ]) {
    const file = temporary(t, name);
    await cli(t, 'record', '--sample', '--systrace', '-o', file, '--', HOT, 'split', '100');
    assert.deepEqual(await query(t, fs.readFileSync(file), {sql}), {sql: ['hot::heavy\thot::calls_heavy']}, name);
    if (name === 'a.pftrace') decode('Trace', fs.readFileSync(file));
  }
});

test('Perfetto has a sample for the unsampled time of each short thread', NEEDS_SAMPLING, async t => {
  const program = temporary(t, 'short_threads');
  execFileSync('cc', ['-O2', '-pthread', path.join(ROOT, 'fixtures/cpu_time/short_threads.c'), '-o', program]);
  for (const [name, table] of [['a.pftrace', 'perf_sample'], ['a.json', 'cpu_profile_stack_sample']]) {
    const file = temporary(t, name);
    await cli(t, 'record', '--sample', '-o', file, '--', program, '100', '600');
    const {threads} = await query(t, fs.readFileSync(file), {threads: `select count(distinct utid) from ${table} s
      join stack_profile_callsite c on s.callsite_id = c.id join stack_profile_frame f on c.frame_id = f.id where f.name = '(not sampled)'`});
    assert.ok(Number(threads[0]) >= 95, `${name}: ${threads}`);
  }
});

test("perfettoConfig's Linux sources are mapped, or named in a notice", NEEDS_SAMPLING, async t => {
  const daemon = await startDaemon(t, '--', HOT, 'nap', '1000'), cdp = await daemon.connect();
  const perfettoConfig = encode('TraceConfig', {buffers: [{size_kb: 4096}], data_sources: [
    {name: 'linux.perf', perf_event_config: {timebase: {frequency: 2000}}},
    {name: 'linux.ftrace', ftrace_config: {ftrace_events: ['sched/sched_switch', 'power/cpu_idle']}},
    {name: 'linux.process_stats'}, {name: 'linux.sys_stats'}, {name: 'android.log'},
  ].map(config => ({config}))});
  await cdp.call('Tracing.start', {...STREAM, perfettoConfig, bufferUsageReportingInterval: 20});
  await gathered(cdp, 200);
  const bytes = await cdp.download((await cdp.end()).complete);
  const rows = await query(t, bytes, {
    sampled: 'select distinct t.name from perf_sample join thread t using (utid)',
    asleep: "select max(dur) > 39e6 from slice where name = 'asleep'",
    counters: "select name from counter_track where name like '%CPU %' order by 1",
    notices: "select string_value from slice join args using (arg_set_id) where name = 'notice' and key like '%message'",
  });
  assert.match(rows.notices.join(), /power\/cpu_idle.*android\.log/);
  assert.deepEqual([rows.sampled, rows.asleep, rows.counters], [['hot'], ['1'], ['CPU %', 'system CPU %']]);
});

test('the Performance panel draws a flame chart of any program', NEEDS_SAMPLING, async t => {
  const daemon = await startDaemon(t, '--', HOT, 'nap', '1000'), browser = await launchForTest(t);
  assert.deepEqual((await (await fetch(`${daemon.url}/json`)).json()).map(it => it.title), ['all', 'hot']);
  const page = await browser.newPage(), witness = await daemon.connect();
  const {functions} = await record(page, new URL(daemon.pageUrl), async () => {
    await witness.call('Tracing.start', {traceConfig: {enableSampling: true}, bufferUsageReportingInterval: 20});
    await gathered(witness, 40);
  });
  await saveScreenshot(page, 'sampling');
  assert.ok(['hot::main', 'hot::calls_heavy', 'hot::heavy'].every(name => functions.includes(name)), functions.join());
});

test('a click on a function reaches its hot line, with the time that the sampler measured', NEEDS_SAMPLING, async t => {
  const file = temporary(t, 'a.fxt');
  const {page} = await startViewer(t, ['record', '--open', '--sample', '-o', file, '--', HOT, 'nap', '20']);
  const calls = (await screen(page)).entries.filter(entry => entry.title === 'hot::heavy');
  await followSourceLink(page, calls.sort((a, b) => b.width - a.width)[0], 'hot.rs');
  const {times} = await sourceLines(page);
  const ms = start => parseFloat(times.find(line => line.text.startsWith(start)).time);
  const {functions} = await cliJson(t, 'summary', file);
  const heavyMs = functions.find(row => row.name === 'hot::heavy').totalNs / 1e6;
  // The program sleeps for most of the time, and none of that may be charged to a line.
  assert.ok(Math.abs(ms('black_box(heavy())') - heavyMs) < 3, `${JSON.stringify(times)} ${heavyMs}`);
  assert.ok(ms('spin!(2_100_000') > heavyMs / 2);
});
