// Tells the recorder what shows whether a kill has lost spans: that the program has an OpenTelemetry SDK,
// when it has spans open or serves requests, and that it exits. Its user timings share the pipe.
//
// It must never harm the program, so it prints nothing, throws nothing, keeps no process alive, and
// waits only at exit.
'use strict';

// Tests replace it with a fake.
const {setTimeout} = require('timers');
const {threadId} = require('worker_threads');
const {harmlessly} = require('./harmlessly.cjs');
const {Pipe, nowNs} = require('./pipe.cjs');
const {SpanWatch} = require('./span_watch.cjs');
const {forwardTimings} = require('./timings.cjs');

const ABANDONED_POLL_MS = 20;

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

function reportToRecorder() {
  const {pid} = process;
  // It is opened now, since the program may clean the temporary folder or become another user.
  const pipe = new Pipe();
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
  forwardTimings(pipe, () => {
    // The program's own listeners for `exit` come after ours, and may measure too.
    if (isExiting) finish();
    else pipe.writeSoon();
    watchRequests();
  });
  harmlessly(() => spans.watchRequired());
  spans.watchGlobal(noteSdk);
}

module.exports = {reportToRecorder};
