// Real Node and real Chromium as targets.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import fs from 'node:fs';
import readline from 'node:readline';
import {test} from 'node:test';
import {budgetFlags, cli, launchProcess, recordCommand, startDaemon, temporary} from './harness.mjs';
import {NEEDS_SAMPLING} from './machine.mjs';
import {launchForTest, record, saveScreenshot} from './panel.mjs';
import {query} from './perfetto.mjs';

const NODE_PROGRAM = `require('readline').createInterface({input: process.stdin}).on('line', name => {
  console.time(name);
  setTimeout(() => console.timeEnd(name), 5);
})`;

async function startNode(t, flag = '--inspect', program = NODE_PROGRAM) {
  const child = launchProcess(t, process.execPath, [`${flag}=127.0.0.1:0`, '-e', program]);
  const [line] = await once(readline.createInterface({input: child.stderr}), 'line');
  return {child, host: new URL(line.match(/ws:\S+/)[0]).host, async work(name) {
    child.stdin.write(`${name}\n`);
    await once(child.stdout, 'data');
  }};
}

async function startBrowser(t) {
  const browser = await launchForTest(t, {pipe: false});
  return {page: await browser.newPage(), host: new URL(browser.wsEndpoint()).host};
}

/** The page is a Rust program's, and fetches from it. */
async function startSite(daemon) {
  const port = await (await daemon.join('backend')).ask('http');
  return async page => {
    await page.goto(`http://127.0.0.1:${port}/`);
    await page.waitForFunction('document.title === "fetched"');
  };
}

test('Node is traced, and its exit loses nothing', async t => {
  const node = await startNode(t), daemon = await startDaemon(t, '--attach', node.host), file = temporary(t, 'a.pftrace');
  const timers = async () => (await query(t, fs.readFileSync(file), {all: "select name from slice where name like 'time::%' and dur > 1e6"})).all;
  await daemon.cli('start', '--target', 'node@', '-o', file);
  await node.work('first');
  assert.match((await daemon.cli('snapshot')).stderr, /delivers only at the end/);
  assert.doesNotMatch((await daemon.cli('stop')).stderr, /not whole|Lost/);
  assert.deepEqual(await timers(), ['time::first']);

  await daemon.cli('start', '-o', file);
  await node.work('last');
  node.child.stdin.end();
  await once(node.child, 'exit');
  await daemon.cli('stop');
  assert.deepEqual(await timers(), ['time::last']);
});

/** Records a program that waits at its start, until it exits. Resolves to the summary. */
async function recordPausedNode(t, program, ...flags) {
  const node = await startNode(t, '--inspect-brk', program);
  node.child.stdout.resume();
  const waitForExit = ['sh', '-c', 'while kill -0 $0 2>&-; do sleep 0.05; done', String(node.child.pid)];
  const run = await recordCommand(t, ['--attach', node.host, ...flags], waitForExit, {name: 'trace.pftrace'});
  assert.equal(run.report.lostEventCount, 0, run.report.notices.join());
  return run;
}

test('a paused Node runs, and no name or amount of events spoils its trace', async t => {
  const {rows} = await recordPausedNode(t, `const time = name => { console.time(name); console.timeEnd(name); };
    time('GET "/users"');
    for (let i = 0; i < 40000; i++) time('x'.repeat(150));
    Promise.resolve().then(() => {});`);
  assert.deepEqual([rows['time::GET "/users"'].count, rows[`time::${'x'.repeat(150)}`].count], [1, 40000]);
  assert.deepEqual(Object.keys(rows).filter(name => name.startsWith('PROMISE')), []);
});

test('an attached Node gives samples and promises on request', NEEDS_SAMPLING, async t => {
  const program = `(function spin() { for (const end = Date.now() + 300; Date.now() < end;); })();
    Promise.resolve().then(() => {});`;
  const {rows, report} = await recordPausedNode(t, program, '--sample', '--categories', '*,node.async_hooks');
  assert.ok(rows.PROMISE_CALLBACK);
  assert.ok(report.functions.find(row => row.name === 'spin').totalNs > 50e6);
});

