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

/** A subject that records nothing, or cannot count, passes. */
export async function assertAllDelivered(subject, emitted) {
  await sleep(50);
  const delivered = await subject.delivered();
  assert.ok(delivered === null || delivered >= emitted, `${subject.name} delivered ${delivered} of ${emitted} spans, so this run does not count`);
}
