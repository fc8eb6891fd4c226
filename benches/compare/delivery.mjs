// How fast a trace reaches a client, from this server and from Chromium.
import assert from 'node:assert/strict';
import {setTimeout as sleep} from 'node:timers/promises';
import {gunzipSync} from 'node:zlib';
import {bytesOf} from '../../tests/interop/cdp.mjs';
import {launch} from '../../tests/interop/panel.mjs';
import {SPANS_PER_ROUND, connect, median, startDaemon, startSubject} from './processes.mjs';

const SPANS = 260_000;
const STREAM = {transferMode: 'ReturnAsStream'};
export const MODES = {
  events: {}, 'JSON stream': STREAM, gzip: {...STREAM, streamCompression: 'gzip'}, proto: {...STREAM, streamFormat: 'proto'},
};

async function readAll(cdp, handle, take) {
  for (let piece, offset = 0; !piece?.eof; offset = undefined) take(bytesOf(piece = await cdp.call('IO.read', {handle, offset})));
}

/** Seconds from `Tracing.end` to the last byte. `keep` gets each piece, outside that time if it can. */
async function deliver(cdp, keep) {
  cdp.onBatch = keep ?? (() => {});
  const started = performance.now();
  const [{stream, dataLossOccurred}] = await Promise.all([cdp.event('Tracing.tracingComplete'), cdp.call('Tracing.end')]);
  if (stream) await readAll(cdp, stream, () => {});
  const seconds = (performance.now() - started) / 1000;
  if (stream && keep) await readAll(cdp, stream, keep);
  if (stream) await cdp.call('IO.close', {handle: stream});
  return {seconds, dataLossOccurred};
}

async function timeTrace({cdp, category, emit}, mode, spans) {
  await cdp.call('Tracing.start', {...MODES[mode], traceConfig: {includedCategories: [category]}});
  await emit(spans);
  // Every trace says whether it is whole. The smaller ones in JSON are also counted.
  const pieces = spans === SPANS && mode !== 'proto' ? [] : undefined;
  const {seconds, dataLossOccurred} = await deliver(cdp, pieces && (piece => pieces.push(piece)));
  assert.ok(!dataLossOccurred, 'spans were lost, so this run does not count');
  if (pieces) {
    const bytes = mode === 'gzip' ? gunzipSync(Buffer.concat(pieces)) : Buffer.concat(pieces);
    let found = 0;
    for (let at = -1; (at = bytes.indexOf('"name":"span"', at + 1)) >= 0;) found++;
    assert.ok(found >= spans, `${found} of ${spans} spans arrived`);
  }
  return seconds;
}

async function timeEmptyTrace({cdp}) {
  const started = performance.now();
  await cdp.call('Tracing.start', {traceConfig: {excludedCategories: ['*']}});
  await deliver(cdp);
  return performance.now() - started;
}

async function ours() {
  const daemon = await startDaemon('--lossless'), subject = await startSubject('cdp-trace', daemon.env), cdp = await connect(daemon.url);
  const stop = () => Promise.all([cdp.close(), subject.stop(), daemon.stop()]);
  return {cdp, daemon, stop, category: 'bench', emit: spans => subject.ask(`emit ${spans / SPANS_PER_ROUND}`)};
}

async function chromium() {
  const browser = await launch({pipe: false}), page = await browser.newPage(), cdp = await connect(browser.wsEndpoint());
  // With Runtime enabled, every timeEnd would also be reported to Puppeteer.
  await page._client().send('Runtime.disable');
  const cpuSeconds = async () => (await cdp.call('SystemInfo.getProcessInfo')).processInfo.reduce((sum, it) => sum + it.cpuTime, 0);
  async function emit(spans) {
    // Not by loading a page: after a navigation, Chromium's flush waits out a timeout of 5 s.
    await page._client().send('Runtime.evaluate', {expression: `for (let i = 0; i < ${spans}; i++) { console.time('span'); console.timeEnd('span'); }`});
    // It goes on handling the console's messages, which must not count as delivery.
    for (let before = -1, now = 0; now - before > 0.03; await sleep(200)) [before, now] = [now, await cpuSeconds()];
  }
  return {cdp, emit, stop: () => browser.close(), category: 'blink.console'};
}

/** The daemon's peak while it delivers a full buffer of 200 MB in every way, and a span's bytes. */
async function measureFullBuffer() {
  const server = await ours();
  let usage;
  for (const params of Object.values(MODES)) {
    await server.cdp.call('Tracing.start', {...params, bufferUsageReportingInterval: 50});
    await server.emit(28e6);
    usage = await server.cdp.event('Tracing.bufferUsage');
    assert.equal(usage.percentFull, 1);
    await deliver(server.cdp);
  }
  const overhead = server.daemon.peakMegabytes() - 200;
  await server.stop();
  return {overhead, bytes: 200 * 2 ** 20 / usage.eventCount};
}

export async function measureDelivery() {
  const servers = await Promise.all([ours(), chromium()]), modes = {};
  const medians = async (repeats, cases) => {
    const times = cases.map(() => []);
    for (let repeat = 0; repeat < repeats; repeat++) for (const [i, run] of cases.entries()) times[i].push(await run());
    return times.map(median);
  };
  for (const mode in MODES) {
    const [own, tenfold] = await medians(7, [SPANS, 10 * SPANS].map(spans => () => timeTrace(servers[0], mode, spans)));
    const [theirs] = await medians(3, [() => timeTrace(servers[1], mode, SPANS)]);
    modes[mode] = {own: SPANS / own, theirs: SPANS / theirs, growth: tenfold / own};
  }
  const [own, theirs] = await medians(11, servers.map(server => () => timeEmptyTrace(server)));
  await Promise.all(servers.map(server => server.stop()));
  return {modes, empty: {own, theirs}, ...await measureFullBuffer()};
}
