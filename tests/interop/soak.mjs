// node tests/interop/soak.mjs [MINUTES]: 100 clients and 100 producers come and go, many of them
// killed. It fails unless the daemon's memory and descriptors stay flat and the accounts balance.
// Build first: cargo build --release --bins --examples
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import {Connection, sleep} from './cdp.mjs';
import {TARGET_DIR, WebSocket, until} from './harness.mjs';

const CROWD = 100, minutes = Number(process.argv[2] ?? 10), deadline = Date.now() + minutes * 60_000;
const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-soak-'));
const env = {...process.env, CDP_TRACE_SOCKET: path.join(folder, 'socket')};
const below = limit => Math.floor(Math.random() * limit), pick = list => list[below(list.length)];
const totals = {producers: 0, kills: 0, clients: 0, traces: 0, emitted: 0};

const daemon = spawn(path.join(TARGET_DIR, 'release/cdp-trace'), ['serve', '--port', '0', '--max-sessions', '200', '--output-dir', folder], {env});
process.on('exit', () => {
  daemon.kill('SIGKILL');
  fs.rmSync(folder, {recursive: true});
});
const [line] = await once(readline.createInterface({input: daemon.stderr}), 'line');

async function connect() {
  const socket = new WebSocket(line.split(' ').pop());
  await once(socket, 'open');
  return Object.assign(new Connection(socket), {socket});
}

/** Only spans that were acknowledged are in the category `test`, so their number is known. */
async function producer() {
  const child = spawn(path.join(TARGET_DIR, 'release/examples/producer'), [`app ${below(20)}`], {env});
  const answers = readline.createInterface({input: child.stdout}), exit = once(child, 'exit');
  const ask = async command => {
    child.stdin.write(`${command}\n`);
    return (await once(answers, 'line'))[0];
  };
  await once(answers, 'line');
  await until(async () => await ask('recording?') === 'true');
  for (let rounds = 1 + below(20); rounds > 0; rounds--) {
    const count = below(200);
    await ask(`spans ${count}`);
    totals.emitted += count;
    await sleep(below(1000));
  }
  if (below(2)) {
    child.stdin.write('chatter 1\n');
    await sleep(below(100));
    totals.kills += Number(child.kill('SIGKILL'));
  } else child.stdin.end();
  await exit;
  totals.producers++;
}

async function client() {
  const cdp = await connect(), fate = pick(['reads', 'reads', 'vanishes', 'vanishes at the end', 'stalls']);
  const traceConfig = {traceBufferSizeInKb: 64, recordMode: pick(['recordUntilFull', 'recordContinuously'])};
  const output = pick([{}, {transferMode: 'ReturnAsStream', streamFormat: pick(['json', 'proto']), streamCompression: 'gzip'}]);
  await cdp.call('Tracing.start', {traceConfig, ...output});
  await sleep(below(10_000));
  if (fate === 'reads') {
    const {complete} = await cdp.end();
    if (complete.stream) assert.ok((await cdp.download(complete)).length > 0);
    totals.traces++;
  } else if (fate !== 'vanishes') {
    cdp.socket.pause();
    cdp.socket.send('{"id":0,"method":"Tracing.end"}');
    await sleep(fate === 'stalls' ? 5000 : below(5));
  }
  cdp.socket.terminate();
  totals.clients++;
}

const measure = () => ({
  megabytes: Math.round(fs.readFileSync(`/proc/${daemon.pid}/status`, 'utf8').match(/VmRSS:\s*(\d+)/)[1] / 1000),
  descriptors: fs.readdirSync(`/proc/${daemon.pid}/fd`).length,
});
const keepRunning = async work => {
  await sleep(below(5000));
  while (Date.now() < deadline) await work();
};

const auditor = await connect(), idle = measure(), readings = [];
await auditor.call('Recording.startRecording', {outputFile: 'all.pftrace.gz', options: {summary: true}, targetConfig: {bufferingMode: 'streaming'}});
const meter = setInterval(() => Date.now() < deadline && readings.push(measure()), 1000);
await Promise.all([producer, client].flatMap(work => Array.from({length: CROWD}, () => keepRunning(work))));
clearInterval(meter);

const report = await auditor.call('Recording.stopRecording', {name: 'all'});
const delivered = report.summary.find(row => row.name === 'span').count;
const lost = report.losses.filter(loss => loss.category === 'test').reduce((sum, loss) => sum + loss.count, 0);
const fifths = key => [0, 1, 2, 3, 4].map(fifth => {
  const values = readings.slice(fifth * readings.length / 5, (fifth + 1) * readings.length / 5).map(it => it[key]).sort((a, b) => a - b);
  return values[values.length >> 1];
});
const medians = {megabytes: fifths('megabytes'), descriptors: fifths('descriptors')};
console.log({...totals, delivered, lost, medians, idle, after: measure()});

assert.equal(delivered + lost, totals.emitted);
for (const [key, values] of Object.entries(medians)) assert.ok(values[4] <= values[1] * 1.1, `${key} grew`);
await until(() => measure().descriptors === idle.descriptors);
process.exit();
