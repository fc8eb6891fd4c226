// How much longer browser tests take under `record --browsers`, and whether it sees every page.
import {execFileSync} from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import {findChromium} from '../../tests/interop/panel.mjs';
import {TARGET, median} from './processes.mjs';

const PAIRS = 5;
const LAUNCHES = 10;
const INTEROP = path.join(import.meta.dirname, '../../tests/interop');
const HEADLESS_SHELL = ['chromium-headless-shell', 'chrome-headless-shell'];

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
    browser: HEADLESS_SHELL,
  },
  'Launches of the headless shell by Playwright': {...launches('playwright'), browser: HEADLESS_SHELL},
  'Launches of Chromium by Puppeteer': launches('puppeteer'),
};

function measure({folder, command, pages, browser}, scratch) {
  const env = {...process.env, BROWSER: findChromium(browser), RESULTS_DIR: path.join(scratch, 'results')};
  function timed(program, ...args) {
    const started = performance.now();
    execFileSync(program, args, {cwd: folder, env, stdio: 'ignore'});
    return performance.now() - started;
  }
  const [cdpTrace, trace] = [path.join(TARGET, 'release/cdp-trace'), path.join(scratch, 'trace.fxt')];
  const ratios = [];
  let missed = 0;
  for (let pair = 0; pair < PAIRS; pair++) {
    ratios.push(timed(cdpTrace, 'record', '--browsers', '-o', trace, '--', ...command) / timed(...command));
    const {spans} = JSON.parse(execFileSync(cdpTrace, ['summary', trace, '--json'], {stdio: ['ignore', 'pipe', 'ignore']}));
    missed += pages - (spans.find(row => row.name === 'page.load')?.count ?? 0);
  }
  return {ratio: median(ratios), missed, pages: PAIRS * pages};
}

export function measureBrowsers() {
  const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  try {
    return Object.entries(WORKLOADS).map(([name, workload]) => ({name, ...measure(workload, scratch)}));
  } finally {
    fs.rmSync(scratch, {recursive: true});
  }
}
