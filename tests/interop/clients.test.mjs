// Unmodified CDP clients against the demo and the fixture.
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import readline from 'node:readline';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {chromium} from 'playwright-core';
import puppeteer from 'puppeteer-core';
import {launchProcess, runScript, startExample, temporary, until} from './harness.mjs';
import {PYTHON, assertConformance} from './machine.mjs';

const names = bytes => new Set(JSON.parse(Buffer.from(bytes)).traceEvents.map(event => event.name));

test('the conformance cases', async t => {
  const {url} = await startExample(t, 'workload');
  await assertConformance(t, url);
});

test('three clients record the demo with their default options', async t => {
  const {url} = await startExample(t, 'demo', '127.0.0.1:0');
  const expected = ['request', 'load_settings', 'lookup'].flatMap(name => ['--expect', name]);
  assert.match(await runScript('stock-clients.mjs', url, ...expected), /3 passed/);
});

test('Puppeteer opens, traces and closes a page, and the program outlives browser.close()', async t => {
  const program = await startExample(t, 'workload');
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
  const program = await startExample(t, 'workload');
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

test('what needs a real page fails at once with the reason, and a reload succeeds', async t => {
  const {url} = await startExample(t, 'workload');
  const byPuppeteer = await puppeteer.connect({browserURL: url});
  const byPlaywright = await chromium.connectOverCDP(url);
  t.after(() => Promise.all([byPuppeteer.disconnect(), byPlaywright.close()]));
  const pages = [(await byPuppeteer.pages())[0], byPlaywright.contexts()[0].pages()[0]];
  await assert.rejects(pages[0].title(), /not a browser/);
  assert.equal(await pages[1].title(), '');
  for (const page of pages) {
    for (const call of [() => page.content(), () => page.click('a'), () => page.goto('app://other/')]) await assert.rejects(call, /not a browser/);
    await page.reload();
    await page.goto('about:blank');
    assert.equal(page.url(), 'about:blank');
  }
});

test("Puppeteer's metrics have CPU time and memory, and a session's have the counters too", async t => {
  const program = await startExample(t, 'workload');
  const browser = await puppeteer.connect({browserURL: program.url});
  t.after(() => browser.disconnect());
  const [page] = await browser.pages();
  await page.tracing.start({categories: ['jobs']});
  await program.run('mixed');
  assert.deepEqual(Object.keys(await page.metrics()), ['Timestamp', 'TaskDuration', 'ScriptDuration', 'JSHeapUsedSize', 'JSHeapTotalSize']);
  const {metrics} = await (await page.createCDPSession()).send('Performance.getMetrics');
  const {traceEvents} = JSON.parse(Buffer.from(await page.tracing.stop()));
  const last = traceEvents.filter(event => event.name === 'depth').sort((a, b) => a.ts - b.ts).at(-1);
  assert.equal(metrics.find(metric => metric.name === 'depth').value, last.args.value);
});

test('pychrome traces a new tab', async t => {
  const {url} = await startExample(t, 'demo', '127.0.0.1:0');
  const {stdout} = await promisify(execFile)(PYTHON, [path.join(import.meta.dirname, 'pychrome_trace.py'), url, 'request']);
  assert.equal(stdout, 'found request\n');
});

test("chrome-devtools-mcp's performance_start_trace works with its defaults", async t => {
  const {url} = await startExample(t, 'demo', '127.0.0.1:0');
  const server = launchProcess(t, path.join(import.meta.dirname, 'node_modules/.bin/chrome-devtools-mcp'),
    ['--browser-url', url, '--no-usage-statistics', '--no-performance-crux'], {CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS: '1'});
  const replies = new Map();
  readline.createInterface({input: server.stdout}).on('line', line => replies.set(JSON.parse(line).id, JSON.parse(line)));
  const send = message => server.stdin.write(`${JSON.stringify({jsonrpc: '2.0', ...message})}\n`);
  async function call(id, method, params) {
    send({id, method, params});
    const {result, error} = await until(() => replies.get(id));
    assert.ok(result, JSON.stringify(error));
    assert.ok(!result.isError, JSON.stringify(result));
    return result;
  }

  await call(1, 'initialize', {protocolVersion: '2025-06-18', capabilities: {}, clientInfo: {name: 'test', version: '1'}});
  send({method: 'notifications/initialized'});
  await call(2, 'tools/call', {name: 'list_pages', arguments: {}});
  const filePath = temporary(t, 'trace.json');
  const {content} = await call(3, 'tools/call', {name: 'performance_start_trace', arguments: {pageId: 1, filePath}});
  assert.match(content[0].text, /The performance trace has been stopped/);
  assert.ok(names(fs.readFileSync(filePath)).has('request'));
});
