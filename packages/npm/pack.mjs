// Usage: node pack.mjs RUST_TARGET BINARY_FOLDER OUTPUT_FOLDER
//
// Writes two tarballs: `cdp-trace`, which is only a wrapper, and the package that has this target's binary. The
// wrapper depends optionally on the package of every system, and npm installs the one that fits.
import {execFileSync, execSync} from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';

const ROOT = path.join(import.meta.dirname, '../..');

/** @typedef {{os: string, cpu: string, libc?: string}} Platform */

/** @type {Record<string, Platform>} */
const PLATFORMS = {
  'x86_64-unknown-linux-gnu': {os: 'linux', cpu: 'x64', libc: 'glibc'},
  'aarch64-unknown-linux-gnu': {os: 'linux', cpu: 'arm64', libc: 'glibc'},
  'x86_64-unknown-linux-musl': {os: 'linux', cpu: 'x64', libc: 'musl'},
  'aarch64-unknown-linux-musl': {os: 'linux', cpu: 'arm64', libc: 'musl'},
  'x86_64-apple-darwin': {os: 'darwin', cpu: 'x64'},
  'aarch64-apple-darwin': {os: 'darwin', cpu: 'arm64'},
  'x86_64-pc-windows-msvc': {os: 'win32', cpu: 'x64'},
  'x86_64-pc-windows-gnu': {os: 'win32', cpu: 'x64'},
};

/** @param {Platform} platform */
function packageName({os, cpu, libc}) {
  return `cdp-trace-${os}-${cpu}${libc === 'musl' ? '-musl' : ''}`;
}

/**
 * @param {object} manifest
 * @param {string[]} files
 * @param {string} outputFolder
 */
function pack(manifest, files, outputFolder) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  try {
    fs.writeFileSync(path.join(folder, 'package.json'), JSON.stringify(manifest, null, 2));
    for (const file of [...files, path.join(ROOT, 'LICENSE-APACHE'), path.join(ROOT, 'LICENSE-MIT')]) {
      fs.copyFileSync(file, path.join(folder, path.basename(file)));
    }
    // On Windows npm is a script, which needs a shell. The variable spares us quoting the folder for it.
    const env = {...process.env, npm_config_pack_destination: path.resolve(outputFolder)};
    execSync('npm pack --loglevel warn', {cwd: folder, env, stdio: 'inherit'});
  } finally {
    fs.rmSync(folder, {recursive: true});
  }
}

const [target, binaryFolder, outputFolder] = process.argv.slice(2);
const platform = PLATFORMS[target];
if (!platform) {
  throw new Error(`There is no npm package for ${target}, only for ${Object.keys(PLATFORMS).join(', ')}`);
}

const metadata = execFileSync('cargo', ['metadata', '--no-deps', '--format-version', '1'], {cwd: ROOT, encoding: 'utf8'});
const [{version, description, license, keywords}] = JSON.parse(metadata).packages;

fs.mkdirSync(outputFolder, {recursive: true});
pack({
  name: packageName(platform),
  version,
  description: `The cdp-trace command for ${target}. Install the package cdp-trace, which chooses this one`,
  license,
  os: [platform.os],
  cpu: [platform.cpu],
  libc: platform.libc && [platform.libc],
  // Yarn would otherwise keep the binary inside an archive.
  preferUnplugged: true,
}, [path.join(binaryFolder, platform.os === 'win32' ? 'cdp-trace.exe' : 'cdp-trace')], outputFolder);
pack({
  name: 'cdp-trace',
  version,
  description,
  license,
  keywords,
  bin: {'cdp-trace': 'cdp-trace.cjs'},
  engines: {node: '>=18'},
  optionalDependencies: Object.fromEntries(Object.values(PLATFORMS).map(other => [packageName(other), version])),
}, [path.join(import.meta.dirname, 'cdp-trace.cjs'), path.join(ROOT, 'README.md')], outputFolder);
