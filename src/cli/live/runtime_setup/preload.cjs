// cdp-trace has Node load this before a program that it records. It starts the parts that the environment asks for.
//
// It must never harm the program, so it prints nothing, throws nothing and keeps no process alive.
'use strict';

/** `otel_environment.rs` sets it, unless the user has. */
const OUR_QUEUE_SIZE = '131072';
const BATCH_SIZE = '5000';

/**
 * JavaScript's SDK sends all its batches at once when it flushes, and drops those beyond thirty. A child in
 * another language may refuse so large a batch, so the setting is one that no child inherits.
 */
function enlargeBatches() {
  const defaults = Object.getPrototypeOf(process.env);
  if (defaults === Object.prototype || process.env.OTEL_BSP_MAX_QUEUE_SIZE !== OUR_QUEUE_SIZE) return;
  Object.defineProperty(defaults, 'OTEL_BSP_MAX_EXPORT_BATCH_SIZE', {value: BATCH_SIZE, configurable: true, writable: true});
}

function start() {
  const {harmlessly} = require('./harmlessly.cjs');
  harmlessly(enlargeBatches);
  if (process.env.CDP_TRACE_PIPE) harmlessly(() => require('./reports.cjs').reportToRecorder());
  const {CDP_TRACE_HEAP} = process.env;
  if (CDP_TRACE_HEAP) harmlessly(() => require('./heap.cjs').sampleHeap(CDP_TRACE_HEAP));
  const isPlaywrightWorker = process.send && /[\\/]playwright(-test)?[\\/]/.test(process.argv[1]);
  if (isPlaywrightWorker) harmlessly(() => require('./playwright.cjs').reportRequests());
}

try {
  start();
} catch {
  // The recorder has gone, and has removed our other files.
}
