// The pages of `--summary html`, in Chromium. With SCREENSHOTS naming a folder, each is saved there.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {after, before, test} from 'node:test';
import {pathToFileURL} from 'node:url';
import {ROOT, assertNear, cli, cliJson, example, temporary} from './harness.mjs';
import {launch, saveScreenshot} from './panel.mjs';
import {saveRuns} from './saved-runs.mjs';

const MARKUP = `</title></svg><img src=x onerror="document.title='ran'"><script>document.title='ran'</script>&amp;'"`;

let browser;
before(async () => browser = await launch());
after(() => browser.close());

/** Has a command write its page, and opens that offline. The page may load nothing and log nothing. */
async function open(t, command, args, status = 0) {
  const file = temporary(t, 'report.html');
  const outcome = await cli(t, command, '--summary', 'html', '--summary-file', file, ...args).catch(error => error);
  assert.equal(outcome.code ?? 0, status, outcome.stderr);
  const page = await browser.newPage();
  const activity = [];
  page.on('request', request => activity.push(request.url()));
  page.on('console', message => activity.push(message.text()));
  await page.setViewport({width: 1280, height: 800});
  await page.setOfflineMode(true);
  await page.goto(pathToFileURL(file).href);
  assert.deepEqual(activity, [pathToFileURL(file).href]);
  await saveScreenshot(page, t.name, {fullPage: true});
  return page;
}

const texts = (page, selector) => page.$$eval(selector, elements => elements.map(element => element.textContent));
const boxes = async (scope, selector) => Promise.all((await scope.$$(selector)).map(element => element.boundingBox()));
const right = box => box.x + box.width;

test('the page of a trace has its panic, histograms and waterfalls', async t => {
  const trace = path.join(ROOT, 'fixtures/shop.pftrace.gz');
  const page = await open(t, 'summary', [trace]);
  assert.match((await texts(page, 'pre.bad'))[0], /a coupon ends in its percentage[^]*apply_coupon code=FREE/);

  const {spans} = await cliJson(t, 'summary', trace);
  const histograms = await page.$$eval('#spans tbody tr', rows => rows.map(row => {
    const counts = [...row.querySelectorAll('rect title')].map(title => parseInt(title.textContent));
    return [row.cells[0].textContent, counts.reduce((sum, count) => sum + count)];
  }));
  assert.deepEqual(histograms.sort(), spans.map(row => [row.name, row.count]).sort());

  assert.deepEqual((await texts(page, '.instance h3')).slice(0, 2), ['1. request path=/search/a', '2. request path=/orders/7']);
  assert.match((await texts(page, '.findings li')).join('\n'), /\/search\/a: db_query makes a call[^]*\/orders\/{id}: db_query makes the same call/);
  await (await page.$$('.instance summary'))[1].click();
  const queries = await page.$('::-p-xpath(//tr[@class="critical"][contains(., "12 × db_query")])');
  const bars = await boxes(queries, '.bar');
  const [track] = await boxes(queries, '.track');
  assert.equal(bars.length, 12);
  bars.slice(1).forEach((bar, index) => assertNear(bar.x, right(bars[index]), 2));
  assertNear((right(bars[11]) - bars[0].x) / track.width, 1, 0.05);
});

test('the flame graph merges the threads, and a click widens a frame', async t => {
  const span = (name, tid, ts, dur) => ({ph: 'X', name, pid: 1, tid, ts, dur});
  const trace = temporary(t, 'a.json');
  fs.writeFileSync(trace, JSON.stringify([span('serve', 1, 0, 500), span('parse', 1, 10, 100), span('serve', 2, 0, 300), span('parse', 2, 10, 100), span('flush', 3, 0, 200)]));
  const page = await open(t, 'summary', [trace]);
  const frame = name => page.$(`::-p-xpath(//a[@class="name"][starts-with(., "${name} (")])`);
  const [whole] = await boxes(page, '.flames');
  const share = async name => ((await (await frame(name)).boundingBox())?.width ?? 0) / whole.width;
  for (const [name, expected] of Object.entries({serve: 0.8, parse: 0.2, flush: 0.2})) assertNear(await share(name), expected, 0.002);

  await (await frame('serve')).click();
  for (const [name, expected] of Object.entries({serve: 1, parse: 0.25, flush: 0})) assertNear(await share(name), expected, 0.002);
});

