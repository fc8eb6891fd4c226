// node tests/interop/soak.mjs [MINUTES]: every kind of load at once, on a daemon with a slow disk.
// It fails unless memory stays within the budget, descriptors come back and the accounts balance.
// Build first: cargo build --release --bins --examples
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import {setTimeout as sleep} from 'node:timers/promises';
import {TARGET_DIR, until} from './harness.mjs';
import {countSpans} from './soak-count.mjs';
import {Loads, SPAN_NAMES, below} from './soak-loads.mjs';

const BUFFER_MB = 256;
/** The tables, the messages in flight and the replies, as docs/reference/reliability.md gives them. */
const OVERHEAD_MB = 3 * 128;
/** How many of each load run at once. */
const CROWDS = {producer: 100, client: 100, poller: 2, flood: 1, newThreads: 1, newProcesses: 1, largeBody: 4, muteProducer: 2};

const minutes = Number(process.argv[2] ?? 10);
const deadline = Date.now() + minutes * 60_000;
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-soak-'));
const env = {...process.env, CDP_TRACE_SOCKET: path.join(folder, 'socket')};
const flags = ['--port', '0', '--max-sessions', '200', '--max-buffer-mb', BUFFER_MB, '--output-dir', folder];
const daemon = spawn(path.join(TARGET_DIR, 'release/cdp-trace'), ['serve', ...flags], {
  env: {...env, LD_PRELOAD: path.join(TARGET_DIR, 'release/examples/libslow_disk.so')},
});
process.on('exit', () => {
  daemon.kill('SIGKILL');
  fs.rmSync(folder, {recursive: true});
});
const [line] = await once(readline.createInterface({input: daemon.stderr}), 'line');
const loads = new Loads(line.split(' ').pop(), env);
process.on('exit', () => loads.children.forEach(child => child.kill('SIGKILL')));

function megabytes(field) {
  const status = fs.readFileSync(`/proc/${daemon.pid}/status`, 'utf8');
  return Math.round(status.match(new RegExp(`${field}:\\s*(\\d+)`))[1] / 1024);
}

const measure = () => ({megabytes: megabytes('VmRSS'), descriptors: fs.readdirSync(`/proc/${daemon.pid}/fd`).length});

async function keepRunning(load) {
  await sleep(below(5000));
  while (Date.now() < deadline) await loads[load]();
}

function mediansOfFifths(values) {
  return [0, 1, 2, 3, 4].map(fifth => {
    const part = values.slice(fifth * values.length / 5, (fifth + 1) * values.length / 5);
    return part.sort((a, b) => a - b)[part.length >> 1];
  });
}

const auditor = await loads.connect();
const idle = measure();
// The summary is a load too: its rows soon outgrow the budget, and must then be given up.
await auditor.call('Recording.startRecording', {
  outputFile: 'all.pftrace.gz', options: {summary: true}, targetConfig: {bufferingMode: 'streaming'},
});
const readings = [];
const meter = setInterval(() => Date.now() < deadline && readings.push(measure()), 1000);
await Promise.all(Object.entries(CROWDS).flatMap(([load, count]) => Array.from({length: count}, () => keepRunning(load))));
clearInterval(meter);
const report = await auditor.call('Recording.stopRecording', {name: 'all'});

const written = await countSpans(report.outputFile);
const accounts = Object.fromEntries(Object.entries(loads.emitted).map(([category, emitted]) => {
  const delivered = written.get(SPAN_NAMES[category]);
  const lost = report.losses.filter(loss => loss.category === category).reduce((sum, loss) => sum + loss.count, 0);
  return [category, {emitted, delivered, lost}];
}));
const medians = Object.fromEntries(Object.keys(idle).map(key => [key, mediansOfFifths(readings.map(reading => reading[key]))]));
const peakMegabytes = megabytes('VmHWM');
console.log({...loads.totals, accounts, medians, peakMegabytes, idle});

for (const [category, {emitted, delivered, lost}] of Object.entries(accounts)) assert.equal(delivered + lost, emitted, category);
assert.ok(peakMegabytes <= BUFFER_MB + OVERHEAD_MB, 'memory went over the budget');
await until(() => measure().descriptors === idle.descriptors);
await sleep(3000);
console.log({afterwards: measure()});
process.exit();
