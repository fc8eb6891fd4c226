#!/usr/bin/env node
// Runs the binary that npm installed for this system, as if it had been started directly.
'use strict';
const {spawn} = require('node:child_process');
const fs = require('node:fs');
const {constants} = require('node:os');

/** On Windows every process of the console gets Ctrl-C, and `kill` would end the binary at once. */
const IS_WINDOWS = process.platform === 'win32';
/** @type {NodeJS.Signals[]} */
const SIGNALS = IS_WINDOWS ? ['SIGINT', 'SIGBREAK'] : ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2'];
/** As a shell has it. */
const CANNOT_EXECUTE = 126;
const NOT_FOUND = 127;

/** @returns {string} This system, as the names of the packages spell it. */
function thisPlatform() {
  const platform = `${process.platform}-${process.arch}`;
  if (process.platform !== 'linux') return platform;
  const {header} = /** @type {{header: {glibcVersionRuntime?: string}}} */ (process.report.getReport());
  return header.glibcVersionRuntime ? platform : `${platform}-musl`;
}

/**
 * @param {number} status
 * @param {string} message
 * @returns {never}
 */
function fail(status, message) {
  console.error(`cdp-trace: ${message}`);
  process.exit(status);
}

/** @returns {string} */
function findBinary() {
  /** @type {{optionalDependencies: Record<string, string>}} */
  const {optionalDependencies} = require(`${__dirname}/package.json`);
  const platform = thisPlatform();
  const name = `cdp-trace-${platform}`;
  if (!(name in optionalDependencies)) {
    fail(NOT_FOUND, `there is no npm package for ${platform}. Build the command with \`cargo install cdp-trace\``);
  }
  try {
    return require.resolve(`${name}/cdp-trace${IS_WINDOWS ? '.exe' : ''}`);
  } catch {
    fail(NOT_FOUND, `the package ${name}, which has the command for this system, is not installed. npm leaves it out under ` +
      `--omit=optional, and so may a node_modules or a lock file from another system. Install cdp-trace again, with its optional dependencies`);
  }
}

/**
 * @param {string} binary
 * @param {string[]} args
 */
function runAsChild(binary, args) {
  // These come first, so that no signal can end this process and leave the child behind. A signal that was sent to the
  // whole group then reaches the child twice, which the binary takes for once.
  for (const signal of SIGNALS) {
    process.on(signal, () => IS_WINDOWS || child.kill(signal));
  }
  const child = spawn(binary, args, {stdio: 'inherit'});
  child.on('error', error => fail(CANNOT_EXECUTE, `cannot run ${binary}: ${error.message}`));
  child.on('exit', (status, signal) => {
    if (signal) {
      // A shell stops a script only if its command died of the signal.
      process.removeAllListeners(signal).kill(process.pid, signal);
    }
    process.exitCode = signal ? 128 + constants.signals[signal] : Number(status);
  });
}

const [binary, args] = [findBinary(), process.argv.slice(2)];
try {
  // Node aborts if `execve` fails.
  fs.accessSync(binary, fs.constants.X_OK);
} catch (error) {
  fail(CANNOT_EXECUTE, `cannot run the command: ${error}`);
}
// From 22.15 on, Node can become the binary, and nothing stands between that and its caller.
if (process.execve && !IS_WINDOWS) {
  // Node ignores this signal, and so then would the command. Removing its last listener gives it its default action.
  process.on('SIGXFSZ', () => {}).removeAllListeners('SIGXFSZ');
  process.execve(binary, [binary, ...args], process.env);
} else {
  runAsChild(binary, args);
}
