// How much longer browser tests take under `record --browsers`, and whether it sees every page.
import {execFile} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import os from 'node:os';
import path from 'node:path';
import {promisify} from 'node:util';
import {findChromium, findHeadlessShell} from '../../tests/interop/panel.mjs';
import {TARGET_DIR, median} from './processes.mjs';

const PAIRS = 5;
const LAUNCHES = 10;
const INTEROP = path.join(import.meta.dirname, '../../tests/interop');

const run = promisify(execFile);

/** Each launch is a new Node, which starts a browser and visits one tiny page. */
const launches = driver => ({
  folder: INTEROP,
  command: ['sh', '-ec', `for launch in $(seq ${LAUNCHES}); do node drivers.mjs ${driver}; done`],
  pages: LAUNCHES,
});
const WORKLOADS = {
  'A suite of 200 Playwright tests': {
    folder: path.join(INTEROP, 'suites'),
    command: ['node', 'backend.mjs', 'npx', 'playwright', 'test'],
    pages: 10,
    findBrowser: findHeadlessShell,
  },
  'Launches of the headless shell by Playwright': {...launches('playwright'), findBrowser: findHeadlessShell},
  'Launches of Chromium by Puppeteer': launches('puppeteer'),
};

async function measure({folder, command, pages, findBrowser = findChromium}, scratch, collectorUrl) {
  const env = {...process.env, BROWSER: findBrowser(), RESULTS_DIR: path.join(scratch, 'results')};
  async function timed([program, ...args], variables) {
    const started = performance.now();
    await run(program, args, {cwd: folder, env: {...env, ...variables}});
    return performance.now() - started;
  }
  const [cdpTrace, trace] = [path.join(TARGET_DIR, 'release/cdp-trace'), path.join(scratch, 'trace.fxt')];
  const ratios = [];
  let missed = 0;
  for (let pair = 0; pair < PAIRS; pair++) {
    const alone = await timed(command, {OTEL_EXPORTER_OTLP_ENDPOINT: collectorUrl});
    ratios.push(await timed([cdpTrace, 'record', '--browsers', '-o', trace, '--', ...command]) / alone);
    const {spans} = JSON.parse((await run(cdpTrace, ['summary', trace, '--json'])).stdout);
    missed += pages - (spans.find(row => row.name === 'page.load')?.count ?? 0);
  }
  return {ratio: median(ratios), missed, pages: PAIRS * pages};
}

export async function measureBrowsers() {
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  // The suite's backend fails unless something takes its spans.
  const collector = http.createServer((request, response) => request.resume().on('end', () => response.end())).listen(0, '127.0.0.1');
  await once(collector, 'listening');
  const results = [];
  for (const [name, workload] of Object.entries(WORKLOADS)) {
    results.push({name, ...await measure(workload, scratch, `http://127.0.0.1:${collector.address().port}`)});
  }
  collector.close();
  fs.rmSync(scratch, {recursive: true});
  return results;
}
