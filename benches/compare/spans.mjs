// What a span costs, in each tracer.
import assert from 'node:assert/strict';
import {SPANS_PER_ROUND, connect, mapValues, median, startDaemon, startSubject} from './processes.mjs';
import {assertAllDelivered, startSubjectAlone, startSubjectWithDaemon} from './subjects.mjs';

const REPEATS = 5;
/** Rounds for each measurement: fewer for those that are slow, or that hold every span in memory. */
const ROUNDS = {'cdp-trace': 200, released: 200, tracy: 200, disabled: 50, fastrace: 25, registry: 25, layer: 25, 'perfetto-sdk': 10, 'tracing-chrome': 10};
const CASES = {plain: ['plain', 1], args: ['args', 1], pair: ['plain', 2]};

function start(name) {
  if (name === 'released') return startSubjectWithDaemon('cdp-trace', {build: 'released-subjects'});
  if (name === 'disabled') return startSubjectWithDaemon(name, {category: 'other'});
  return name === 'cdp-trace' || name === 'layer' ? startSubjectWithDaemon(name) : startSubjectAlone(name);
}

/** Gives each case's thread CPU and whole CPU, as multiples of the floor measured beside it. */
async function measureOnce(name) {
  const subject = await start(name), results = {};
  let {spans: emitted} = await subject.ask('measure args 2 10');
  for (const [key, [kind, threads]] of Object.entries(CASES)) {
    const before = subject.daemonCpuNs();
    const {floor, thread, process, spans} = await subject.ask(`measure ${kind} ${threads} ${ROUNDS[name]}`);
    results[key] = {floor, thread: thread / floor, whole: (process + (subject.daemonCpuNs() - before) / spans) / floor};
    emitted += spans;
  }
  await assertAllDelivered(subject, emitted);
  await subject.stop();
  return results;
}

/** Resolves to {subject: {case: {floor, thread, whole}}}, each the median of interleaved repeats. */
export async function measureSpans() {
  const runs = [];
  for (let repeat = 0; repeat < REPEATS; repeat++) {
    const run = {};
    for (const name in ROUNDS) run[name] = await measureOnce(name);
    runs.push(run);
  }
  return mapValues(runs[0], (cases, name) =>
    mapValues(cases, (figures, key) => mapValues(figures, (_, figure) => median(runs.map(run => run[name][key][figure])))));
}

/** Five million spans a second for ten seconds, into a ring that wraps; no thread may wait. */
export async function measureSustained() {
  const daemon = await startDaemon(), subject = await startSubject('cdp-trace', daemon.env), cdp = await connect(daemon.url);
  await cdp.call('Recording.startRecording', {outputFile: 'sustained.fxt', targetConfig: {bufferingMode: 'circular', bufferSizeMegabytesHint: 32}});
  const {spans, seconds} = await subject.ask(`emit ${50e6 / SPANS_PER_ROUND} 5000000`);
  const {eventCount, lostEventCount, losses} = await cdp.call('Recording.stopRecording', {name: 'all'});
  assert.equal(eventCount + lostEventCount, spans);
  await Promise.all([cdp.close(), subject.stop(), daemon.stop()]);
  return {rate: spans / seconds, dropped: losses.find(loss => loss.cause === 'thread_ring_full')?.count ?? 0};
}
