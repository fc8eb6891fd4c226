// Unchanged Puppeteer and Playwright scripts that launch their own browsers, with real backends.
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {CLI, ROOT, budgetFlags, cli, cliJson, example, printedObjects, recordCommand, temporary, temporaryFolder, until} from './harness.mjs';
import {PYTHON} from './machine.mjs';
import {findChromium, findHeadlessShell, saveScreenshot} from './panel.mjs';
import {startViewer} from './viewer.mjs';

const PROJECT = path.join(import.meta.dirname, 'storefront');
const RUST_BACKEND = example('storefront');
const OTEL_BACKEND = `${PYTHON} ${path.join(PROJECT, 'backend.py')}`;
const HEADLESS_SHELL = findHeadlessShell();
const PUPPETEER = ['node', 'visit.mjs'];
/** The page's long task alone takes 80 ms, and the query 20. */
const BUDGETS = {'page.LCP:p95<60s': true, 'page.LCP:p95<100ms': false, 'checkout:p95<60s': true, 'checkout:p95<20ms': false};
const BUDGET_FLAGS = budgetFlags(Object.keys(BUDGETS));

function environment(t, overrides) {
  return {BROWSER: findChromium(), BACKEND: RUST_BACKEND, RESULTS_DIR: temporary(t, 'results'), ...overrides};
}

function record(t, flags, command, overrides = {}) {
  return recordCommand(t, ['--browsers', ...flags], command, {cwd: PROJECT, env: environment(t, overrides)});
}

function assertBudgetsJudged({code, report}) {
  assert.deepEqual(Object.fromEntries(report.budgets.map(({budget, passed}) => [budget, passed])), BUDGETS, report.notices.join('\n'));
  assert.equal(code, 3);
}

/** Resolves to the names on the way from each page load to its query. */
async function pathsToQuery(t, file) {
  const pathIn = group => group.name === 'db_query' ? [group.name] : group.children.map(pathIn).filter(Boolean).map(rest => [group.name, ...rest])[0];
  const {slowest} = await cliJson(t, 'explain', file, 'page.LCP');
  return slowest.map(load => pathIn(load)?.join(' > '));
}

const PATH_TO_QUERY = 'page.LCP > page.request > request > checkout > db_query';

