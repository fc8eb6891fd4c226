// Memory in DevTools: the Memory panel on a program that `serve` has started, and the graph of a recorded one.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import {test} from 'node:test';
import {example, recordCommand, until} from './harness.mjs';
import {NEEDS_LINUX} from './machine.mjs';
import {saveScreenshot} from './panel.mjs';
import {screen, startViewer} from './viewer.mjs';

const REQUESTS = example('requests');
const REQUEST_COUNT = 5000;

async function openMemoryPanel(t, ...flags) {
  const program = [REQUESTS, String(REQUEST_COUNT), 'wait'];
  const viewer = await startViewer(t, ['serve', '--port', '0', ...flags, '--open', '--', ...program]);
  await viewer.page.locator('::-p-aria([name="Memory"][role="tab"])').click();
  return viewer;
}

function press(page, button) {
  return page.locator(`::-p-aria([name="${button}"][role="button"])`).click();
}

test('Allocation sampling puts the leak on top, with a link to its line', NEEDS_LINUX, async t => {
  const {page, child} = await openMemoryPanel(t, '--memory');
  await press(page, 'Start heap profiling');
  // Commands are answered in order, so the sampling has begun once this one is.
  await page.evaluate(async () => {
    const {TargetManager} = await import('./core/sdk/sdk.js');
    await TargetManager.TargetManager.instance().primaryPageTarget().runtimeAgent().invoke_getIsolateId();
  });
  child.stdin.write('leak\n');
  await once(child.stdout, 'data');
  await press(page, 'Stop heap profiling');

  const link = await page.waitForSelector('.panel.heap-profiler >>> .devtools-link::-p-text(requests.rs:)', {visible: true});
  await saveScreenshot(page, 'memory');
  const row = await link.evaluate(element => (element.closest('tr') ?? element.getRootNode().host.closest('tr')).innerText);
  const megabytes = Number(row.match(/^([\d.]+)\sMB/)[1]);
  assert.ok(row.includes('requests::remember'), row);
  assert.ok(Math.abs(megabytes * 1000 / REQUEST_COUNT - 1) <= 0.2, row);
  await link.click();
  const editor = await page.waitForSelector('.panel.sources >>> devtools-text-editor', {visible: true});
  await until(() => editor.evaluate(({state}) => state.doc.lineAt(state.selection.main.head).text.endsWith('// The leak.')));
});

test('a heap snapshot is refused with what to choose', NEEDS_LINUX, async t => {
  const {page} = await openMemoryPanel(t, '--memory');
  await page.locator('::-p-aria([name="Heap snapshot"][role="radio"])').click();
  await press(page, 'Take heap snapshot');
  await page.waitForSelector('.panel.heap-profiler >>> ::-p-text(has no heap snapshots)', {visible: true});
  await saveScreenshot(page, 'snapshot');
});

test('without --memory the profile says how to have one', NEEDS_LINUX, async t => {
  const {page} = await openMemoryPanel(t);
  await press(page, 'Start heap profiling');
  await press(page, 'Stop heap profiling');
  await page.waitForSelector('.panel.heap-profiler >>> ::-p-text(serve --memory)', {visible: true});
  await saveScreenshot(page, 'no-memory');
});

test('the Performance panel draws a leak of 50 MB as resident memory that rises', async t => {
  const {file} = await recordCommand(t, [], [REQUESTS, '50000', 'leak']);
  const {entries} = await screen((await startViewer(t, ['open', file])).page);
  const megabytes = entries.filter(entry => entry.track === 'counter: memory.resident').map(entry => parseFloat(entry.title));
  const rise = Math.max(...megabytes) - Math.min(...megabytes);
  assert.ok(rise > 25, megabytes.join());
  assert.ok(rise < 100, megabytes.join());
});
