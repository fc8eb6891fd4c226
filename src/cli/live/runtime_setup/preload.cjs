// cdp-trace has Node load this before a program that it records. It passes on the program's calls of
// performance.mark() and performance.measure(), and tells what shows whether a kill has lost spans:
// that it has an OpenTelemetry SDK, when it has spans open or serves requests, and that it exits.
//
// It must never harm the program. So it prints nothing, throws nothing, keeps no process alive, and
// waits only at exit.
'use strict';

// Tests replace these with fakes.
const {setTimeout} = require('timers');
const {apply} = Reflect;

const CATEGORY = 'node.perf.usertiming';
const OTEL_API = Symbol.for('opentelemetry.js.api.1');
const SDK_FOLDER = /@opentelemetry[\\/]sdk-trace(-base)?[\\/]build[\\/]src([\\/]export)?$/;
const SDK_CLASSES = ['MultiSpanProcessor', 'BatchSpanProcessorBase', 'SimpleSpanProcessor'];
const SAMPLED = 1;
const EXPORT_SUCCESS = 0;
const MAX_LINE_BYTES = 4096;
/** Even with every character escaped, such a name leaves its line short enough. */
const MAX_NAME_LENGTH = 600;
const OUR_QUEUE_SIZE = '131072';
const BATCH_SIZE = '5000';
const ABANDONED_POLL_MS = 20;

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
  const prototype = Object.getPrototypeOf(require('perf_hooks').performance);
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
 * Has `report` called with a property's value, as soon as it has one.
 * @param {any} owner
 * @param {string | symbol} key
 * @param {(value: any) => void} report
 */
function onceSet(owner, key, report) {
  if (owner[key]) return report(owner[key]);
  Object.defineProperty(owner, key, {
    configurable: true,
    set(value) {
      if (value === undefined) return;
      Object.defineProperty(this, key, {value, configurable: true, enumerable: true, writable: true});
      harmlessly(() => report(value));
    },
  });
}

/** Counts the spans of every copy of OpenTelemetry's SDK in this thread. */
class SpanWatch {
  /**
   * @param {(change: number) => void} countOpen It is given 1 for each span that begins, and -1 for each that ends.
   * @param {() => void} reportDrop
   */
  constructor(countOpen, reportDrop) {
    this.countOpen = countOpen;
    this.reportDrop = reportDrop;
    /** The spans that have ended, and whose export has not succeeded. The SDK sends none at exit unless it is shut down. */
    this.unsentCount = 0;
    this.watched = new WeakSet();
  }

  /** @param {object} object */
  isNew(object) {
    return !this.watched.has(object) && Boolean(this.watched.add(object));
  }

  /** This function of Node's returns before the module runs, so it shows in no stack. */
  watchRequired() {
    const Module = /** @type {any} */ (require('module'));
    const nodeModulePaths = Module._nodeModulePaths;
    Module._nodeModulePaths = (/** @type {string} */ folder) => {
      for (const name of SDK_FOLDER.test(folder) ? SDK_CLASSES : []) {
        const loading = Module._cache[require('path').join(folder, `${name}.js`)];
        if (loading && !loading.paths) harmlessly(() => onceSet(loading.exports, name, kind => this.watchClass(kind)));
      }
      return nodeModulePaths.call(Module, folder);
    };
  }

  /**
   * An SDK that is bundled with the program shows only once it is registered.
   * @param {any} provider
   */
  watchRegistered({_activeSpanProcessor: all}) {
    this.watchClass(all.constructor);
    for (const processor of all._spanProcessors) {
      if (processor._exporter) this.watchClass(processor.constructor);
    }
  }

  /** @param {any} kind A processor: the one through which a provider calls all of its own, or one that has an exporter. */
  watchClass({prototype}) {
    while (!Object.hasOwn(prototype, 'onEnd')) prototype = Object.getPrototypeOf(prototype);
    if (!this.isNew(prototype)) return;
    const watch = this;
    const {onStart, onEnd} = prototype;
    const openSpans = new WeakSet();
    prototype.onStart = function (/** @type {any} */ span) {
      harmlessly(() => {
        if (!this._spanProcessors?.some(maySend)) return;
        openSpans.add(span);
        watch.countOpen(1);
      });
      return apply(onStart, this, arguments);
    };
    prototype.onEnd = function (/** @type {any} */ span) {
      harmlessly(() => this._exporter && maySend(this) && watch.countUnsent(span, this._exporter));
      try {
        return apply(onEnd, this, arguments);
      } finally {
        if (openSpans.delete(span)) harmlessly(() => watch.countOpen(-1));
        if (this._droppedSpansCount > 0 && maySend(this)) harmlessly(watch.reportDrop);
      }
    };
  }

  /**
   * @param {any} span
   * @param {any} exporter
   */
  countUnsent(span, exporter) {
    if (span.spanContext().traceFlags & SAMPLED) this.unsentCount++;
    if (!this.isNew(exporter)) return;
    const own = exporter.export;
    const value = (/** @type {unknown[]} */ spans, /** @type {(result: any) => void} */ finish) => {
      const count = spans.length;
      return own.call(exporter, spans, (/** @type {any} */ result) => {
        this.unsentCount -= count;
        if (result?.code !== EXPORT_SUCCESS) harmlessly(this.reportDrop);
        finish(result);
      });
    };
    Object.defineProperty(exporter, 'export', {value, configurable: true, writable: true});
  }
}

/**
 * A test's in-memory exporter sends nothing. The program's own classes may wrap one that does.
 * @param {any} processor
 */
function maySend(processor) {
  return !/^(InMemory|Console)SpanExporter$|^NoopSpanProcessor$/.test((processor._exporter ?? processor).constructor.name);
}

