// A reporter for Playwright Test, which tells cdp-trace of each test. In a worker it also tells of the HTTP
// requests that tests make themselves.
//
// It must never harm the suite, so it prints nothing and throws nothing.
'use strict';

const {Pipe, nowNs} = require('./pipe.cjs');

const MAX_TITLE_LENGTH = 600;
const MAX_URL_LENGTH = 1000;
const REQUEST_LINE = /^(GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS) (\S+) HTTP\//;
/** A test's titles begin with the root's, the project's and the file's. */
const FILE_DEPTH = 2;
const IS_REPORTING = Symbol.for('cdp-trace.isReporting');
/** @type {InstanceType<typeof Pipe> | undefined} */
let pipe;

/**
 * @param {number} pid
 * @param {bigint} startNs
 * @param {bigint} endNs
 * @param {object} subject
 */
function tell(pid, startNs, endNs, subject) {
  const line = `suite {"pid":${pid},"startNs":${startNs},"endNs":${endNs},${JSON.stringify(subject).slice(1)}\n`;
  try {
    pipe ??= new Pipe();
    pipe.add(line);
    pipe.writeAll();
  } catch {
    // The recorder has gone.
  }
}

/**
 * @typedef {{title: string, startTime: Date, duration: number, steps: Step[]}} Step
 * @typedef {{startTime: Date, duration: number, status: string, retry: number, workerIndex: number, steps: Step[]}} Result
 */

/**
 * A worker's browser and a file's `beforeAll` and `afterAll` fall to whichever test is first or last, so they are
 * no part of it. Gives milliseconds since 1970.
 * @param {Result} result
 */
function ownTime({startTime, steps}) {
  const endOf = (/** @type {Step} */ step) => step.startTime.getTime() + step.duration;
  const [before, after] = ['Before Hooks', 'After Hooks'].map(title => steps.find(step => step.title === title));
  let start = startTime.getTime();
  for (const step of before?.steps ?? []) {
    if (!/^beforeAll|^fixture:? "?browser"?$/i.test(step.title)) break;
    start = endOf(step);
  }
  const afterAll = after?.steps.find(step => step.title.startsWith('afterAll'));
  return [start, afterAll?.startTime.getTime() ?? (after && after.duration >= 0 ? endOf(after) + 1 : Date.now())];
}

/**
 * A baseline then holds on every system.
 * @param {string} path
 */
function withSlashes(path) {
  return path.replaceAll(require('path').sep, '/');
}

/** @param {string} title */
function shortened(title) {
  if (title.length <= MAX_TITLE_LENGTH) return title;
  return `${title.slice(0, MAX_TITLE_LENGTH)}… ${require('crypto').createHash('sha256').update(title).digest('hex').slice(0, 8)}`;
}

class Reporter {
  constructor() {
    const global = /** @type {any} */ (globalThis);
    // The user may have named it too.
    this.isFirst = !global[IS_REPORTING];
    global[IS_REPORTING] = true;
    /** @type {Map<number, number>} */
    this.pidsOfWorkers = new Map();
    this.lastSenderPid = 0;
    // Playwright does not say which process a worker is, but calls a reporter as the worker's message comes.
    require('diagnostics_channel').subscribe('child_process', (/** @type {any} */ {process: child}) => {
      child.prependListener('message', () => this.lastSenderPid = child.pid);
    });
  }

  printsToStdio() {
    return false;
  }

  /**
   * @param {unknown} _test
   * @param {Result} result
   */
  onTestBegin(_test, {workerIndex}) {
    if (workerIndex >= 0 && !this.pidsOfWorkers.has(workerIndex)) this.pidsOfWorkers.set(workerIndex, this.lastSenderPid);
  }

  /**
   * @param {{titlePath(): string[], location: {file: string, line: number}}} test
   * @param {Result} result
   */
  onTestEnd(test, result) {
    const pid = this.pidsOfWorkers.get(result.workerIndex);
    if (!this.isFirst || pid === undefined) return;
    const originNs = nowNs() - BigInt(Math.round((performance.timeOrigin + performance.now()) * 1e6));
    const [startNs, endNs] = ownTime(result).map(ms => originNs + BigInt(Math.round(ms)) * 1_000_000n);
    const title = shortened(test.titlePath().map((part, depth) => depth === FILE_DEPTH ? withSlashes(part) : part).filter(Boolean).join(' › '));
    const file = withSlashes(require('path').relative('.', test.location.file)).slice(0, MAX_TITLE_LENGTH);
    tell(pid, startNs, endNs, {test: {title, file, line: test.location.line, status: result.status, retry: result.retry}});
  }

  /** Every HTTP client of Node's writes its request line to a socket in one piece. */
  static reportRequests() {
    const prototype = /** @type {any} */ (require('net').Socket.prototype);
    const {write, push} = prototype;
    /** @type {WeakMap<object, {startNs: bigint, method: string, url: string}>} */
    const waiting = new WeakMap();
    prototype.write = function (/** @type {unknown} */ data) {
      const [, method, url] = typeof data === 'string' && REQUEST_LINE.exec(data) || [];
      if (url && !String(data).includes('OTel-OTLP-Exporter')) waiting.set(this, {startNs: nowNs(), method, url: url.slice(0, MAX_URL_LENGTH)});
      return write.apply(this, arguments);
    };
    prototype.push = function () {
      const request = waiting.get(this);
      if (request && waiting.delete(this)) {
        tell(process.pid, request.startNs, nowNs(), {request: {method: request.method, url: request.url, port: this.localPort ?? 0}});
      }
      return push.apply(this, arguments);
    };
  }
}

module.exports = Reporter;
