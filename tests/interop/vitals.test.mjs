// INP, CLS, bytes and client-side routes, against the web-vitals package and in the panel.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import {assertNear, budgetFlags, cli, cliJson, printedObjects, recordCommand, until} from './harness.mjs';
import {findChromium, saveScreenshot} from './panel.mjs';
import {startViewer} from './viewer.mjs';

/** Each page has one fault, and only that page's budget on it fails. */
const BUDGETS = {
  'page.INP{route=/cart}:p75<200ms': false,
  'page.INP{route=/cart}:p75<60s': true,
  'page.CLS{route=/deals}:p75<0.1': false,
  'page.CLS{route=/cart}:p75<0.1': true,
  'page.bytes{route=/report}:max<400kB': false,
  'page.bytes{route=/}:max<400kB': true,
  'page.LCP{route=/report}:p75<400ms': false,
  'page.LCP{route=/report}:p75<60s': true,
};

// Runs in the front end.
async function readTracks() {
  const {TimelinePanel} = await import('./panels/timeline/timeline.js');
  const provider = TimelinePanel.TimelinePanel.instance().getFlameChart().getMainDataProvider();
  const data = provider.parsedTrace?.data;
  return data && {
    tracks: provider.timelineData().groups.map(group => group.name),
    longestInteractionMs: data.UserInteractions.longestInteractionEvent?.dur / 1000,
    screenshotCount: (data.Screenshots.screenshots ?? data.Screenshots.legacySyntheticScreenshots)?.length,
  };
}

test('the whole page agrees with web-vitals, is held to budgets, and is shown', async t => {
  const flags = ['--browsers', '--categories', '*,disabled-by-default-devtools.screenshot', ...budgetFlags(Object.keys(BUDGETS))];
  const {report, output, file} = await recordCommand(t, flags, ['node', 'vitals-pages.mjs'], {env: {BROWSER: findChromium()}});
  assert.deepEqual(Object.fromEntries(report.budgets.map(({budget, passed}) => [budget, passed])), BUDGETS, JSON.stringify(report.budgets));

  const [{vitals, handlerLine}] = printedObjects(output);
  const {spans, measures} = await cliJson(t, 'summary', file, '--by', 'route');
  const row = (name, route) => [...spans, ...measures].find(row => row.name === name && row.by.route === route);
  assertNear(row('page.INP', '/cart').maxNs / 1e6, vitals['/cart'].INP, 16);
  for (const [route, {LCP, CLS = 0, bytes}] of Object.entries(vitals)) {
    assertNear(row('page.LCP', route).maxNs / 1e6, LCP, 16);
    assertNear(row('page.CLS', route).max, CLS, 0.01);
    // Ours has the headers too.
    assertNear(row('page.bytes', route).max, bytes + 250, 250);
  }
  assertNear(row('page.bytes', '/report').max, 500_250, 250);
  assert.match((await cli(t, 'summary', file)).stdout, /\/deals .* MAIN/);
  const {slowest, findings} = await cliJson(t, 'explain', file, 'page.INP', '--where', 'route=/cart');
  assert.deepEqual([slowest[0].args.handler, findings.map(finding => finding.kind)], [`addToCart@cart:${handlerLine}`, ['blocking']]);

  const {page} = await startViewer(t, ['open', file]);
  const view = await until(() => page.evaluate(readTracks));
  await saveScreenshot(page, 'vitals');
  assert.ok(view.tracks.includes('Interactions'), JSON.stringify(view));
  assert.ok(view.screenshotCount > 0, JSON.stringify(view));
  assertNear(view.longestInteractionMs, vitals['/cart'].INP, 16);
});
