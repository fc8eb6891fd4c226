// Unmodified CDP clients against the demo and the fixture.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {chromium} from 'playwright-core';
import puppeteer from 'puppeteer-core';
import {script, start} from './harness.mjs';

const names = bytes => new Set(JSON.parse(Buffer.from(bytes)).traceEvents.map(event => event.name));

test('the conformance cases', async t => {
  const {url} = await start(t, 'workload');
  assert.match(await script('conformance.mjs', url), /^40 passed, 0 failed/);
});

test('three clients record the demo with their default options', async t => {
  const {url} = await start(t, 'demo', '127.0.0.1:0');
  const expected = ['request', 'load_settings', 'lookup'].flatMap(name => ['--expect', name]);
  assert.match(await script('stock-clients.mjs', url, ...expected), /3 passed/);
});

test('Puppeteer opens, traces and closes a page, and the program outlives browser.close()', async t => {
  const program = await start(t, 'workload');
  const browser = await puppeteer.connect({browserURL: program.url});
  const page = await browser.newPage();
  await page.tracing.start({categories: ['work']});
  await program.run('mixed');
  await (await page.createCDPSession()).send('Tracing.recordClockSyncMarker', {syncId: 'x'});
  const recorded = names(await page.tracing.stop());
  assert.deepEqual(['run', 'clock_sync', 'send'].map(name => recorded.has(name)), [true, true, false]);
  assert.ok((await page.metrics()).Timestamp > 0);
  await assert.rejects(page.evaluate('1'), /wasn't found/);
  await page.close();
  assert.match(await browser.version(), /^cdp-trace\//);
  assert.ok((await (await browser.target().createCDPSession()).send('Tracing.getCategories')).categories.includes('work'));
  await browser.close();
  await program.run('mixed');
});

test('Playwright traces a new page, and has CDP sessions', async t => {
  const program = await start(t, 'workload');
  const browser = await chromium.connectOverCDP(program.url);
  t.after(() => browser.close());
  const [context] = browser.contexts();
  const page = await context.newPage();
  await browser.startTracing(page);
  await program.run('mixed');
  assert.ok(names(await browser.stopTracing()).has('send'));
  for (const session of [await browser.newBrowserCDPSession(), await context.newCDPSession(page)]) {
    assert.ok((await session.send('Tracing.getCategories')).categories.includes('jobs'));
    await session.detach();
  }
  await page.close();
});
