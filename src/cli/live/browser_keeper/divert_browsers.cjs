// cdp-trace has Node load this under --browsers, on the systems that cannot preload a library. When the program starts
// a Chromium that it means to drive, this starts our stand-in instead, with the browser's path before its arguments.
//
// It must never harm the program, so it prints nothing and throws nothing.
'use strict';

const {existsSync} = require('fs');
const {basename, join} = require('path');

const STAND_IN = join(__dirname, process.platform === 'win32' ? 'cdp-trace-browser.exe' : 'cdp-trace-browser');

/** @param {{file: string, args: string[]}} options The first of the arguments is the program's name. */
function divert(options) {
  const {file, args: [, ...args]} = options;
  const isDriven = args.some(word => /^--remote-debugging-(port=|pipe)/.test(word));
  // A driver must see a wrong path fail as it would without us.
  const isThere = file === basename(file) || existsSync(file);
  // `preload/divert_browsers.rs` has the same names.
  if (/chrom|headless|edge|brave/i.test(basename(file)) && isDriven && isThere && existsSync(STAND_IN)) {
    Object.assign(options, {file: STAND_IN, args: [STAND_IN, file, ...args]});
  }
}

try {
  const prototype = /** @type {any} */ (require('child_process').ChildProcess.prototype);
  const spawn = prototype.spawn;
  prototype.spawn = function (/** @type {any} */ options) {
    if (typeof options?.file === 'string' && Array.isArray(options.args)) divert(options);
    return spawn.call(this, options);
  };
} catch {
  // This Node has frozen what we replace.
}
