// The marks and measures of a Node program that is only launched.
import assert from 'node:assert/strict';
import {execFileSync, spawnSync} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {cli, recordCommand, startDaemon, temporary, temporaryFolder, until} from './harness.mjs';

const node = program => [process.execPath, '-e', program];

test('measures arrive from threads, children and the last moment, with their details', async t => {
  const {code, output, rows, file, report} = await recordCommand(t, [], node(`
    const measure = name => "performance.measure('" + name + "')";
    const cyclic = {};
    cyclic.self = cyclic;
    performance.mark('begun', {detail: cyclic});
    performance.measure('a "quoted" é', {start: 1, end: 3.5, detail: {rows: 7}});
    performance.measure('x'.repeat(9000), {start: 1, end: 2, detail: 'y'.repeat(9000)});
    require('child_process').execFileSync(process.execPath, ['-e', measure('child')]);
    process.on('exit', () => performance.measure('at exit'));
    new (require('worker_threads').Worker)(measure('worker'), {eval: true}).on('exit', () => {
      const startUs = Number(process.hrtime.bigint() / 1000n);
      performance.measure('last', {start: performance.now()});
      console.log(startUs, Number(process.hrtime.bigint() / 1000n));
      process.exit(5);
    });`), {name: 'trace.json'});
  assert.deepEqual([code, report.lostEventCount], [5, 0]);
  assert.deepEqual(Object.keys(rows).map(name => name.slice(0, 12)).sort(), ['a "quoted" é', 'at exit', 'child', 'last', 'worker', 'x'.repeat(12)]);
  assert.equal(rows['a "quoted" é'].totalNs, 2_500_000);
  const event = name => JSON.parse(fs.readFileSync(file)).traceEvents.find(event => event.name === name);
  assert.deepEqual([event('begun').ph, event('a "quoted" é').args], ['I', {rows: 7}]);
  const [beforeUs, afterUs] = output.match(/^\d+ \d+$/m)[0].split(' ').map(Number);
  const lastUs = event('last').ts;
  assert.ok(lastUs > beforeUs - 1000, `${lastUs} is before ${beforeUs}`);
  assert.ok(lastUs < afterUs + 1000, `${lastUs} is after ${afterUs}`);
});

test('a flood from two processes arrives whole', async t => {
  const flood = 'for (let i = 0; i < 30000; i++) performance.measure("flood", {start: performance.now()})';
  const {rows, report} = await recordCommand(t, [], ['sh', '-c', '"$0" -e "$1" & "$0" -e "$1"; wait', process.execPath, flood]);
  assert.deepEqual([rows.flood.count, report.lostEventCount], [60000, 0]);
});

test('Node is left alone on request, and otherwise nothing of ours is left', async t => {
  const program = node('performance.measure("work"); console.log(JSON.stringify(process.env))');
  const environmentOf = ({output}) => JSON.parse(output.match(/^\{.*/m)[0]);
  const alone = await recordCommand(t, ['--no-runtime-setup'], program, {env: {NODE_OPTIONS: '--no-warnings'}});
  assert.deepEqual([alone.rows, environmentOf(alone).NODE_OPTIONS], [{}, '--no-warnings']);

  const env = environmentOf(await recordCommand(t, [], program, {env: {NODE_OPTIONS: '--no-warnings'}}));
  const [, script] = env.NODE_OPTIONS.match(/--require "(.*)" --no-warnings$/);
  assert.equal(fs.existsSync(path.dirname(script)), false);
  assert.equal(env.OTEL_BSP_MAX_EXPORT_BATCH_SIZE, undefined);
});

test('Node starts once the recorder has gone, and a later recording removes the script', async t => {
  const [go, done] = [temporary(t, 'go'), temporary(t, 'done')];
  const script = `echo "$CDP_TRACE_PIPE"
    (until [ -e "$1" ]; do sleep 0.05; done; "$0" -p '"started"' > "$2") > /dev/null 2>&1 &`;
  const {output} = await recordCommand(t, [], ['sh', '-c', script, process.execPath, go, done]);
  fs.writeFileSync(go, '');
  await until(() => fs.existsSync(done) && fs.readFileSync(done, 'utf8') === 'started\n');
  await until(async () => {
    await recordCommand(t, [], ['true']);
    return !fs.existsSync(path.dirname(output.split('\n')[0]));
  });
});

test('Node starts under its permission model, directly and through npm', async t => {
  const folder = temporaryFolder(t);
  for (const program of [process.execPath, process.env.TEST_NODE_NEWEST].filter(Boolean)) {
    const flag = execFileSync(program, ['--help'], {encoding: 'utf8'}).match(/--(experimental-)?permission\b/)[0];
    const line = `${program} ${flag} -p 6*7`;
    fs.writeFileSync(path.join(folder, 'package.json'), JSON.stringify({scripts: {test: line.replace('*', '\\*')}}));
    for (const command of [line.split(' '), ['npm', 'test']]) {
      const {code, output} = await recordCommand(t, [], command, {cwd: folder});
      assert.equal(code, 0, output);
      assert.match(output, /^42$/m);
    }
  }
});

test('measures arrive after TMPDIR was cleaned, and from a private /tmp', async t => {
  const measure = `"$0" -e 'performance.measure("work")'`;
  const scripts = [`rm -rf "\${TMPDIR:?}"/*; ${measure}`];
  if (spawnSync('unshare', ['--mount', 'true']).status === 0) {
    scripts.push(`unshare --mount sh -c 'mount -t tmpfs none /tmp && exec "$@"' sh ${measure}`);
  }
  for (const script of scripts) {
    const {rows, output} = await recordCommand(t, [], ['sh', '-c', script, process.execPath], {env: {TMPDIR: temporaryFolder(t)}});
    assert.equal(rows.work?.count, 1, output);
  }
});

test('measures arrive under serve', async t => {
  const daemon = await startDaemon(t, '--', ...node('setInterval(() => performance.measure("tick", {start: performance.now()}), 5)'));
  const file = temporary(t, 'trace.fxt');
  await until(async () => {
    await daemon.cli('record', '--duration', '0.2', '-o', file);
    return (await cli(t, 'summary', file).catch(error => error)).stdout.includes('tick');
  });
});
