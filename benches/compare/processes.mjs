// The daemon and the subjects under measurement.
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import {WebSocket} from '../../tests/interop/harness.mjs';

export const TARGET_DIR = path.join(import.meta.dirname, '../../target');
export const SPANS_PER_ROUND = 20_000;

export const median = values => values.toSorted((a, b) => a - b)[values.length >> 1];

export const mapValues = (object, value) => Object.fromEntries(Object.entries(object).map(([key, old]) => [key, value(old, key)]));

function start(program, args, env) {
  const child = spawn(path.join(TARGET_DIR, program), args, {env: {...process.env, ...env}});
  process.once('exit', () => child.kill('SIGKILL'));
  return child;
}
process.setMaxListeners(0);

const proc = (child, file) => fs.readFileSync(`/proc/${child.pid}/${file}`, 'utf8');

function cpuNs(child) {
  const tasks = fs.readdirSync(`/proc/${child.pid}/task`);
  return tasks.reduce((sum, task) => sum + parseInt(proc(child, `task/${task}/schedstat`)), 0);
}

/** Starts the program of the tests, which obeys a command on each line. */
export async function startProducer(env) {
  const child = start('release/examples/producer', ['producer'], env);
  const lines = readline.createInterface({input: child.stdout})[Symbol.asyncIterator]();
  await lines.next();
  const tell = command => child.stdin.write(`${command}\n`);
  return {
    tell,
    ask: command => (tell(command), lines.next()),
    cpuNs: () => cpuNs(child),
    stop: () => Promise.all([once(child, 'exit'), child.kill('SIGKILL')]),
  };
}

export async function startDaemon(...flags) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-')), env = {CDP_TRACE_SOCKET: path.join(folder, 'socket')};
  const child = start('release/cdp-trace', ['serve', '--port', '0', '--output-dir', folder, ...flags], env);
  const [line] = await once(readline.createInterface({input: child.stderr}), 'line');
  return {
    env,
    url: line.split(' ').at(-1),
    cpuNs: () => cpuNs(child),
    signal: name => child.kill(name),
    peakMegabytes: () => proc(child, 'status').match(/VmHWM:\s*(\d+)/)[1] / 1024,
    async stop() {
      await Promise.all([once(child, 'exit'), child.kill()]);
      fs.rmSync(folder, {recursive: true});
    },
  };
}

/** `build` is the folder in `target/` that its program was built in. */
export async function startSubject(name, env = {}, build = 'subjects') {
  const listener = net.createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const TRACY_PORT = listener.address().port;
  await once(listener.close(), 'close');
  const child = start(`${build}/release/examples/subjects`, [name], {...env, TRACY_PORT});
  child.stderr.pipe(process.stderr);
  const lines = readline.createInterface({input: child.stdout})[Symbol.asyncIterator]();
  const answer = async () => JSON.parse((await lines.next()).value ?? assert.fail(`${name} has died`));
  await answer();
  return {
    ask: command => (child.stdin.write(`${command}\n`), answer()),
    stop: () => Promise.all([once(child, 'exit'), child.kill('SIGKILL')]),
  };
}

/** One client for both servers. It counts `dataCollected` without parsing it, and keeps no log. */
export async function connect(url) {
  const socket = new WebSocket(url, {perMessageDeflate: false}), waiting = new Map();
  await once(socket, 'open');
  const next = key => new Promise(resolve => waiting.set(key, resolve));
  let lastId = 0;
  const client = {
    onBatch() {},
    event: async method => (await next(method)).params,
    async call(method, params) {
      socket.send(JSON.stringify({id: ++lastId, method, params}));
      const {result, error} = await next(lastId);
      return result ?? assert.fail(`${method}: ${error.message}`);
    },
    close: () => socket.terminate(),
  };
  socket.on('message', bytes => {
    if (bytes.subarray(0, 40).includes('Tracing.dataCollected')) return client.onBatch(bytes);
    const message = JSON.parse(bytes);
    const key = message.id ?? message.method;
    waiting.get(key)?.(message);
    waiting.delete(key);
  });
  return client;
}
