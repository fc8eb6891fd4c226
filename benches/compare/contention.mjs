// What one client's or producer's load costs the others.
import {once} from 'node:events';
import http from 'node:http';
import {setTimeout as sleep} from 'node:timers/promises';
import {Worker, isMainThread, workerData} from 'node:worker_threads';
import {connect, median, startDaemon, startProducer} from './processes.mjs';

const ROUND_MS = 3000;
const ROUNDS = 9;
const POLL_PAUSE_MS = 10;
const SILENT_PRODUCERS = 1000;
const ENDLESS = 1e12;

const p99 = values => values.toSorted((a, b) => a - b)[Math.floor(values.length * 0.99)];

/** The poller has a thread of its own, so that its work does not delay the client that is timed. */
if (!isMainThread) {
  for (;;) {
    const [response] = await once(http.get(workerData), 'response');
    await once(response.resume(), 'end');
    await sleep(POLL_PAUSE_MS);
  }
}

async function p99OfCommands(cdp) {
  const times = [];
  for (const end = performance.now() + ROUND_MS; performance.now() < end; await sleep(1)) {
    const started = performance.now();
    await cdp.call('Browser.getVersion');
    times.push(performance.now() - started);
  }
  return p99(times);
}

/** A second client's p99 in milliseconds, while four threads flood a circular recording. */
export async function measureLatency() {
  const daemon = await startDaemon();
  const producer = await startProducer(daemon.env);
  const cdp = await connect(daemon.url);
  await cdp.call('Recording.startRecording', {outputFile: 'a.fxt', targetConfig: {bufferingMode: 'circular', bufferSizeMegabytesHint: 16}});
  producer.tell(`flood-on-threads ${ENDLESS}`);
  const alone = [];
  const polled = [];
  for (let round = 0; round < ROUNDS; round++) {
    alone.push(await p99OfCommands(cdp));
    const poller = new Worker(import.meta.filename, {workerData: `http://${new URL(daemon.url).host}/json/list`});
    await once(poller, 'online');
    await sleep(1000);
    polled.push(await p99OfCommands(cdp));
    await poller.terminate();
  }
  await producer.stop();
  await daemon.stop();
  return {alone: median(alone), polled: median(polled)};
}

async function percentOfCore(process) {
  const before = process.cpuNs();
  await sleep(ROUND_MS);
  return (process.cpuNs() - before) / (ROUND_MS * 1e4);
}

/** The daemon's CPU while it records producers that write nothing. */
export async function measureSilentProducers() {
  const daemon = await startDaemon();
  const producers = [];
  while (producers.length < SILENT_PRODUCERS) producers.push(await startProducer(daemon.env));
  await (await connect(daemon.url)).call('Tracing.start');
  // Each has had a ring, and has then been quiet for a while.
  await Promise.all(producers.map(producer => producer.ask('span first')));
  await sleep(2000);
  const percent = await percentOfCore(daemon);
  await Promise.all([daemon, ...producers].map(process => process.stop()));
  return percent;
}

/** A lossless writer's CPU while it waits for a daemon that is frozen. */
export async function measureBlockedWriter() {
  const daemon = await startDaemon('--lossless');
  const producer = await startProducer(daemon.env);
  await (await connect(daemon.url)).call('Tracing.start');
  daemon.signal('SIGSTOP');
  producer.tell(`flood ${ENDLESS}`);
  await sleep(1000);
  const percent = await percentOfCore(producer);
  await producer.stop();
  daemon.signal('SIGCONT');
  await daemon.stop();
  return percent;
}

/** How many times longer it takes to post, record and summarise spans that nest ten times deeper. */
export async function measureNesting() {
  const daemon = await startDaemon();
  const cdp = await connect(daemon.url);
  async function time(depth) {
    const spans = Array.from({length: depth}, (_, level) => ({ph: 'X', name: 'nested', pid: 1, tid: 1, ts: 1 + level, dur: 2 * (depth - level)}));
    const body = JSON.stringify(spans);
    await cdp.call('Recording.startRecording', {outputFile: 'a.json', options: {summary: true}});
    const started = performance.now();
    await (await fetch(`http://${new URL(daemon.url).host}/events?target=deep`, {method: 'POST', body})).json();
    await cdp.call('Recording.stopRecording', {name: 'all'});
    return performance.now() - started;
  }
  const ratios = [];
  for (let round = 0; round < ROUNDS; round++) ratios.push(await time(400_000) / await time(40_000));
  await daemon.stop();
  return median(ratios);
}
