// Made-up runs for `compare`, in folders.
import fs from 'node:fs';
import path from 'node:path';
import {temporary} from './harness.mjs';

/** Each run maps a span's name to its duration in microseconds. The files are `PREFIX0001.json` and so on. */
export function saveRuns(t, runs, prefix = '') {
  const folder = temporary(t, 'runs');
  fs.mkdirSync(folder);
  runs.forEach((run, index) => {
    const spans = Object.entries(run).map(([name, dur], thread) => ({ph: 'X', name, pid: 1, tid: thread + 1, ts: 1, dur}));
    fs.writeFileSync(path.join(folder, `${prefix}${String(index + 1).padStart(4, '0')}.json`), JSON.stringify(spans));
  });
  return folder;
}

/** Lehmer's generator, so that a failure can be repeated. It gives numbers between 0 and 1. */
export function seededRandom(seed) {
  const MODULUS = 2 ** 31 - 1;
  return () => (seed = seed * 48271 % MODULUS) / MODULUS;
}