test("Puppeteer's tabs give the figures of their own observers, and lead to the query", async t => {
  const run = await record(t, BUDGET_FLAGS, [...PUPPETEER, '--tabs', '2']);
  assertBudgetsJudged(run);
  const observed = printedObjects(run.output);
  for (const name of ['page.LCP', 'page.FCP', 'page.load']) {
    const [least, most] = observed.flatMap(page => page[name]).sort((a, b) => a - b);
    const {count, p50Ns, maxNs} = run.rows[name];
    assert.equal(count, 2);
    assert.ok(Math.abs(p50Ns / 1e6 - least) < 20, `${name}: ${[p50Ns, least, maxNs, most]}`);
    assert.ok(Math.abs(maxNs / 1e6 - most) < 20, `${name}: ${[p50Ns, least, maxNs, most]}`);
  }

  // A busy machine makes more long tasks, also once the page has stopped observing.
  const json = temporary(t, 'trace.json');
  await cli(t, 'convert', run.file, '-o', json);
  const text = fs.readFileSync(json, 'utf8');
  const tasksMs = JSON.parse(text).traceEvents.filter(event => event.name === 'page.longTask').map(event => event.dur / 1000);
  for (const ms of observed.flatMap(page => page['page.longTask'])) assert.ok(tasksMs.some(own => Math.abs(own - ms) < 20), `${ms} in ${tasksMs}`);
  assert.doesNotMatch(text, /User-Agent|chrome:\/\//);

  const [proto, forPanel] = [temporary(t, 'trace.pftrace'), temporary(t, 'panel.json')];
  await cli(t, 'convert', run.file, '-o', proto);
  await cli(t, 'convert', run.file, '--flavor', 'devtools', '-o', forPanel);
  const figures = rows => rows.map(({name, count, totalNs, selfNs, p95Ns}) => [name, count, totalNs, selfNs, p95Ns]);
  for (const file of [run.file, json, proto, forPanel]) {
    assert.deepEqual(figures((await cliJson(t, 'summary', file)).spans), figures(run.report.summary), file);
    assert.deepEqual(await pathsToQuery(t, file), [PATH_TO_QUERY, PATH_TO_QUERY], file);
  }
});

test('a traceparent alone leads Puppeteer to an OpenTelemetry backend', async t => {
  const traceparent = `00-${'ab'.repeat(16)}-${'cd'.repeat(8)}-01`;
  const run = await record(t, BUDGET_FLAGS, [...PUPPETEER, '--traceparent', traceparent], {BACKEND: OTEL_BACKEND});
  assertBudgetsJudged(run);
  assert.deepEqual(await pathsToQuery(t, run.file), [PATH_TO_QUERY]);
});

for (const [name, overrides] of [['Rust', {BROWSER: HEADLESS_SHELL}], ['OpenTelemetry', {BACKEND: OTEL_BACKEND}]]) {
  test(`Playwright's two workers are held to budgets, with a backend in ${name}`, async t => {
    const run = await record(t, BUDGET_FLAGS, ['npx', 'playwright', 'test'], overrides);
    assert.match(run.output, /using 2 workers.*2 passed/s);
    assertBudgetsJudged(run);
    assert.deepEqual([run.rows['page.LCP'].count, run.rows.checkout.count], [2, 2]);
  });
}

test('a redirect leads to each of its handlers, and requests that hang count with their time', async t => {
  const {rows, report, file} = await record(t, [], ['node', '../detours.mjs']);
  const explain = async name => (await cliJson(t, 'explain', file, name, '--top', '9')).slowest;
  const load = (await explain('page.LCP')).find(load => !load.args.url.endsWith('/never'));
  const requests = load.children.filter(group => group.name === 'page.request');
  assert.match(load.args.url, /\/new$/);
  assert.deepEqual(requests.map(request => request.children.map(group => group.name)), [['GET /old'], ['GET /new']]);

  const hanging = (await explain('page.request')).filter(request => request.durationNs > 1e9 && !request.args.url.endsWith('/old'));
  assert.deepEqual(hanging.map(request => new URL(request.args.url).pathname).sort(), ['/never', '/stalls']);
  assert.match(report.notices.join(), /before their server had answered.*\/never/);
  // The test's own script is no task of the page's.
  assert.ok(!(rows['page.longTask']?.maxNs >= 1e9));
});

const PAGE_ROWS = ['page.LCP', 'page.FCP', 'page.load', 'page.longTask', 'page.request'];

/** Resolves to the run, with a function that gives the spans of a row whose URLs have a path and query. */
async function recordPages(t, names) {
  const run = await record(t, budgetFlags(PAGE_ROWS.map(name => `${name}:max<600s`)), ['node', '../awkward-pages.mjs', ...names]);
  const byName = {};
  for (const name of PAGE_ROWS) {
    byName[name] = (await cliJson(t, 'explain', run.file, name, '--top', '999')).slowest;
  }
  const spans = (name, address) => byName[name].filter(span => (span.args.url ?? '').endsWith(address));
  return {...run, spans};
}

test('a paint, a load, a task or a request whose end was not seen passes no budget', async t => {
  const {report, rows, spans} = await recordPages(t, ['plain', 'blank', 'transparent', 'blocked', 'never', 'abandons', 'frozen']);
  for (const [name, address] of [
    ['page.LCP', '/blank'], ['page.FCP', '/blank'], ['page.LCP', '/transparent'], ['page.LCP', '/blocked'], ['page.load', '/blocked'],
    ['page.LCP', '/never'], ['page.longTask', '/frozen'], ['page.request', '/never?abandoned'],
  ]) {
    assert.equal(spans(name, address).filter(span => span.unfinished).length, 1, `${name} of ${address}`);
  }
  assert.match(report.notices.join('\n'), /before they had painted.*\/blank/);
  assert.equal(rows.abandoned.unfinished, 1);
  assert.deepEqual(report.budgets.filter(budget => budget.passed), []);
});

test('healthy pages that are awkward to measure pass, with their right figures', async t => {
  const {report, output, spans} = await recordPages(t, [
    'plain', 'canvas', 'sends-on', 'download', 'no-content', 'prerender', 'inserted-script', 'other-site-frame',
    'unread-response', 'cached', 'service-worker',
  ]);
  assert.deepEqual(report.budgets.filter(budget => !budget.passed), [], report.notices.join('\n'));

  const [{lcpMs}] = printedObjects(output);
  const [{durationNs}] = spans('page.LCP', '/item');
  assert.ok(Math.abs(durationNs / 1e6 - lcpMs) < 20, `${durationNs} ns and ${lcpMs} ms`);
  assert.deepEqual(spans('page.LCP', '/unused'), []);

  // Each of these pages has one script that runs for 700 ms.
  for (const address of ['/inserted-script', '/cached']) {
    assert.ok(spans('page.longTask', address).some(task => task.durationNs >= 700e6), address);
  }
  // The other site's frame is in a process that has no page.
  assert.deepEqual(spans('page.longTask', '').filter(task => !task.args.url), []);

  assert.deepEqual(spans('page.request', '/ping').map(request => Boolean(request.unfinished)), [false]);
  assert.equal(spans('page.request', '/through-worker').length, 1);
});

test("a popup's LCP is that of its own observer", async t => {
  const {output, file} = await record(t, [], ['node', '../popup.mjs']);
  const [{lcpMs}] = printedObjects(output);
  const {slowest} = await cliJson(t, 'explain', file, 'page.LCP');
  const {durationNs} = slowest.find(load => load.args.url.endsWith('/popup'));
  assert.ok(Math.abs(durationNs / 1e6 - lcpMs) < 20, `${durationNs} ns and ${lcpMs} ms`);
});

test('a request whose span the SDK never sent gets a notice, live and from the file', async t => {
  const {report, file} = await record(t, [], [...PUPPETEER, '--tabs', '2'], {BACKEND: OTEL_BACKEND, EXPORTED_CHECKOUTS: '1'});
  const notice = /no span in the backend.*: 1\./;
  assert.match(report.notices.join('\n'), notice);
  assert.match((await cli(t, 'summary', file)).stderr, notice);
});

// Runs in the front end.
async function readPageView() {
  const {TimelinePanel} = await import('./panels/timeline/timeline.js');
  const view = TimelinePanel.TimelinePanel.instance().getFlameChart();
  const titlesIn = (provider, chart) => Array.from(provider.timelineData().entryLevels.keys()).filter(index => {
    const {entryLevels, entryStartTimes} = provider.timelineData();
    const left = chart.computePosition(entryStartTimes[index]);
    return chart.levelIsVisible(entryLevels[index]) && left >= 0 && left < chart.getCanvas().clientWidth;
  }).map(index => provider.entryTitle(index));
  const trace = view.getMainDataProvider().parsedTrace;
  return trace && {
    network: titlesIn(view.getNetworkDataProvider(), view.getNetworkFlameChart()),
    main: titlesIn(view.getMainDataProvider(), view.getMainFlameChart()),
    markers: trace.data.PageLoadMetrics.allMarkerEvents.map(event => event.name),
    longTaskCount: trace.data.Warnings.perWarning.get('LONG_TASK')?.length,
  };
}

/** Returns a copy of the project, a function that runs a shell script in it, and the scripts of a guide. */
function followGuide(t, name, overrides) {
  const folder = temporaryFolder(t);
  fs.cpSync(PROJECT, folder, {recursive: true});
  fs.symlinkSync(path.join(import.meta.dirname, 'node_modules'), path.join(folder, 'node_modules'));
  const env = {...process.env, ...environment(t, {BROWSER: HEADLESS_SHELL, ...overrides}), PATH: `${path.dirname(CLI)}:${process.env.PATH}`};
  const run = script => promisify(execFile)('sh', ['-ec', script], {cwd: folder, env}).catch(error => error);
  const guide = fs.readFileSync(path.join(ROOT, 'docs', name), 'utf8');
  return {folder, run, scripts: [...guide.matchAll(/```sh\n(.*?)```/gs)].map(match => match[1])};
}

test("the job that opens the guide to CI judges a suite's counts, INP and LCP", async t => {
  const {folder, run, scripts} = followGuide(t, 'ci.md', {BACKEND: OTEL_BACKEND});
  fs.writeFileSync(path.join(folder, 'report.spec.mjs'), `import {test} from '@playwright/test';
    test('report', async ({page}) => {
      await page.goto('http://127.0.0.1:' + process.env.PORT + '/report');
      await page.getByText('Thank you').click();
    });`);
  // Whether the budgets pass depends on the machine.
  const {stderr} = await run(scripts[0]);
  assert.match(stderr, /Wrote the baseline counts.txt: 3 tests.*page.INP\S+ \w+: p75 is .*page.LCP\S+ \w+: p75 is .*counts.txt passed: no count rose in 3 tests/s);
  assert.match(fs.readFileSync(path.join(folder, 'counts.txt'), 'utf8'), /report\n {2}checkout: 1\n {2}db_query: 1\n {2}page.bytes: \d+\n {2}page.request: 2\n {2}request: 2\n/);
});

test('the guide works: a budget, the panel, and a comparison that finds 100 ms in the backend', async t => {
  const {folder, run, scripts: [recording, explaining, opening, comparing, ...others]} = followGuide(t, 'full-stack.md');
  assert.deepEqual(others, []);

  // Whether these budgets pass depends on the machine.
  assert.match((await run(recording)).stderr, /Budget page.LCP\S+ \w+: p95 is .*Budget checkout\S+ \w+: p95 is /s);
  assert.match((await run(explaining)).stdout, /1\. page\.LCP url=.*page\.request/s);

  const {page, child, exited} = await startViewer(t, opening.trim().split(' ').slice(1), {cwd: folder});
  const isComplete = view => view?.network.some(title => title?.startsWith('checkout')) && view.main.includes('db_query');
  await until(async () => isComplete(await page.evaluate(readPageView)));
  const view = await page.evaluate(readPageView);
  await saveScreenshot(page, 'full-stack');
  assert.ok(view.main.includes('page.LCP'), JSON.stringify(view));
  assert.ok(view.markers.includes('largestContentfulPaint::Candidate'), JSON.stringify(view));
  assert.ok(view.longTaskCount > 0, JSON.stringify(view));
  child.kill();
  await exited;

  for (const side of ['base', 'head']) fs.cpSync(PROJECT, path.join(folder, side), {recursive: true});
  fs.appendFileSync(path.join(folder, 'head/playwright.config.mjs'), "process.env.EXTRA_MS = '100';\n");
  const {code, stdout, stderr} = await run(`${comparing.trim()} --json`);
  assert.equal(code, 3, stderr);
  const {rows} = JSON.parse(stdout);
  const rank = name => rows.findIndex(row => row.name === name);
  assert.equal(rows[rank('checkout')].verdict, 'slower');
  assert.ok(rows[rank('page.LCP')].ratio > 1);
  const firstPageRank = rows.findIndex(row => /^page\.(LCP|FCP|load|request)$/.test(row.name));
  assert.equal(rank('db_query'), 0, rows.map(row => row.name).join());
  assert.ok(rank('checkout') < firstPageRank, rows.map(row => row.name).join());
});
