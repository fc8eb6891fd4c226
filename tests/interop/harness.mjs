// Starts the programs under test, and runs the scripts in this folder against them.
import assert from 'node:assert/strict';
import {execFile, spawn} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import readline from 'node:readline';
import {setTimeout as sleep} from 'node:timers/promises';
import {promisify} from 'node:util';
import WebSocket from 'ws';
import {Connection} from './cdp.mjs';

export {WebSocket};

export const ROOT = path.join(import.meta.dirname, '../..');
export const TARGET_DIR = process.env.CARGO_TARGET_DIR ?? path.join(ROOT, 'target');
export const CLI = path.join(TARGET_DIR, 'debug/cdp-trace');

/** The path of a built example. */
export const example = name => path.join(TARGET_DIR, 'debug/examples', name);

/** Starts a process that is killed when the test ends. */
export function launchProcess(t, program, args, env = {}) {
  const child = spawn(program, args, {env: {...process.env, ...env}});
  t.after(() => child.kill('SIGKILL'));
  return child;
}

/** Runs a command that must succeed, out of reach of any daemon; resolves to its output. */
export function cli(t, ...args) {
  return promisify(execFile)(CLI, args, {env: {...process.env, CDP_TRACE_SOCKET: temporary(t, 'socket')}});
}

/** Runs a command that must succeed, with `--json`; resolves to what it printed, parsed. */
export async function cliJson(t, ...args) {
  return JSON.parse((await cli(t, ...args, '--json')).stdout);
}

export const budgetFlags = budgets => budgets.flatMap(budget => ['--budget', budget]);

/**
 * Runs `cdp-trace record` with a summary in JSON. It may fail. Resolves to its status, the command's
 * output, its report, the summary's rows by name, and the trace's path.
 */
export async function recordCommand(t, flags, command, {env = {}, cwd = import.meta.dirname, name = 'trace.fxt'} = {}) {
  const file = temporary(t, name);
  const args = ['record', '--json', '--summary', 'json', '-o', file, ...flags, '--', 'sh', '-c', 'exec "$@" >&2', 'sh', ...command];
  const {code = 0, stdout, stderr} = await promisify(execFile)(CLI, args, {cwd, env: {...process.env, ...env}, maxBuffer: 1 << 28})
    .catch(error => error);
  assert.ok(stdout, stderr);
  const report = JSON.parse(stdout);
  return {code, output: stderr, report, rows: Object.fromEntries(report.summary.map(row => [row.name, row])), file};
}

/** The objects that a command printed as JSON, each on a line of its own. */
export function printedObjects(output) {
  return output.split('\n').filter(line => line.startsWith('{')).map(line => JSON.parse(line));
}

export function assertNear(actual, expected, tolerance) {
  assert.ok(Math.abs(actual - expected) <= tolerance, `${actual} is not within ${tolerance} of ${expected}`);
}

/** Has an HTTP server listen on loopback until the test ends; resolves to its port. */
export async function listen(t, server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.after(() => server.close().closeAllConnections());
  return server.address().port;
}

/** Resolves to the first result of `condition` that is truthy. */
export async function until(condition) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(10)) {
    const result = await condition();
    if (result) return result;
  }
  assert.fail(`never: ${condition}`);
}

/** Starts a built example that embeds the server. It is stopped when the test ends. */
export function startExample(t, name, ...args) {
  return waitForServer(t, spawn(example(name), args));
}

/** Starts a daemon, whose `join` starts a producer. */
export async function startDaemon(t, ...flags) {
  const env = {...process.env, CDP_TRACE_SOCKET: temporary(t, 'socket')};
  const daemon = await waitForServer(t, spawn(CLI, ['serve', '--port', '0', '--output-dir', temporary(t, 'traces'), ...flags], {env}));
  return {...daemon, socket: env.CDP_TRACE_SOCKET, cli: (...args) => promisify(execFile)(CLI, args, {env}), async join(name) {
    const child = spawn(example('producer'), [name], {env});
    t.after(() => child.kill());
    const answers = readline.createInterface({input: child.stdout});
    await once(answers, 'line');
    return {
      run: command => obey(child, answers, command),
      async ask(command) {
        child.stdin.write(`${command}\n`);
        return (await once(answers, 'line'))[0];
      },
      crash: () => Promise.all([once(child, 'exit'), child.stdin.write('die kill\n')]),
    };
  }};
}

async function obey(child, answers, command) {
  child.stdin.write(`${command}\n`);
  assert.deepEqual(await once(answers, 'line'), ['done']);
}

async function waitForServer(t, child) {
  t.after(() => child.kill());
  const [errors, answers] = [child.stderr, child.stdout].map(input => readline.createInterface({input}));
  const stderr = [];
  errors.on('line', line => stderr.push(line));
  const [line] = await once(errors, 'line');
  const socketUrl = new URL(line.match(/^DevTools listening on (.+)/)[1]);
  return {
    url: `http://${socketUrl.host}`,
    pageUrl: `ws://${socketUrl.host}/devtools/page/all`,
    /** Resolves to the first line on stderr that matches. */
    async logged(pattern) {
      while (!stderr.some(line => pattern.test(line))) await once(errors, 'line');
      return stderr.find(line => pattern.test(line));
    },
    stop: () => Promise.all([once(child, 'exit'), child.kill()]),
    /** Has the fixture run one of its workloads. */
    run: workload => obey(child, answers, workload),
    async connect() {
      const socket = new WebSocket(socketUrl);
      await once(socket, 'open');
      return new Connection(socket);
    },
  };
}

/** Runs a script that must succeed; resolves to its output. */
export async function runScript(name, ...args) {
  const run = promisify(execFile)(process.execPath, [path.join(import.meta.dirname, name), ...args], {maxBuffer: 1 << 28});
  return (await run.catch(error => assert.fail(`${name} failed:\n${error.stdout}${error.stderr}`))).stdout;
}

/** A folder that is removed when the test ends. */
export function temporaryFolder(t) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  t.after(() => fs.rmSync(folder, {recursive: true}));
  return folder;
}

/** A path in a temporary folder of its own. */
export function temporary(t, name) {
  return path.join(temporaryFolder(t), name);
}
