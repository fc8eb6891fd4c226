// What a span costs, in each tracer.
import assert from 'node:assert/strict';
import {setTimeout as sleep} from 'node:timers/promises';
import {ROUND, connect, median, startDaemon, startSubject} from './processes.mjs';

const REPEATS = 5;
/** Rounds for each measurement: fewer for those that are slow, or that hold every span in memory. */
const ROUNDS = {'cdp-trace': 200, tracy: 200, disabled: 50, fastrace: 25, registry: 25, layer: 25, 'perfetto-sdk': 10, 'tracing-chrome': 10};
const CASES = {plain: ['plain', 1], args: ['args', 1], pair: ['plain', 2]};

/** Starts a subject; ours get a daemon of their own, with a trace running. */
async function open(name) {
  if (!['cdp-trace', 'layer', 'disabled'].includes(name)) {
    const subject = await startSubject(name);
    return {...subject, otherCpuNs: () => 0, delivered: () => subject.ask('delivered')};
  }
  const daemon = await startDaemon('--lossless'), subject = await startSubject(name, daemon.env);
  const cdp = await connect(daemon.url), includedCategories = [name === 'disabled' ? 'other' : 'bench'];
  await cdp.call('Tracing.start', {traceConfig: {includedCategories, recordMode: 'recordAsMuchAsPossible'}, bufferUsageReportingInterval: 250});
  return {
    ask: subject.ask,
    otherCpuNs: daemon.cpuNs,
    delivered: async () => name === 'disabled' ? null : (await cdp.event('Tracing.bufferUsage')).eventCount,
    stop: () => Promise.all([cdp.close(), subject.stop(), daemon.stop()]),
  };
}

/** Gives each case's thread CPU and whole CPU, as multiples of the floor measured beside it. */
async function measureOnce(name) {
  const subject = await open(name), results = {};
  let {spans: emitted} = await subject.ask('measure args 2 10');
  for (const [key, [kind, threads]] of Object.entries(CASES)) {
    const before = subject.otherCpuNs();
    const {floor, thread, process, spans} = await subject.ask(`measure ${kind} ${threads} ${ROUNDS[name]}`);
    results[key] = {floor, thread: thread / floor, whole: (process + (subject.otherCpuNs() - before) / spans) / floor};
    emitted += spans;
  }
  await sleep(50);
  const delivered = await subject.delivered();
  assert.ok(delivered === null || delivered >= emitted, `${name} delivered ${delivered} of ${emitted} spans, so this run does not count`);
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
  const over = (object, value) => Object.fromEntries(Object.keys(object).map(key => [key, value(key)]));
  return over(ROUNDS, name => over(CASES, key => over(runs[0][name][key], figure => median(runs.map(run => run[name][key][figure])))));
}

/** Five million spans a second for ten seconds, into a ring that wraps; no thread may wait. */
export async function measureSustained() {
  const daemon = await startDaemon(), subject = await startSubject('cdp-trace', daemon.env), cdp = await connect(daemon.url);
  await cdp.call('Recording.startRecording', {outputFile: 'sustained.fxt', targetConfig: {bufferingMode: 'circular', bufferSizeMegabytesHint: 32}});
  const {spans, seconds} = await subject.ask(`emit ${50e6 / ROUND} 5000000`);
  const {eventCount, lostEventCount, losses} = await cdp.call('Recording.stopRecording', {name: 'all'});
  assert.equal(eventCount + lostEventCount, spans);
  await Promise.all([cdp.close(), subject.stop(), daemon.stop()]);
  return {rate: spans / seconds, dropped: losses.find(loss => loss.cause === 'thread_ring_full')?.count ?? 0};
}