test('every tab of an attached browser is recorded, and a span that never ends says so', async t => {
  const {page, host} = await startBrowser(t), daemon = await startDaemon(t, '--attach', host), visit = await startSite(daemon);
  const file = temporary(t, 'a.fxt');
  await daemon.cli('start', '-o', file);
  await visit(page);
  await visit(await (await page.browser().createBrowserContext()).newPage());
  await daemon.cli('stop');
  const budgets = ['page.load:count<=2', 'page.load:count<2', 'PageLoadMetrics.NavigationToLargestContentfulPaint:max<1ns', 'RunTask:max<1ns'];
  const {stdout} = await cli(t, 'summary', file, '--json', ...budgetFlags(budgets)).catch(error => error);
  const {budgets: verdicts, spans} = JSON.parse(stdout);
  assert.deepEqual(verdicts.map(verdict => verdict.passed), [true, false, false, false]);
  assert.match(verdicts[3].reason, /max is at least .* breaks the limit/);
  assert.ok(spans.every(row => row.name !== 'REQUEST_ALIVE'));
});

test('an upstream that is lost or down is reported', async t => {
  const node = await startNode(t), daemon = await startDaemon(t, '--attach', node.host), cdp = await daemon.connect();
  const file = temporary(t, 'a.json');
  await daemon.cli('start', '--target', 'node@', '-o', file);
  node.child.kill('SIGKILL');
  await once(node.child, 'exit');
  assert.match((await daemon.cli('stop')).stderr, /Lost 1\. .*is not whole: the connection was lost/s);

  const {error} = await cdp.send('Recording.startRecording', {targetQuery: {stringMatcher: 'node@'}, outputFile: 'a.json'});
  assert.equal(error.data, 'TARGET_PROXY_OPEN');
  await daemon.cli('start', '-o', file);
  assert.match((await daemon.cli('stop')).stderr, /Notice: Cannot trace 127.0.0.1:\d+: Connection refused/);
});

test('a page load and its backend are on one clock', async t => {
  const {page, host} = await startBrowser(t), daemon = await startDaemon(t, '--attach', `http://${host}`);
  const visit = await startSite(daemon), [json, proto] = ['a.json', 'a.pftrace'].map(name => temporary(t, name));
  for (const file of [json, proto]) {
    await daemon.cli('start', '-o', file);
    await visit(page);
    assert.doesNotMatch((await daemon.cli('stop')).stderr, /Lost/);
    const inside = `select count(*) from slice f join slice r on f.ts < r.ts and r.ts + r.dur < f.ts + f.dur
      where f.name = 'fetch api' and r.name = 'GET /api'`;
    assert.deepEqual(await query(t, fs.readFileSync(file), {inside}), {inside: ['1']});
  }
  const events = JSON.parse(fs.readFileSync(json)).traceEvents;
  assert.ok(events.some(it => it.name === 'TracingStartedInBrowser' && it.args.data.frames));
  assert.ok(events.some(it => it.name === 'RunTask' && 'tts' in it));
});

test('DevTools shows a browser as a page, alone and with its backend', async t => {
  const {page, host} = await startBrowser(t), daemon = await startDaemon(t, '--attach', host), visit = await startSite(daemon);
  const viewer = await launchForTest(t);
  const targets = await (await fetch(`${daemon.url}/json/list`)).json();
  async function draw(title) {
    const panel = await viewer.newPage(), target = targets.find(it => it.title.startsWith(title));
    const drawn = await record(panel, new URL(target.webSocketDebuggerUrl), () => visit(page));
    await saveScreenshot(panel, title);
    return {tracks: drawn.tracks, names: drawn.counts.map(([name]) => name)};
  }
  const alone = await draw('chrome@');
  assert.ok(alone.tracks.some(name => name.startsWith('Main — http://127.0.0.1')), alone.tracks.join());
  const {names, tracks} = await draw('all');
  assert.ok(tracks.some(name => name.startsWith('Main — http://127.0.0.1')), tracks.join());
  assert.ok(['GET /api', 'fetch api', 'Parse HTML'].every(name => names.includes(name)), names.join());
});
