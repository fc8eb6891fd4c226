// The command as npm installs it. Through its wrapper it must be what it is when it is started directly.
import assert from 'node:assert/strict';
import {execFileSync, spawn, spawnSync} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import {test} from 'node:test';
import {startDaemon, temporary, temporaryFolder} from './harness.mjs';
import {packForNpm} from './packages.mjs';

const PACKAGES = packForNpm();
const TARBALLS = fs.readdirSync(PACKAGES).filter(name => name.endsWith('.tgz')).map(name => path.join(PACKAGES, name));

/** Returns the wrapper's path. */
function install(folder, tarballs) {
  execFileSync('npm', ['install', '--prefix', folder, '--offline', '--no-audit', '--no-fund', '--loglevel', 'error', ...tarballs]);
  return path.join(folder, 'node_modules/.bin/cdp-trace');
}

const PROJECT = path.join(PACKAGES, 'a project');
const WRAPPER = install(PROJECT, TARBALLS);

/** It leads a process group, as a shell's job does. */
function startJob(t, node, args, env = {}) {
  const job = spawn(node, [WRAPPER, ...args], {cwd: temporaryFolder(t), env: {...process.env, ...env}, detached: true});
  const exit = once(job, 'exit');
  t.after(() => job.exitCode ?? job.signalCode ?? process.kill(-job.pid, 'SIGKILL'));
  const [output, errors] = [job.stdout, job.stderr].map(input => readline.createInterface({input})[Symbol.asyncIterator]());
  return {pid: job.pid, exit, nextLine: async () => (await output.next()).value, nextError: async () => (await errors.next()).value};
}

test('npx records, and no package has a script that runs as it is installed', () => {
  const args = ['--offline', 'cdp-trace', 'record', '--budget', 'work:max<4ms', '--', 'node', '-e', 'performance.measure("work", {start: 0, end: 5})'];
  const {status, stderr} = spawnSync('npx', args, {cwd: PROJECT, encoding: 'utf8'});
  assert.match(stderr, /Budget work:max<4ms FAILED: max is 5.00ms/);
  assert.equal(status, 3);
  for (const tarball of TARBALLS) {
    assert.equal(JSON.parse(execFileSync('tar', ['-xOf', tarball, 'package/package.json'])).scripts, undefined);
  }
});

test("without this system's package, the wrapper names it", t => {
  const wrapper = install(temporary(t, 'project'), TARBALLS.filter(file => /cdp-trace-\d[^/]*$/.test(file)));
  const {status, stderr} = spawnSync(wrapper, ['--version'], {encoding: 'utf8'});
  assert.match(stderr, new RegExp(`cdp-trace-linux-${process.arch}, .* is not installed.*with its optional dependencies`));
  assert.equal(status, 127);
});

test('a binary that may not be run is named, under every Node', t => {
  const project = temporary(t, 'project'), wrapper = install(project, TARBALLS);
  fs.chmodSync(path.join(project, `node_modules/cdp-trace-linux-${process.arch}/cdp-trace`), 0o644);
  for (const node of process.env.TEST_NODES.split(':')) {
    const {status, stderr} = spawnSync(node, [wrapper, '--version'], {encoding: 'utf8'});
    assert.match(stderr, /^cdp-trace: cannot run the command: .*EACCES.*cdp-trace'\n$/);
    assert.equal(status, 126);
  }
});

test('on a system that has no package, the wrapper says how to build the command', () => {
  const script = `Object.defineProperty(process, 'platform', {value: 'aix'}); require(${JSON.stringify(WRAPPER)})`;
  const {status, stderr} = spawnSync(process.execPath, ['-e', script], {encoding: 'utf8'});
  assert.match(stderr, /there is no npm package for aix-\w+\. .*cargo install/);
  assert.equal(status, 127);
});

// An old Node waits for the command, and a new one becomes it.
for (const node of process.env.TEST_NODES.split(':')) {
  const version = execFileSync(node, ['--version'], {encoding: 'utf8'}).trim();

  test(`arguments, input, output and the exit status pass through Node ${version}`, t => {
    const args = [WRAPPER, 'record', '-o', temporary(t, 'a.fxt'), '--', 'sh', '-c', 'cat; printf "[%s]" "$@"; exit 7', 'sh', 'a b', '', '$é"'];
    const {status, stdout} = spawnSync(node, args, {input: 'typed ', encoding: 'utf8'});
    assert.equal(stdout, 'typed [a b][][$é"]');
    assert.equal(status, 7);
  });

  test(`the command neither ignores nor blocks a signal under Node ${version}`, t => {
    const args = [WRAPPER, 'record', '-o', temporary(t, 'a.fxt'), '--', 'grep', '^Sig[BI]', '/proc/self/status'];
    const direct = execFileSync('grep', args.slice(-2), {encoding: 'utf8'});
    assert.equal(spawnSync(node, args, {encoding: 'utf8'}).stdout, direct);
  });

  test(`the command has the terminal under Node ${version}`, t => {
    const inTerminal = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
    const check = 'import os, sys; sys.exit(5 if all(map(os.isatty, range(3))) and os.tcgetpgrp(0) == os.getpgrp() else 6)';
    const args = ['-c', inTerminal, node, WRAPPER, 'record', '-o', temporary(t, 'a.fxt'), '--', '/usr/bin/python3', '-c', check];
    assert.equal(spawnSync('/usr/bin/python3', args).status, 5);
  });

  test(`each signal to the wrapper reaches the command under Node ${version}`, async t => {
    const names = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1'];
    const program = `for (const name of ${JSON.stringify(names)}) process.on(name, () => console.log(name));
      process.stdin.resume(); console.log('ready')`;
    const job = startJob(t, node, ['record', '--', 'node', '-e', program]);
    assert.equal(await job.nextLine(), 'ready');
    for (const name of names) {
      process.kill(job.pid, name);
      assert.equal(await job.nextLine(), name);
    }
    process.kill(job.pid, 'SIGUSR2');
    assert.deepEqual(await job.exit, [140, null]);
  });

  test(`one Ctrl-C finishes a recording under Node ${version}, though the whole group gets it`, async t => {
    const daemon = await startDaemon(t);
    const file = temporary(t, 'a.json');
    const job = startJob(t, node, ['record', '-o', file], {CDP_TRACE_SOCKET: daemon.socket});
    assert.match(await job.nextError(), /Ctrl-C to stop/);
    await (await daemon.join('app')).run('span work');
    process.kill(-job.pid, 'SIGINT');
    assert.deepEqual(await job.exit, [0, null]);
    assert.match(fs.readFileSync(file, 'utf8'), /"work"/);
  });
}
