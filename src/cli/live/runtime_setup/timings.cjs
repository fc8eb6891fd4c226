// Turns the program's calls of performance.mark() and performance.measure() into trace events.
//
// It must never harm the program, so it prints nothing, throws nothing and keeps no process alive.
'use strict';

const {performance} = require('perf_hooks');
const {threadId} = require('worker_threads');
const {harmlessly} = require('./harmlessly.cjs');
const {nowNs} = require('./pipe.cjs');

const {apply} = Reflect;

const CATEGORY = 'node.perf.usertiming';
const MAX_LINE_BYTES = 4096;
/** Even with every character escaped, such a name leaves its line short enough. */
const MAX_NAME_LENGTH = 600;

/**
 * An entry's `detail` becomes its arguments, if it is JSON and fits.
 * @param {object} event
 * @param {unknown} detail
 */
function lineOf(event, detail) {
  try {
    const args = typeof detail === 'object' && !Array.isArray(detail) ? detail : {detail};
    const line = `${JSON.stringify({...event, args})}\n`;
    if (Buffer.byteLength(line) <= MAX_LINE_BYTES) return line;
  } catch {
    // It has a cycle or a BigInt.
  }
  return `${JSON.stringify({...event, args: {detail: '(too large, or not JSON)'}})}\n`;
}

/**
 * Has `report` called with each entry as it is made. An observer would hear of it only once the
 * event loop had turned, by when the process may have been killed.
 * @param {(entry: import('perf_hooks').PerformanceMark) => void} report
 */
function onEachEntry(report) {
  const prototype = Object.getPrototypeOf(performance);
  for (const method of ['mark', 'measure']) {
    prototype[method] = new Proxy(prototype[method], {
      apply(original, receiver, args) {
        const entry = /** @type {import('perf_hooks').PerformanceMark} */ (apply(original, receiver, args));
        harmlessly(() => report(entry));
        return entry;
      },
    });
  }
}

/**
 * @param {import('./pipe.cjs').Pipe} pipe
 * @param {() => void} afterEach It is called once an entry's line has been added to the pipe.
 */
function forwardTimings(pipe, afterEach) {
  const {pid} = process;
  // The recorder looks for the pid at the start of a line.
  const ids = {pid, tid: threadId === 0 ? pid : threadId};
  // The first call of this loads a module, which must not come between the two readings.
  performance.now();
  const originUs = Number(nowNs()) / 1000 - performance.now() * 1000;
  let isNamed = false;

  function addNames() {
    // With `node -e` that word is the program's first argument.
    const program = require('path').basename(!Reflect.has(process, '_eval') && process.argv[1] || 'node');
    if (threadId === 0) pipe.add(lineOf({...ids, ph: 'M', name: 'process_name'}, {name: program}));
    pipe.add(lineOf({...ids, ph: 'M', name: 'thread_name'}, {name: threadId === 0 ? 'main' : `worker ${threadId}`}));
    isNamed = true;
  }

  onEachEntry(entry => {
    const name = entry.name.slice(0, MAX_NAME_LENGTH);
    const event = {...ids, cat: CATEGORY, name, ts: originUs + entry.startTime * 1000};
    // Measures of concurrent work overlap, so they must not be taken to nest on their thread.
    const kind = entry.entryType === 'mark' ? {ph: 'I'} : {ph: 'X', dur: entry.duration * 1000, 'cdp-trace': {track: 'async'}};
    if (!isNamed) addNames();
    pipe.add(lineOf({...event, ...kind}, entry.detail));
    afterEach();
  });
}

module.exports = {forwardTimings};
