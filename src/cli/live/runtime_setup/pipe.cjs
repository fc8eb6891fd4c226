// How our scripts in Node write to the recorder. `script_pipe.rs` has the format.
'use strict';

// Tests replace these with fakes.
const {openSync, writeSync, constants} = require('fs');
const {setTimeout} = require('timers');
const readNodeClock = process.hrtime.bigint;

const PATH = process.env.CDP_TRACE_PIPE ?? '';
/** The kernel does not mix a write of up to this size with another process's. */
const MAX_WRITE_BYTES = Number(process.env.CDP_TRACE_PIPE_BYTES ?? 512);
const NODE_LEAD_NS = BigInt(process.env.CDP_TRACE_NODE_LEAD_NS ?? 0);
const PIECE = /.{1,110}/gsu;
const MAX_BACKLOG_BYTES = 64 << 20;
const RETRY_MS = 2;
const TIMEOUT_MS = 6000;

/** The time on the recorder's clock. */
const nowNs = () => readNodeClock() - NODE_LEAD_NS;

function pause() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, RETRY_MS);
}

/** On Windows the pipe is busy for a moment if very many processes open it together. */
function openPipe() {
  for (let waitedMs = 0; ; waitedMs += RETRY_MS) {
    try {
      return openSync(PATH, constants.O_WRONLY | constants.O_NONBLOCK);
    } catch (error) {
      if (/** @type {NodeJS.ErrnoException} */ (error).code !== 'EBUSY' || waitedMs >= TIMEOUT_MS) throw error;
      pause();
    }
  }
}

/** Writes lines to the named pipe, and keeps those for which it has no room yet. */
class Pipe {
  constructor() {
    this.descriptor = openPipe();
    /** It tells our pieces of a line from those of other writers. */
    this.name = `${process.pid}.${nowNs()}`;
    /** @type {string[]} Each is one write. */
    this.backlog = [];
    this.backlogBytes = 0;
    this.droppedCount = 0;
    this.isRetryDue = false;
  }

  /** @param {string} line */
  add(line) {
    const bytes = Buffer.byteLength(line);
    if (this.backlogBytes + bytes > MAX_BACKLOG_BYTES) {
      this.droppedCount++;
    } else if (bytes <= MAX_WRITE_BYTES) {
      this.addShort(line);
    } else {
      for (const piece of line.slice(0, -1).match(PIECE) ?? []) this.addShort(`+${this.name} ${piece}\n`);
      this.addShort(`=${this.name}\n`);
    }
  }

  /** @param {string} line */
  addShort(line) {
    const bytes = Buffer.byteLength(line);
    const last = this.backlog.length - 1;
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
    if (!this.write() || this.isRetryDue) return;
    this.isRetryDue = true;
    setTimeout(() => {
      this.isRetryDue = false;
      this.writeSoon();
    }, RETRY_MS).unref();
  }

  /** It gives up only if the recorder has taken nothing for a long time. */
  writeAll() {
    let idleMs = 0;
    let lastBytes = this.backlogBytes;
    while (this.write() && idleMs < TIMEOUT_MS) {
      idleMs = this.backlogBytes === lastBytes ? idleMs + RETRY_MS : 0;
      lastBytes = this.backlogBytes;
      pause();
    }
  }
}

module.exports = {Pipe, nowNs};
