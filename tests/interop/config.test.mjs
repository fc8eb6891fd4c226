// perfettoConfig, the descriptor and echoToConsole, against a real process.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {setTimeout as sleep} from 'node:timers/promises';
import {INVALID_PARAMS, MEMORY_INFRA, STREAM, expectError, syncIds} from './cdp.mjs';
import {startExample} from './harness.mjs';
import {decode, encode, field} from './perfetto.mjs';

const perfettoConfig = (sources, rest = {}) => ({
  perfettoConfig: encode('TraceConfig', {buffers: [{size_kb: 4096}], data_sources: sources.map(config => ({config})), ...rest}),
});
const trackEvent = track_event_config => ({name: 'track_event', track_event_config});
const legacy = (config, chrome = {}) => ({name: 'org.chromium.trace_event', chrome_config: {trace_config: JSON.stringify(config), ...chrome}});
const categoriesOf = events => [...new Set(events.map(event => event.cat))].filter(it => it !== '__metadata').sort().join(' ');
const notices = events => events.filter(event => event.name === 'notice').map(event => event.args.message).join('\n');

async function recorder(t) {
  const program = await startExample(t, 'workload'), cdp = await program.connect();
  return {program, cdp, async record(params) {
    await cdp.call('Tracing.start', {streamFormat: 'json', ...params});
    await program.run('mixed');
    return (await cdp.end()).events;
  }};
}

test('data sources choose the categories', async t => {
  const {record} = await recorder(t);
  for (const [sources, expected] of [
    [[trackEvent()], 'db http jobs work'],
    [[trackEvent({enabled_categories: ['rows']})], 'db http jobs rows work'],
    [[trackEvent({disabled_categories: ['*'], enabled_categories: ['w*']})], 'work'],
    [[trackEvent({disabled_categories: ['*'], enabled_tags: ['slow', 'queue']})], 'jobs rows'],
    [[trackEvent({disabled_tags: ['queue', 'slow']})], 'db http work'],
    [[legacy({included_categories: ['db'], record_mode: 'record-until-full'})], 'db'],
    [[legacy({included_categories: ['db']}), trackEvent({disabled_categories: ['*'], enabled_categories: ['http']})], 'http'],
    [[{...legacy({included_categories: ['db']}), name: 'track_event'}], 'db http jobs work'],
  ]) assert.equal(categoriesOf(await record(perfettoConfig(sources))), expected, JSON.stringify(sources));
});

test('it overrides the other parameters, and says what it leaves out', async t => {
  const {record} = await recorder(t);
  const config = perfettoConfig([legacy({included_categories: ['db']}), {name: 'linux.ftrace'}], {write_into_file: true});
  const events = await record({...config, categories: 'http', tracingBackend: 'chrome'});
  assert.equal(categoriesOf(events), 'db');
  for (const word of [/overrode/, /linux\.ftrace/, /write_into_file/]) assert.match(notices(events), word);
});

test('what it overrides is not even read', async t => {
  const {record} = await recorder(t);
  const mistakes = {traceConfig: {recordMode: 'nonsense'}, categories: 7, options: []};
  const events = await record({...perfettoConfig([legacy({included_categories: ['db']})]), ...mistakes});
  assert.equal(categoriesOf(events), 'db');
  assert.match(notices(events), /overrode/);
});

test('every field that has no effect is named in a notice', async t => {
  const {record} = await recorder(t);
  assert.equal(notices(await record(perfettoConfig([trackEvent({enabled_categories: ['db']})]))), '');
  const config = Buffer.concat([
    field(1, field(1, 4096)),
    field(2, field(1, field(1, 'track_event'), field(113, field(8, 1))), field(2, 'another producer')),
    field(2, field(1, field(1, 'linux.perf'), field(111, field(4, 1)))),
    field(13, 10),
    field(47, field(1)),
    field(1000, 1),
  ]);
  const told = notices(await record({perfettoConfig: config.toString('base64'), tracingBackend: 'chrome'}));
  for (const name of ['producer_name_filter', 'enable_thread_time_sampling', 'target_pid', 'flush_period_ms', 'compression', 'field 1000']) {
    assert.ok(told.includes(name), `${name} is not in: ${told}`);
  }
});

test('the fill policy decides which end is kept', async t => {
  const {record} = await recorder(t);
  for (const [fill_policy, kept, lost] of [['DISCARD', 0, 199], ['RING_BUFFER', 199, 0], [undefined, 199, 0]]) {
    const events = await record(perfettoConfig([{name: 'track_event', target_buffer: 1}], {buffers: [{size_kb: 4096}, {size_kb: 16, fill_policy}]}));
    assert.deepEqual([kept, lost].map(round => events.some(event => event.args.round === round)), [true, false]);
  }
});

