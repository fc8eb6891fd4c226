// Drives the real DevTools Performance panel, in Chromium or Chrome from PATH. Written against
// Chromium 156: recording uses the panel's own buttons, but the result is read from the flame
// chart's objects, which are not a stable API.
import fs from 'node:fs';
import path from 'node:path';
import {setTimeout as sleep} from 'node:timers/promises';
import puppeteer from 'puppeteer-core';

export function findChromium(names = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable']) {
  for (const name of names) {
    for (const dir of (process.env.PATH ?? '').split(path.delimiter)) {
      if (fs.existsSync(path.join(dir, name))) return path.join(dir, name);
    }
  }
  throw new Error(`no ${names[0]} on PATH`);
}

export const findHeadlessShell = () => findChromium(['chromium-headless-shell', 'chrome-headless-shell']);

// Runs in the front end: defines window.probe, the only code here that touches DevTools' internals.
async function installProbe() {
  const timeline = await import('./panels/timeline/timeline.js');
  const panel = timeline.TimelinePanel.TimelinePanel.instance();
  const chart = panel.getFlameChart().getMainFlameChart();
  const provider = panel.getFlameChart().getMainDataProvider();
  const frame = () => new Promise(requestAnimationFrame);
  // Some tracks, such as a page's frames, are shown whole although they are never expanded.
  const collapsedTracks = () => provider.timelineData().groups.flatMap((group, i) => !group.expanded && chart.isGroupCollapsible(i) ? [i] : []);
  window.probe = {
    load: text => panel.loadFromFile(new File([text], 'trace.json')),
    state: () => panel.state,
    busy: () => Boolean(panel.statusDialog) && panel.state !== 'RecordingFailed',
    hasEntries: () => provider.timelineData().entryLevels.length > 0,
    // Resolves to whether everything is shown, and has stayed so for two frames.
    async showEverything() {
      for (const i of collapsedTracks()) chart.toggleGroupExpand(i);
      // The panel zooms in on the busiest stretch by itself; go back to the whole recording.
      const start = provider.minimumBoundary(), end = start + provider.totalTime();
      panel.getFlameChart().windowChanged(start, end, false);
      await frame();
      await frame();
      const width = chart.getCanvas().getBoundingClientRect().width;
      return chart.computePosition(start) >= 0 && chart.computePosition(end) <= width && collapsedTracks().length === 0;
    },
    // An entry can be in the chart's data and still not be drawn (for instance when the trace has no
    // usable time range), so count only those with a place on the canvas. Scrolling down is allowed.
    // Chance decides which functions are sampled and which spans are repeated among the slowest
    // requests, so both are kept out of the counts.
    drawn() {
      const {entryLevels, entryStartTimes, entryTotalTimes, groups} = provider.timelineData();
      const width = chart.getCanvas().getBoundingClientRect().width;
      const counts = new Map(), functions = new Set();
      for (let i = 0; i < entryLevels.length; i++) {
        const left = chart.computePosition(entryStartTimes[i]);
        const right = chart.computePosition(entryStartTimes[i] + (entryTotalTimes[i] || 0));
        if (!(right >= 0 && left <= width && chart.levelIsVisible(entryLevels[i]))) continue;
        const title = provider.entryTitle(i)?.replace(/\u200b$/, ''); // a server's escape for reserved names
        const event = provider.eventByIndex(i);
        if (event?.name === 'ProfileCall') functions.add(title);
        else if (!event?.['cdp-trace']?.decoration) counts.set(title, (counts.get(title) ?? 0) + 1);
      }
      const flows = provider.parsedTrace.data.Flows.flows.map(flow => flow.map(event => event.name).sort());
      return {tracks: groups.map(group => group.name), counts: [...counts], functions: [...functions], flows};
    },
  };
}

async function openPanel(page, target) {
  const address = encodeURIComponent(target.host + target.pathname + target.search);
  // A new profile would open a modal help box and a sidebar over its first trace.
  await page.evaluateOnNewDocument(() => {
    localStorage.setItem('hide-shortcuts-dialog-for-test', 'true');
    localStorage.setItem('disable-auto-show-rpp-sidebar-for-test', 'true');
  });
  await page.goto(`devtools://devtools/bundled/devtools_app.html?ws=${address}&panel=timeline`);
  await page.waitForSelector('.panel.timeline');
  await page.evaluate(installProbe);
}

async function waitUntil(page, what, test, timeout) {
  for (const deadline = Date.now() + timeout; !await page.evaluate(test); await sleep(100)) {
    if (await page.evaluate(() => probe.state()) === 'RecordingFailed') throw new Error('DevTools says "Recording failed"; the screenshot has its reason');
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}`);
  }
}

/** Opens a JSON trace in the panel; resolves to what the chart draws. */
export async function load(page, target, file) {
  await openPanel(page, target);
  await page.evaluate(text => probe.load(text), fs.readFileSync(file, 'utf8'));
  return readChart(page);
}

/** Presses Record, awaits `during`, presses Stop; resolves to what the chart draws. */
export async function record(page, target, during) {
  await openPanel(page, target);
  await pressRecordAndStop(page, during);
  return readChart(page);
}

/** For a panel that is open already. */
export async function pressRecordAndStop(page, during) {
  await page.evaluate(installProbe);
  await page.locator('pierce/devtools-button[jslog*="timeline.toggle-recording"]').click();
  await waitUntil(page, 'the recording to start', () => probe.state() === 'Recording', 15_000);
  await during();
  await page.locator('pierce/.timeline-status-dialog .stop-button devtools-button').click();
}

async function readChart(page) {
  await waitUntil(page, 'the trace to arrive', () => probe.state() === 'Idle', 60_000);
  // The panel reports Idle before it has parsed the trace; its progress dialog goes away after.
  await page.waitForFunction(() => !probe.busy(), {polling: 100, timeout: 120_000});
  await waitUntil(page, 'a flame chart (is the trace empty?)', () => probe.hasEntries(), 3_000);
  await waitUntil(page, 'the whole recording to be shown', () => probe.showEverything(), 15_000);
  return page.evaluate(() => probe.drawn());
}

export function launch(options = {}) {
  return puppeteer.launch({
    executablePath: findChromium(), headless: true, pipe: true, defaultViewport: {width: 1400, height: 900},
    args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update',
      '--disable-sync', '--lang=en-US', ...process.getuid?.() === 0 ? ['--no-sandbox'] : []],
    ...options,
  });
}

/** Launches a browser that is closed when the test ends. */
export async function launchForTest(t, options) {
  const browser = await launch(options);
  t.after(() => browser.close());
  return browser;
}

/** It saves one only if SCREENSHOTS names a folder. */
export async function saveScreenshot(page, name, options = {}) {
  if (process.env.SCREENSHOTS) await page.screenshot({path: path.join(process.env.SCREENSHOTS, `${name}.png`), ...options});
}
