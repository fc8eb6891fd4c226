// The Performance panel shows how counters moved, and when and where threads really worked.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {test} from 'node:test';
import {temporary, until} from './harness.mjs';
import {saveScreenshot} from './panel.mjs';
import {graphHeights, overviewHeights, screen, selfMs, startViewer} from './viewer.mjs';

async function open(t, traceEvents) {
  const file = temporary(t, 'a.json');
  fs.writeFileSync(file, JSON.stringify({traceEvents: traceEvents.map(event => ({pid: 1, tid: 1, cat: 'app', ...event}))}));
  const {page} = await startViewer(t, ['open', file]);
  return {page, seen: await screen(page)};
}

test('a counter that rises is a graph that rises', async t => {
  const counter = (ts, value) => ({ph: 'C', name: 'heap', ts, args: {value}});
  const {page} = await open(t, [counter(0, 19e6), counter(300_000, 110e6), counter(600_000, 219e6), counter(900_000, 219e6)]);
  const [low, middle, high] = await graphHeights(page, [0.25, 0.55, 0.9]);
  await saveScreenshot(page, 'counter');
  assert.ok(low > 0, `${low} ${high}`);
  assert.ok(low < high / 5, `${low} ${high}`);
  assert.ok(Math.abs(middle - high / 2) <= 2, `${middle} ${high}`);
});

test('the overview and Bottom-up count the time on a CPU, and the stacks are on the first screen', async t => {
  const callFrame = functionName => ({functionName, url: '', lineNumber: -1});
  const nodes = [{id: 1, callFrame: callFrame('(root)')}, ...['(idle)', 'steady', 'bursts'].map((name, index) => ({id: index + 2, parent: 1, callFrame: callFrame(name)}))];
  // Each is for 1 ms: 300 ms of work, as long asleep, and as long again with work in every third.
  const samples = Array.from({length: 901}, (_, ms) => ms < 300 ? 3 : ms >= 600 && ms < 900 && ms % 3 === 0 ? 4 : 2);
  const {page, seen} = await open(t, [
    {ph: 'X', name: 'job', ts: 0, dur: 900_000},
    {ph: 'P', name: 'Profile', id: 1, ts: 0, args: {data: {startTime: 0}}},
    {ph: 'P', name: 'ProfileChunk', id: 1, ts: 900_000, args: {data: {cpuProfile: {nodes, samples}, timeDeltas: samples.map((_, ms) => ms && 1000)}}},
  ]);
  assert.ok(seen.entries.some(entry => entry.title === 'steady'));
  assert.equal(await selfMs(page, 'steady'), 300);
  assert.equal(await selfMs(page, 'bursts'), 100);
  await until(async () => (await overviewHeights(page, [0.15]))[0] > 10);
  assert.deepEqual(await overviewHeights(page, [0.5]), [0]);
});
