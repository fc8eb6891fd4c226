// A tracer under measurement, together with whatever receives its spans.
import assert from 'node:assert/strict';
import {setTimeout as sleep} from 'node:timers/promises';
import {connect, startDaemon, startSubject} from './processes.mjs';

export async function startSubjectAlone(name) {
  const subject = await startSubject(name);
  return {...subject, name, daemonCpuNs: () => 0, delivered: () => subject.ask('delivered')};
}

/** The daemon is lossless, and records the subject's spans unless it is told another category. */
export async function startSubjectWithDaemon(name, {category = 'bench', build} = {}) {
  const daemon = await startDaemon('--lossless');
  const subject = await startSubject(name, daemon.env, build);
  const cdp = await connect(daemon.url);
  const traceConfig = {includedCategories: [category], recordMode: 'recordAsMuchAsPossible'};
  await cdp.call('Tracing.start', {traceConfig, bufferUsageReportingInterval: 250});
  return {
    name,
    ask: subject.ask,
    daemonCpuNs: daemon.cpuNs,
    delivered: async () => category === 'bench' ? (await cdp.event('Tracing.bufferUsage')).eventCount : null,
    stop: () => Promise.all([cdp.close(), subject.stop(), daemon.stop()]),
  };
}

/** The daemon keeps the subject's latest 64 MB, and watches for a slow request or a panic. No thread waits for it. */
export async function startSubjectWithFlightRecorder(name) {
  const daemon = await startDaemon();
  const subject = await startSubject(name, daemon.env);
  const cdp = await connect(daemon.url);
  const triggers = [{span: 'request', exceeds: 60, action: 'snapshot'}, {panic: true, action: 'snapshot'}];
  const targetConfig = {bufferingMode: 'circular', bufferSizeMegabytesHint: 64};
  await cdp.call('Recording.startRecording', {outputFile: 'flight.fxt', options: {triggers}, targetConfig});
  return {
    name,
    ask: subject.ask,
    daemonCpuNs: daemon.cpuNs,
    /** Resolves to the events that reached the buffer, which it may have overwritten since. */
    async delivered() {
      const {eventCount, lostEventCount, losses} = await cdp.call('Recording.stopRecording', {name: 'all'});
      assert.deepEqual(losses.filter(loss => loss.cause !== 'buffer_wrapped'), [], `${name} lost events, so this run does not count`);
      return eventCount + lostEventCount;
    },
    stop: () => Promise.all([cdp.close(), subject.stop(), daemon.stop()]),
  };
}

/** Resolves to the count of delivered events. A subject that records nothing, or cannot count, passes. */
export async function assertAllDelivered(subject, emitted) {
  await sleep(50);
  const delivered = await subject.delivered();
  assert.ok(delivered === null || delivered >= emitted, `${subject.name} delivered ${delivered} of ${emitted} spans, so this run does not count`);
  return delivered;
}
