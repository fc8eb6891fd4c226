// Watches OpenTelemetry's SDK for spans that are open, unsent or dropped.
//
// It must never harm the program, so it prints nothing, throws nothing and keeps no process alive.
'use strict';

const {harmlessly} = require('./harmlessly.cjs');

const {apply} = Reflect;

const OTEL_API = Symbol.for('opentelemetry.js.api.1');
const SDK_FOLDER = /@opentelemetry[\\/]sdk-trace(-base)?[\\/]build[\\/]src([\\/]export)?$/;
const SDK_CLASSES = ['MultiSpanProcessor', 'BatchSpanProcessorBase', 'SimpleSpanProcessor'];
const SAMPLED = 1;
const EXPORT_SUCCESS = 0;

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

  /** @param {() => void} reportApi It is called once the program has registered anything with OpenTelemetry. */
  watchGlobal(reportApi) {
    onceSet(globalThis, OTEL_API, api => {
      reportApi();
      onceSet(api, 'trace', proxy => onceSet(proxy, '_delegate', provider => this.watchRegistered(provider)));
    });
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

module.exports = {SpanWatch};
