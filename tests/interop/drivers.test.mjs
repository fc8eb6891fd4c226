// However a test drives its browser, and however that ends, its pages are in the trace.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {recordCommand} from './harness.mjs';
import {IS_PORTABLE, NEEDS_LINUX} from './machine.mjs';
import {findChromium, findHeadlessShell} from './panel.mjs';

const BROWSERS = {'Chromium': findChromium(), 'the headless shell': findHeadlessShell()};

function record(t, command, BROWSER = BROWSERS.Chromium, flags = []) {
  return recordCommand(t, ['--browsers', '--budget', 'page.LCP{route=/visit}:max<60s', ...flags], command, {env: {BROWSER}});
}

const drive = way => [process.env.TEST_NODE_NEWEST || process.execPath, 'drivers.mjs', way];
const NEEDS_NEWEST_NODE = {skip: !process.env.TEST_NODE_NEWEST && 'it needs the newest Node'};
const NEEDS = {'puppeteer-newest': NEEDS_NEWEST_NODE, 'selenium': NEEDS_LINUX};

function assertWhole({code, report, rows, output}) {
  assert.deepEqual([code, report.lostEventCount, rows['page.LCP']?.count], [0, 0, 1], `${report.notices.join('\n')}\n${output}`);
}

for (const way of ['playwright', 'puppeteer', 'puppeteer-newest', 'selenium', 'killed', 'left-running']) {
  for (const [name, browser] of Object.entries(BROWSERS)) {
    test(`${way}, with ${name}, gives a whole trace`, NEEDS[way] ?? {}, async t => assertWhole(await record(t, drive(way), browser)));
  }
}

test('a browser that ChromeDriver starts is a loss where it cannot be recorded', {skip: !IS_PORTABLE && 'Linux records it'}, async t => {
  const {code, report} = await record(t, drive('selenium'));
  assert.match(report.notices.join('\n'), /Browsers that gave no trace: 1/);
  assert.deepEqual([code, report.lostEventCount], [3, 1]);
});

test("a test's own trace and ours both have the page", async t => {
  const run = await record(t, drive('own-trace'));
  assertWhole(run);
  assert.match(run.output, /Own paints: 1/);
});

test("Lighthouse's LCP is ours", NEEDS_NEWEST_NODE, async t => {
  const run = await record(t, drive('lighthouse'));
  assert.equal(run.code, 0, `${run.report.notices.join('\n')}\n${run.output}`);
  const [ownMs, {p50Ns, maxNs}] = [/Own LCP: (.*)/.exec(run.output)[1], run.rows['page.LCP']];
  assert.ok([p50Ns, maxNs].some(ns => Math.abs(ns / 1e6 - ownMs) < 1), `${ownMs} ms in ${[p50Ns, maxNs]}`);
});

test("a notice says that Playwright's own tracing is in the figures", async t => {
  const notices = async way => (await record(t, drive(way))).report.notices.join('\n');
  assert.match(await notices('playwright-tracing'), /Playwright/);
  assert.doesNotMatch(await notices('playwright'), /Playwright/);
});

test('a browser that crashes or never starts passes no budget', async t => {
  for (const [command, notice, lostCount] of [[drive('crashed'), /trace is not whole/, 1], [['true'], /started no Chromium/, 0]]) {
    const {code, report} = await record(t, command);
    assert.match(report.notices.join('\n'), notice);
    assert.deepEqual([code, report.lostEventCount], [3, lostCount]);
  }
});
