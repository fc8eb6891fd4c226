// The home page, web pages and tokens, with real Chromium and stock clients.
import assert from 'node:assert/strict';
import http from 'node:http';
import {test} from 'node:test';
import CDP from 'chrome-remote-interface';
import {chromium} from 'playwright-core';
import puppeteer from 'puppeteer-core';
import {listen, startDaemon, temporary} from './harness.mjs';
import {launchForTest, record, saveScreenshot} from './panel.mjs';

async function newPage(t) {
  return (await launchForTest(t)).newPage();
}

test('the home page lists names as text, and its URL records, token and all', async t => {
  const name = '<img src=x onerror="document.title=1">&amp;';
  const daemon = await startDaemon(t, '--token', 'a+b'), program = await daemon.join(name), page = await newPage(t);
  await daemon.cli('start', '--target', 'img', '-o', temporary(t, '<i>.json'));
  await page.goto(`${daemon.url}/?token=a%2Bb`);
  await saveScreenshot(page, 'home');
  const rows = id => page.$$eval(`#${id} tr:has(td)`, rows => rows.map(row => [...row.cells].map(cell => cell.textContent)));
  const [targets, [recording]] = [await rows('targets'), await rows('recordings')];
  assert.deepEqual([targets.map(row => row[0]), recording[0], await page.$$('img, i')], [['all', name], name, []]);
  assert.match(recording[1], /<i>\.json$/);

  const {counts} = await record(page, new URL(`ws://${new URL(targets[1][1]).searchParams.get('ws')}`), () => program.run('span work'));
  assert.ok(counts.some(([name]) => name === 'work'));
});

test('a web page can neither read nor post', async t => {
  const daemon = await startDaemon(t), page = await newPage(t);
  const port = await listen(t, http.createServer((_, response) => response.end('<p>')));
  await page.goto(`http://127.0.0.1:${port}/`);
  assert.deepEqual(await page.evaluate(async url => {
    const connect = path => new Promise(resolve => Object.assign(new WebSocket(url.replace('http', 'ws') + path), {
      onopen: () => resolve('open'), onerror: () => resolve('refused'),
    }));
    await fetch(`${url}/events?target=page`, {method: 'POST', mode: 'no-cors', body: '[]'});
    return [await fetch(`${url}/json/list`).then(() => 'read', () => 'refused'), await connect('/devtools/page/all'), await connect('/events?target=page')];
  }, daemon.url), ['refused', 'refused', 'refused']);
  assert.deepEqual(JSON.parse((await daemon.cli('list-targets', '--json')).stdout).map(it => it.name), ['all']);
});

test('stock clients pass the token', async t => {
  const daemon = await startDaemon(t, '--token', 'secret'), base = `${daemon.url}/token/secret`;
  const {webSocketDebuggerUrl} = await (await fetch(`${base}/json/version`)).json();
  await assert.rejects(puppeteer.connect({browserWSEndpoint: webSocketDebuggerUrl.replace('secret', 'guess')}), {message: /401/});

  const browser = await puppeteer.connect({browserWSEndpoint: webSocketDebuggerUrl}), [page] = await browser.pages();
  await page.tracing.start();
  assert.ok(JSON.parse(Buffer.from(await page.tracing.stop())).traceEvents);
  await browser.disconnect();

  const playwright = await chromium.connectOverCDP(base);
  await playwright.startTracing();
  assert.ok(JSON.parse(await playwright.stopTracing()).traceEvents);
  await playwright.close();

  const client = await CDP({target: `${daemon.pageUrl}?token=secret`, local: true});
  assert.ok((await client.Tracing.getCategories()).categories.length > 0);
  await client.close();
});
