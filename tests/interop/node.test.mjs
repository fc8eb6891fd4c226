// The marks and measures of a Node program that is only launched.
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import fs from 'node:fs';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {cli, recordCommand, startDaemon, temporary, until} from './harness.mjs';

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
  assert.ok(beforeUs - 1000 < event('last').ts && event('last').ts < afterUs + 1000, `${[beforeUs, event('last').ts, afterUs]}`);
});

test('a flood from two processes arrives whole', async t => {
  const flood = 'for (let i = 0; i < 30000; i++) performance.measure("flood", {start: performance.now()})';
  const {rows, report} = await recordCommand(t, [], ['sh', '-c', '"$0" -e "$1" & "$0" -e "$1"; wait', process.execPath, flood]);
  assert.deepEqual([rows.flood.count, report.lostEventCount], [60000, 0]);
});

test('Node is left alone on request, and still starts once the recorder has gone', async t => {
  const program = node('performance.measure("work"); console.log(JSON.stringify(process.env))');
  const environmentOf = ({output}) => JSON.parse(output.match(/^\{.*/m)[0]);
  const alone = await recordCommand(t, ['--no-runtime-setup'], program, {env: {NODE_OPTIONS: '--no-warnings'}});
  assert.deepEqual([alone.rows, environmentOf(alone).NODE_OPTIONS], [{}, '--no-warnings']);

  const env = environmentOf(await recordCommand(t, [], program, {env: {NODE_OPTIONS: '--no-warnings'}}));
  assert.match(env.NODE_OPTIONS, /--require .* --no-warnings$/);
  assert.equal((await promisify(execFile)(program[0], program.slice(1), {env})).stderr, '');
});

test('measures arrive under serve', async t => {
  const daemon = await startDaemon(t, '--', ...node('setInterval(() => performance.measure("tick", {start: performance.now()}), 5)'));
  const file = temporary(t, 'trace.fxt');
  await until(async () => {
    await daemon.cli('record', '--duration', '0.2', '-o', file);
    return (await cli(t, 'summary', file).catch(error => error)).stdout.includes('tick');
  });
});
