// The part of Node's preloaded script that looks after the program's children. It has the browsers among
// them traced, and keeps itself out of a Node that may not read it.
//
// It must never harm the program, so it prints nothing, throws nothing and keeps no process alive.
'use strict';

// Tests replace these with fakes.
const {setTimeout, clearTimeout} = require('timers');

/** With the five seconds that Puppeteer has waited, this is as long as Playwright waits. */
const KILL_DELAY_MS = 25_000;

/** @type {Map<number, import('child_process').ChildProcess>} The running browsers, by their process groups. */
const browsers = new Map();

/**
 * Chromium's headless shell, which is Playwright's usual browser, ignores CHROME_EXTRA_FLAGS.
 * @param {string[]} flags
 */
function addToBrowsers(flags) {
  const prototype = /** @type {any} */ (require('child_process').ChildProcess.prototype);
  const spawn = prototype.spawn;
  prototype.spawn = function (/** @type {{args?: unknown[]}} */ options) {
    const words = Array.isArray(options?.args) ? options.args : [];
    const has = (/** @type {string} */ flag) => words.some(word => typeof word === 'string' && word.startsWith(flag));
    if (!has('--remote-debugging-') || !has('--user-data-dir=')) return spawn.call(this, options);

    words.push(...flags);
    const result = spawn.call(this, options);
    const group = -this.pid;
    browsers.set(group, this);
    this.once('exit', () => browsers.delete(group));
    return result;
  };
}

/**
 * A traced browser takes just over five seconds to close, and Puppeteer kills one that takes five.
 * That kill alone is put off. The program's own kills, and those on a signal, happen at once.
 */
function letBrowsersClose() {
  const kill = process.kill;
  process.kill = function (pid, signal) {
    const browser = browsers.get(pid);
    if (!browser || !isCalledByCloseTimeout()) return kill.call(this, pid, signal);

    const killNow = () => {
      try {
        kill.call(process, pid, signal);
      } catch {
        // It has just exited.
      }
    };
    const timer = setTimeout(killNow, KILL_DELAY_MS).unref();
    process.once('exit', killNow);
    browser.once('exit', () => {
      clearTimeout(timer);
      process.off('exit', killNow);
    });
    return true;
  };
}

/** Nothing about a browser's processes shows that it is closing, so only the caller can tell. */
function isCalledByCloseTimeout() {
  const stack = String(new Error().stack);
  return stack.includes('Process.close') && !stack.includes('onDriverProcessSignal');
}

/** Under its permission model, Node before version 24 would refuse to start. `npm run` is a usual way to that. */
function stayOutOfRestrictedChildren() {
  const flag = `--require ${JSON.stringify(__filename)}`;
  const isRestricted = (/** @type {unknown} */ text) => /(^|[\s='"])--(experimental-)?permission([\s='"]|$)/.test(String(text));
  const prototype = /** @type {any} */ (require('child_process').ChildProcess.prototype);
  const spawn = prototype.spawn;
  prototype.spawn = function (/** @type {{args?: unknown[], envPairs?: string[]}} */ options) {
    const pairs = options?.envPairs ?? [];
    const index = pairs.findIndex(pair => pair.startsWith('NODE_OPTIONS='));
    if (index >= 0 && [pairs[index], ...options.args ?? []].some(isRestricted)) pairs[index] = pairs[index].replace(flag, '');
    return spawn.call(this, options);
  };
}

try {
  stayOutOfRestrictedChildren();
  const {CDP_TRACE_BROWSER_FLAGS} = process.env;
  if (CDP_TRACE_BROWSER_FLAGS) {
    addToBrowsers(CDP_TRACE_BROWSER_FLAGS.split(' '));
    letBrowsersClose();
  }
} catch {
  // This Node has frozen what we replace. The recorder reports the browsers that have no trace.
}