/**
 * Has `report` called with 1 when a client gives up on a request, and with -1 when its handler answers all
 * the same. No socket shows such a request.
 * @param {import('http').ServerResponse} response
 * @param {(change: number) => void} report
 */
function onAbandoned(response, report) {
  const poll = () => response.headersSent ? report(-1) : setTimeout(poll, ABANDONED_POLL_MS).unref();
  response.once('close', () => {
    // A handler may never hear of a request whose body broke off.
    if (response.headersSent || !response.req.complete) return;
    report(1);
    poll();
  });
}

function forwardTimings() {
  const {Pipe, nowNs} = require('./pipe.cjs');
  const {performance} = require('perf_hooks');
  const {threadId} = require('worker_threads');
  const {pid} = process;
  // The recorder looks for the pid at the start of a line.
  const ids = {pid, tid: threadId === 0 ? pid : threadId};
  // The first call of this loads a module, which must not come between the two readings.
  performance.now();
  const originUs = Number(nowNs()) / 1000 - performance.now() * 1000;
  // It is opened now, since the program may clean the temporary folder or become another user.
  const pipe = new Pipe();
  let isNamed = false;
  let isExiting = false;
  let isWatchingRequests = false;
  let hasSdk = false;
  let hasDropped = false;
  let openCount = 0;

  /** @param {string} word */
  function tell(word) {
    pipe.add(`${word} ${pid} ${nowNs()}\n`);
    pipe.writeSoon();
  }

  /** @param {number} change */
  function countOpenWork(change) {
    const wasWorking = openCount > 0;
    openCount += change;
    if (wasWorking !== openCount > 0) harmlessly(() => tell(wasWorking ? 'resting' : 'working'));
  }

  function addNames() {
    // With `node -e` that word is the program's first argument.
    const program = require('path').basename(!Reflect.has(process, '_eval') && process.argv[1] || 'node');
    if (threadId === 0) pipe.add(lineOf({...ids, ph: 'M', name: 'process_name'}, {name: program}));
    pipe.add(lineOf({...ids, ph: 'M', name: 'thread_name'}, {name: threadId === 0 ? 'main' : `worker ${threadId}`}));
    isNamed = true;
  }

  /** From outside, a request on an open connection is seen only if the process outlives it a little. */
  function watchRequests() {
    if (isWatchingRequests) return;
    isWatchingRequests = true;
    const {subscribe} = require('diagnostics_channel');
    subscribe('http.server.request.start', (/** @type {any} */ {response}) => harmlessly(() => {
      tell('request');
      onAbandoned(response, countOpenWork);
    }));
    subscribe('http.server.response.finish', () => harmlessly(() => tell('answer')));
  }

  function noteSdk() {
    if (hasSdk) return;
    hasSdk = true;
    tell('sdk');
    watchRequests();
  }

  const spans = new SpanWatch(change => {
    noteSdk();
    countOpenWork(change);
  }, () => {
    if (!hasDropped) tell('dropped');
    hasDropped = true;
  });

  /** A process whose last line is not one of these was killed. */
  function finish() {
    isExiting = true;
    if (threadId === 0) pipe.add(`${spans.unsentCount > 0 ? 'unsent' : 'exit'} ${pid}\n`);
    pipe.writeAll();
  }

  process.on('exit', () => harmlessly(finish));
  onEachEntry(entry => {
    const name = entry.name.slice(0, MAX_NAME_LENGTH);
    const event = {...ids, cat: CATEGORY, name, ts: originUs + entry.startTime * 1000};
    // Measures of concurrent work overlap, so they must not be taken to nest on their thread.
    const kind = entry.entryType === 'mark' ? {ph: 'I'} : {ph: 'X', dur: entry.duration * 1000, 'cdp-trace': {track: 'async'}};
    if (!isNamed) addNames();
    pipe.add(lineOf({...event, ...kind}, entry.detail));
    // The program's own listeners for `exit` come after ours, and may measure too.
    if (isExiting) finish();
    else pipe.writeSoon();
    watchRequests();
  });
  harmlessly(() => spans.watchRequired());
  onceSet(globalThis, OTEL_API, api => {
    noteSdk();
    onceSet(api, 'trace', proxy => onceSet(proxy, '_delegate', provider => spans.watchRegistered(provider)));
  });
}

/**
 * JavaScript's SDK sends all its batches at once when it flushes, and drops those beyond thirty. A child in
 * another language may refuse so large a batch, so the setting is one that no child inherits.
 */
function enlargeBatches() {
  const defaults = Object.getPrototypeOf(process.env);
  if (defaults === Object.prototype || process.env.OTEL_BSP_MAX_QUEUE_SIZE !== OUR_QUEUE_SIZE) return;
  Object.defineProperty(defaults, 'OTEL_BSP_MAX_EXPORT_BATCH_SIZE', {value: BATCH_SIZE, configurable: true, writable: true});
}

/** @param {() => void} action */
function harmlessly(action) {
  try {
    action();
  } catch {
    // The recorder has gone, or this Node is too old.
  }
}

harmlessly(enlargeBatches);
if (process.env.CDP_TRACE_PIPE) harmlessly(forwardTimings);
const {CDP_TRACE_HEAP} = process.env;
if (CDP_TRACE_HEAP) harmlessly(() => require('./heap.cjs').sampleHeap(CDP_TRACE_HEAP));
const isPlaywrightWorker = process.send && /[\\/]playwright(-test)?[\\/]/.test(process.argv[1]);
if (isPlaywrightWorker) harmlessly(() => require('./playwright.cjs').reportRequests());