test('privacy filters hide values and run-time names', async t => {
  const {record} = await recorder(t);
  const events = await record(perfettoConfig([trackEvent({filter_debug_annotations: true, filter_dynamic_event_names: true})]));
  const {round, text} = events.find(event => event.name === 'send').args;
  assert.deepEqual([round, text], [0, '__stripped__']);
  const names = [...new Set(events.map(event => event.name))];
  assert.ok(names.includes('FILTERED'), names.join());
  assert.deepEqual(names.filter(name => name.startsWith('step')), []);
});

test('duration_ms stops the recording, and end still delivers it', async t => {
  const {program, cdp} = await recorder(t);
  await cdp.call('Tracing.start', {...perfettoConfig([trackEvent()], {duration_ms: 1500}), streamFormat: 'json'});
  await cdp.mark(['early']);
  await sleep(1500); // the time is what is under test
  await cdp.mark(['late']);
  await program.run('mixed');
  assert.deepEqual(cdp.events('Tracing.tracingComplete'), []);
  const {events, complete} = await cdp.end();
  assert.deepEqual([syncIds(events), categoriesOf(events), complete.dataLossOccurred], [['early'], '', false]);
  assert.match(notices(events), /stopped by itself after 1\.5s/);
});

test('the format is the explicit one, or else the one that Chromium would choose', async t => {
  const {cdp} = await recorder(t);
  const [plain, converting] = [{}, {convert_to_legacy_json: true}].map(chrome => perfettoConfig([legacy({}, chrome)]));
  for (const [config, streamFormat, expected] of [[plain, undefined, 'proto'], [plain, 'json', 'json'], [converting, undefined, 'json'], [converting, 'proto', 'proto']]) {
    assert.equal((await cdp.record({...STREAM, ...config, streamFormat})).complete.traceFormat, expected);
  }
  expectError(await cdp.send('Tracing.start', plain), INVALID_PARAMS, /only supported when using stream/);
  assert.deepEqual(syncIds((await cdp.record(converting, ['as events'])).events), ['as events']);
});

test('an unusable config is refused at the start, with the reason', async t => {
  const {cdp} = await recorder(t);
  for (const [config, reason] of [
    [perfettoConfig([]), /doesn't have any data sources/],
    [perfettoConfig([trackEvent()], {buffers: []}), /no buffers/],
    [perfettoConfig([trackEvent()], {buffers: [{}]}), /size_kb of buffer 0 is 0/],
    [perfettoConfig([trackEvent()], {buffers: [{size_kb: 2 ** 31 - 1}]}), /perfettoConfig.*4 GB/],
    [perfettoConfig([{name: 'track_event', target_buffer: 1}]), /target_buffer/],
    [perfettoConfig([{name: 'org.chromium.nonsense'}]), /none of its data sources/],
    [perfettoConfig([legacy({}, {trace_config: '{'})]), /not JSON/],
  ]) expectError(await cdp.send('Tracing.start', {...STREAM, ...config}), INVALID_PARAMS, reason);
  await cdp.call('Tracing.start');
});

test('the descriptor has descriptions and tags', async t => {
  const {cdp} = await recorder(t);
  const {descriptor} = await cdp.call('Tracing.getTrackEventDescriptor');
  const categories = decode('TrackEventDescriptor', Buffer.from(descriptor, 'base64')).available_categories;
  const find = name => categories.find(category => category.name === name);
  assert.deepEqual([find('jobs'), find('db')], [{name: 'jobs', description: 'The job queue', tags: ['queue']}, {name: 'db'}]);
  assert.deepEqual(find(MEMORY_INFRA).tags, ['slow']);
});

test('echoToConsole prints events while recording, with control characters escaped', async t => {
  const {program, cdp} = await recorder(t);
  await cdp.call('Tracing.start', {options: 'trace-to-console'});
  await program.run('echo');
  assert.equal((await program.logged(/ ui: /)).split('] ')[1], String.raw`ui: \u{1b}[2Jname\n text="\u{7}\u{9b}\r" secret=1`);
  assert.equal(categoriesOf((await cdp.end()).events), 'ui');

  await cdp.call('Tracing.start', {options: 'trace-to-console,enable-argument-filter'});
  await program.run('echo');
  await cdp.end();
  assert.match(await program.logged(/__stripped__/), /secret="__stripped__"/);
});
