// The ratios and intervals of `compare`, against scipy's.
import assert from 'node:assert/strict';
import {execFile} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {cli, temporary} from './harness.mjs';
import {PYTHON} from './machine.mjs';
import {saveRuns, seededRandom} from './saved-runs.mjs';

const ERROR_RATE = 0.05;

/** The times have a long tail, as on a busy machine. With too few runs the command fails, and still prints its rows. */
async function compareRandomRuns(t, random, {baseCount, headCount, nameCount, paired}) {
  const names = Array.from({length: nameCount}, (_, index) => `span ${index}`);
  const run = typicalUs => Object.fromEntries(names.map(name => [name, Math.round(typicalUs / random() ** 0.2)]));
  const base = Array.from({length: baseCount}, () => run(1e8));
  const head = Array.from({length: headCount}, () => run(8e7));
  const prefix = paired ? 'round-' : '';
  const comparison = JSON.parse((await cli(t, 'compare', '--json', saveRuns(t, base, prefix), saveRuns(t, head, prefix)).catch(error => error)).stdout);
  assert.equal(comparison.paired, paired);
  const times = (runs, name) => runs.map(run => run[name]);
  // Each span's median and self time share the error rate.
  const errorRate = ERROR_RATE / (2 * nameCount);
  const medians = comparison.rows.filter(row => row.statistic === 'p50');
  return medians.map(row => ({row, paired, base: times(base, row.name), head: times(head, row.name), errorRate}));
}

test('every ratio and interval is the one that scipy gives', async t => {
  const random = seededRandom(20261226);
  const designs = [{baseCount: 7, headCount: 11, nameCount: 1, paired: false}, {baseCount: 10, headCount: 8, nameCount: 3, paired: false}];
  for (const count of [3, 6, 9, 20, 31, 100]) {
    for (const nameCount of [1, 12]) {
      designs.push(...[true, false].map(paired => ({baseCount: count, headCount: count, nameCount, paired})));
    }
  }
  const cases = [];
  for (const design of designs) cases.push(...await compareRandomRuns(t, random, design));
  const file = temporary(t, 'cases.json');
  fs.writeFileSync(file, JSON.stringify(cases));
  const {stdout} = await promisify(execFile)(PYTHON, [path.join(import.meta.dirname, 'scipy_intervals.py'), file]);
  assert.equal(stdout, '160 rows agree\n');
});