test('the keyboard reaches every frame, and a phone shows whole values beside their rows', async t => {
  const sql = `SELECT ${'a_long_column, '.repeat(40)}id FROM items`;
  const span = (name, ts, dur) => ({ph: 'X', name, pid: 1, tid: 1, ts, dur, args: {sql}});
  const steps = Array.from({length: 30}, (_, at) => span(`step ${at}`, at * 100, 90));
  const error = {ph: 'i', name: 'out of stock', pid: 1, tid: 1, ts: 5, args: {level: 'ERROR'}};
  const trace = temporary(t, 'a.json');
  fs.writeFileSync(trace, JSON.stringify([span('serve', 0, 3000), ...steps, error]));
  const page = await open(t, 'summary', [trace]);
  await page.setViewport({width: 390, height: 800});
  assert.equal(await page.$eval('html', root => root.scrollWidth), 390);
  assert.ok((await texts(page, '.waterfall td')).some(text => text.includes(sql)));
  assert.match((await texts(page, '#errors pre'))[0], /out of stock/);
  await page.$eval('#spans .scroll', table => table.scrollLeft = 200);
  assertNear((await boxes(page, '#spans td'))[0].x, (await boxes(page, '#spans .scroll'))[0].x, 1);

  const frames = await texts(page, '.name');
  assert.equal(frames.length, 32);
  await page.focus('.name');
  for (const label of frames.slice(1)) {
    await page.keyboard.press('Tab');
    assert.equal(await page.$eval(':focus', frame => frame.ownerDocument.defaultView.getComputedStyle(frame, '::after').content), `"${label}"`);
  }
  await page.keyboard.press('Enter');
  assertNear((await boxes(page, ':target'))[0].width, (await boxes(page, '.flames'))[0].width, 1);
});

test('durations that hardly differ are drawn side by side', async t => {
  const trace = temporary(t, 'a.json');
  fs.writeFileSync(trace, JSON.stringify([1000, 1015].map((dur, tid) => ({ph: 'X', name: 'a', pid: 1, tid, ts: 0, dur}))));
  const page = await open(t, 'summary', [trace]);
  const places = await page.$$eval('.histogram rect', bars => bars.map(bar => bar.x.baseVal.value));
  assert.equal(places.length, 2);
  assertNear(places[1], places[0], 2);
});

test('record writes the page of the run that it recorded', async t => {
  const shop = example('shop');
  const page = await open(t, 'record', ['-o', temporary(t, 'a.fxt'), '--budget', 'request:max<100ms', '--', shop], 3);
  assert.match((await texts(page, 'p.bad'))[0], /request:max<100ms FAILED/);
  assert.ok((await texts(page, '.waterfall td')).some(text => text.includes('12 × db_query')));
});

test('the page of a comparison puts each interval where its verdict says', async t => {
  const runs = (query, render) => Array.from({length: 10}, (_, run) => ({query: query + run, render: render + run, parse: 1000 + run}));
  const page = await open(t, 'compare', [saveRuns(t, runs(1000, 1000)), saveRuns(t, runs(1200, 900))], 3);
  assert.match((await texts(page, 'p.bad'))[0], /^Head is SLOWER: query \(p50 \+19\.9%\)$/);
  const [slower, faster, same] = await Promise.all(['slower', 'faster', 'same'].map(verdict => boxes(page, `.${verdict} .track > div`)));
  for (const [, interval, dot] of [slower, faster, same]) assertNear(dot.x + dot.width / 2, interval.x + interval.width / 2, 2);
  assert.ok(slower[1].x > right(slower[0]));
  assert.ok(right(faster[1]) < faster[0].x);
  const hues = await page.$$eval('.frame', frames => frames.map(frame => [frame.firstChild.textContent.split(' ')[0], frame.style.getPropertyValue('--hue')]));
  assert.deepEqual(hues.filter(([name]) => ['query', 'render'].includes(name)), [['query', '0'], ['render', '210']]);
  assert.ok(same[1].x > same[0].x, JSON.stringify(same));
  assert.ok(right(same[1]) < right(same[0]), JSON.stringify(same));
});

for (const command of ['summary', 'compare']) {
  test(`names stay text in the page of ${command}`, async t => {
    const span = ts => ({ph: 'X', name: MARKUP, cat: MARKUP, pid: 1, tid: 1, ts, dur: 100 - 2 * ts, args: {[MARKUP]: MARKUP}});
    const trace = temporary(t, '<img src=x>.json');
    fs.writeFileSync(trace, JSON.stringify([span(1), span(2), {ph: 'M', name: 'process_name', pid: 1, args: {name: MARKUP}}]));
    const page = await open(t, command, command === 'compare' ? [trace, trace] : [trace], command === 'compare' ? 4 : 0);
    assert.deepEqual(await page.$$('img, script, [onerror]'), []);
    assert.equal((await texts(page, '#spans td'))[0], MARKUP);
  });
}
