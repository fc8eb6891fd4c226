// cdp-trace has Node load this before a program that it records. It passes on the program's calls of
// performance.mark() and performance.measure().
//
// It must never harm the program. So it prints nothing, throws nothing, keeps no process alive, and
// waits only at exit.
'use strict';

// Tests replace these with fakes.
const {openSync, writeSync, constants} = require('fs');
const {setTimeout} = require('timers');

const CATEGORY = 'node.perf.usertiming';
/** The kernel does not mix a write of up to this size with another process's. */
const MAX_WRITE_BYTES = 4096;
/** Even with every character escaped, such a name leaves its line short enough. */
const MAX_NAME_LENGTH = 600;
const MAX_BACKLOG_BYTES = 64 << 20;
const RETRY_MS = 2;
const EXIT_TIMEOUT_MS = 6000;

/** Writes lines to the named pipe, and keeps those for which it has no room yet. */
class Pipe {
  /** @param {string} path */
  constructor(path) {
    this.descriptor = openSync(path, constants.O_WRONLY | constants.O_NONBLOCK);
    /** @type {string[]} Each is one write. */
    this.backlog = [];
    this.backlogBytes = 0;
    this.droppedCount = 0;
    this.isRetryDue = false;
  }

  /** @param {string} line */
  add(line) {
    const bytes = Buffer.byteLength(line);
    const last = this.backlog.length - 1;
    if (this.backlogBytes + bytes > MAX_BACKLOG_BYTES) {
      this.droppedCount++;
      return;
    }
    this.backlogBytes += bytes;
    if (last >= 0 && Buffer.byteLength(this.backlog[last]) + bytes <= MAX_WRITE_BYTES) this.backlog[last] += line;
    else this.backlog.push(line);
  }

  /** Writes what there is room for. Returns whether anything is left to try again. */
  write() {
    let writtenCount = 0;
    try {
      if (this.droppedCount > 0) writeSync(this.descriptor, `${this.droppedCount}\n`);
      this.droppedCount = 0;
      for (const lines of this.backlog) {
        this.backlogBytes -= writeSync(this.descriptor, lines);
        writtenCount++;
      }
      return false;
    } catch (error) {
      // Any other error means that the recorder has gone.
      return /** @type {NodeJS.ErrnoException} */ (error).code === 'EAGAIN';
    } finally {
      this.backlog.splice(0, writtenCount);
    }
  }

  writeSoon() {
    if (this.isRetryDue || !this.write()) return;
    this.isRetryDue = true;
    setTimeout(() => {
      this.isRetryDue = false;
      this.writeSoon();
    }, RETRY_MS).unref();
  }

  /** It gives up only if the recorder has taken nothing for a long time. */
  writeBeforeExit() {
    const neverSignalled = new Int32Array(new SharedArrayBuffer(4));
    let idleMs = 0;
    let lastBytes = this.backlogBytes;
    while (this.write() && idleMs < EXIT_TIMEOUT_MS) {
      idleMs = this.backlogBytes === lastBytes ? idleMs + RETRY_MS : 0;
      lastBytes = this.backlogBytes;
      Atomics.wait(neverSignalled, 0, 0, RETRY_MS);
    }
  }
}

/**
 * An entry's `detail` becomes its arguments, if it is JSON and fits.
 * @param {object} event
 * @param {unknown} detail
 */
function lineOf(event, detail) {
  try {
    const args = typeof detail === 'object' && !Array.isArray(detail) ? detail : {detail};
    const line = `${JSON.stringify({...event, args})}\n`;
    if (Buffer.byteLength(line) <= MAX_WRITE_BYTES) return line;
  } catch {
    // It has a cycle or a BigInt.
  }
  return `${JSON.stringify({...event, args: {detail: '(too large, or not JSON)'}})}\n`;
}

/** @param {string} pipePath */
function forwardTimings(pipePath) {
  const {PerformanceObserver, performance} = require('perf_hooks');
  const {threadId} = require('worker_threads');
  const ids = {pid: process.pid, tid: threadId === 0 ? process.pid : threadId};
  // The first call of this loads a module, which must not come between the two readings.
  performance.now();
  const originUs = Number(process.hrtime.bigint()) / 1000 - performance.now() * 1000;
  /** @type {Pipe | undefined} */
  let pipe;

  function openPipe() {
    const opened = new Pipe(pipePath);
    const program = require('path').basename(process.argv[1] || 'node');
    if (threadId === 0) opened.add(lineOf({...ids, ph: 'M', name: 'process_name'}, {name: program}));
    opened.add(lineOf({...ids, ph: 'M', name: 'thread_name'}, {name: threadId === 0 ? 'main' : `worker ${threadId}`}));
    return opened;
  }

  /** @param {import('perf_hooks').PerformanceEntry[]} entries */
  function add(entries) {
    for (const entry of entries) {
      const name = entry.name.slice(0, MAX_NAME_LENGTH);
      const event = {...ids, cat: CATEGORY, name, ts: originUs + entry.startTime * 1000};
      // Measures of concurrent work overlap, so they must not be taken to nest on their thread.
      const kind = entry.entryType === 'mark' ? {ph: 'I'} : {ph: 'X', dur: entry.duration * 1000, 'cdp-trace': {track: 'async'}};
      pipe = pipe || openPipe();
      pipe.add(lineOf({...event, ...kind}, /** @type {import('perf_hooks').PerformanceMark} */ (entry).detail));
    }
  }

  const observer = new PerformanceObserver(list => harmlessly(() => {
    add(list.getEntries());
    if (pipe) pipe.writeSoon();
  }));
  observer.observe({entryTypes: ['mark', 'measure']});

  const finish = () => harmlessly(() => {
    add(observer.takeRecords());
    if (pipe) pipe.writeBeforeExit();
  });
  process.on('exit', finish);
  // The program's own listeners for `exit` may measure too, so ours moves behind each new one.
  process.on('newListener', (name, listener) => {
    if (name !== 'exit' || listener === finish) return;
    process.nextTick(() => process.off('exit', finish).on('exit', finish));
  });
}

/** @param {() => void} action */
function harmlessly(action) {
  try {
    action();
  } catch {
    // The recorder has gone, or this Node is too old.
  }
}

const {CDP_TRACE_NODE_PIPE} = process.env;
if (CDP_TRACE_NODE_PIPE) harmlessly(() => forwardTimings(CDP_TRACE_NODE_PIPE));
