// The real Performance panel.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import {test} from 'node:test';
import {runScript, startExample, temporary} from './harness.mjs';
import {launchForTest, record} from './panel.mjs';

async function draw(t, workload) {
  const program = await startExample(t, 'workload');
  const browser = await launchForTest(t);
  const {counts, ...rest} = await record(await browser.newPage(), new URL(program.pageUrl), () => program.run(workload));
  return {drawn: new Map(counts), ...rest};
}

test('the panel draws the demo: threads, async lanes and counters', async t => {
  const {pageUrl} = await startExample(t, 'demo', '127.0.0.1:0');
  const expected = ['Paint', 'request', 'render', 'cache_miss', 'queue_depth = 1'];
  const output = await runScript('devtools-record.mjs', pageUrl, temporary(t, 'demo.png'), '--seconds', '3', '--expect', ...expected);
  for (const track of ['demo', 'painter', 'Slowest requests', 'request #1', 'counter: queue_depth']) assert.ok(output.includes(` ${track} (`), output);
});

test('the panel draws every event, and links flows across categories', async t => {
  const {drawn, flows} = await draw(t, 'mixed');
  for (const name of ['request', 'query', 'beside', 'send', 'run', 'tick']) assert.equal(drawn.get(name), 200, name);
  for (const name of ['depth = ', 'load = ']) assert.equal([...drawn.keys()].filter(title => title.startsWith(name)).length, 200);
  assert.deepEqual(flows.sort(), Array(200).fill([['run', 'send'], ['listen', 'reply']]).flat().sort());
});

test("the panel takes no name or argument for Chrome's own", async t => {
  const {drawn, flows} = await draw(t, 'awkward');
  const reserved = fs.readFileSync(new URL('../../src/formats/json/reserved_names.txt', import.meta.url), 'utf8').trimEnd().split('\n');
  for (const name of [...reserved, '<b>"\\\n']) assert.equal(drawn.get(name), 3, name);
  const others = ['on a thread', 'with a string', 'with a number', "in Chrome's category"];
  assert.deepEqual(others.map(name => drawn.get(name)), [reserved.length, 18, 18, 2]);
  assert.deepEqual(flows, [['crossed', 'crossing']]);
});
