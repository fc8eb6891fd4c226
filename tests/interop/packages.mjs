// Packs the built command for npm, as packages/build does with the optimised one.
import {execFileSync} from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import {after} from 'node:test';
import {CLI, ROOT} from './harness.mjs';

/** Returns the folder of the tarballs, which is removed after the file's last test. */
export function packForNpm() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  after(() => fs.rmSync(folder, {recursive: true}));
  // It is then a quarter of the size, and so is packed much sooner.
  execFileSync('strip', ['-o', path.join(folder, 'cdp-trace'), CLI]);
  const target = execFileSync('rustc', ['--print', 'host-tuple'], {encoding: 'utf8'}).trim();
  execFileSync(process.execPath, [path.join(ROOT, 'packages/npm/pack.mjs'), target, folder, folder]);
  return folder;
}
