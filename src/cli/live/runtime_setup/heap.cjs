// Under --memory this has V8 sample the JavaScript heap, and passes the samples on.
//
// The main thread is asked from a worker of ours, whose questions interrupt even code that never yields. It must
// never harm the program, so it prints nothing, throws nothing, keeps no process alive, and waits only at its
// start and its exit.
'use strict';

const {Session} = require('inspector');
const {connect} = require('net');
const {dirname, join} = require('path');
const {setTimeout} = require('timers');
const {setFlagsFromString} = require('v8');
const {Worker, isMainThread, workerData} = require('worker_threads');

const MIN_REST_MS = 20;
const MAX_REST_MS = 1000;
/** A poll stops the program for about a tenth of the time that this allows it. */
const BYTES_IN_A_RESTING_MS = 2000;
const GROWTH_CHECK_MS = 2;
/** Memory that has grown by so much is polled at once, since a spike may be collected soon. */
const GROWTH = 1.08;
const EXIT_TIMEOUT_MS = 10_000;
/** The places in the array that the two threads share. */
const [ASKED, ANSWERED, IS_LOCKED] = [0, 1, 2];
/** The polls that the main thread waits for: one before the program, and two as it exits. */
const [FIRST, WITH_GARBAGE, LAST] = [1, 2, 3];

/** @typedef {{socketPath: string, startNs: number, shared: Int32Array, counts: BigUint64Array}} Setup */
/** @typedef {import('inspector').HeapProfiler.SamplingHeapProfile & {samples?: {ordinal: number}[]}} Profile */

/** The addon keeps its `Counts` here. */
const counts = new BigUint64Array(new SharedArrayBuffer(24));
const [FREED_BYTES, ALLOCATED_BYTES] = [0, 1];

const nowNs = () => Number(process.hrtime.bigint());

/** Asks one thread's heap for its samples, and sends them. */
class Poller {
  /**
   * @param {Setup} setup
   * @param {boolean} isOfMainThread
   */
  constructor({socketPath, startNs, counts}, isOfMainThread) {
    this.facts = {startNs, isMainThread: isOfMainThread, freedBytes: 0, allocatedBytes: 0};
    this.counts = counts;
    this.restMs = MIN_REST_MS;
    this.newestOrdinal = 0;
    this.isOver = false;
    this.onAnswer = () => {};
    this.socket = connect(socketPath).on('data', () => this.onAnswer()).on('error', () => {}).on('close', () => {
      this.isOver = true;
      this.onAnswer();
    });
  }

  /** @returns {Promise<Profile | undefined>} */
  ask() {
    this.facts.freedBytes = Number(Atomics.load(this.counts, FREED_BYTES));
    this.facts.allocatedBytes = Number(Atomics.load(this.counts, ALLOCATED_BYTES));
    // While a session is open, Node prints that it waits for a debugger if it exits.
    const session = new Session();
    if (this.facts.isMainThread) session.connectToMainThread();
    else session.connect();
    return new Promise(resolve => session.post('HeapProfiler.getSamplingProfile', (_, reply) => resolve(reply?.profile)))
      .finally(() => session.disconnect());
  }

  /**
   * Resolves once the recorder has it.
   * @param {Profile | undefined} profile
   * @param {number} [asked] What the main thread waits for.
   */
  send(profile, asked) {
    const ns = nowNs();
    const nodes = [];
    for (const pending = profile ? [{node: /** @type {any} */ (profile.head), parent: null}] : []; pending.length;) {
      const {node, parent} = /** @type {typeof pending[0]} */ (pending.pop());
      nodes.push({id: node.id, parent, ...node.callFrame});
      for (const child of node.children) pending.push({node: child, parent: node.id});
    }
    const line = JSON.stringify({...this.facts, ns, isNextToLast: asked === WITH_GARBAGE, isLast: asked === LAST, nodes, samples: profile?.samples});
    const newestOrdinal = profile?.samples?.reduce((newest, {ordinal}) => Math.max(newest, ordinal), 0) ?? 0;
    const isIdle = newestOrdinal - this.newestOrdinal < 4;
    this.newestOrdinal = Math.max(newestOrdinal, this.newestOrdinal);
    this.restMs = Math.max(isIdle ? Math.min(2 * this.restMs, MAX_REST_MS) : MIN_REST_MS, line.length / BYTES_IN_A_RESTING_MS);
    return new Promise(resolve => {
      this.onAnswer = () => resolve(undefined);
      if (this.isOver) this.onAnswer();
      else this.socket.write(`${line}\n`);
    });
  }
}

/**
 * The worker holds the lock while it has a session open.
 * @param {Int32Array} shared
 */
function lock(shared) {
  for (let ms = 0; Atomics.exchange(shared, IS_LOCKED, 1) && ms < EXIT_TIMEOUT_MS; ms++) Atomics.wait(shared, IS_LOCKED, 1, 1);
}

/**
 * Our worker runs this.
 * @param {Setup} setup
 */
async function pollMainThread(setup) {
  const {shared} = setup;
  const poller = new Poller(setup, true);
  for (let asked = 0; asked !== LAST && !poller.isOver;) {
    const resident = process.memoryUsage.rss();
    asked = Atomics.load(shared, ASKED);
    lock(shared);
    const profile = await poller.ask().finally(() => Atomics.store(shared, IS_LOCKED, 0));
    await poller.send(profile, asked);
    Atomics.store(shared, ANSWERED, asked);
    Atomics.notify(shared, ANSWERED);
    const restEndNs = nowNs() + poller.restMs * 1e6;
    const mayRest = () => asked === WITH_GARBAGE || nowNs() < restEndNs && process.memoryUsage.rss() < resident * GROWTH;
    while (asked !== LAST && mayRest() && Atomics.wait(shared, ASKED, asked, GROWTH_CHECK_MS) === 'timed-out');
  }
}

/** @param {Setup} setup */
function haveMainThreadPolled(setup) {
  const {shared} = setup;
  new Worker(__filename, {workerData: {cdpTraceHeap: setup}, env: {}, execArgv: []}).on('error', () => {
    Atomics.store(shared, ANSWERED, LAST);
  }).unref();

  /** Waiting lets the worker's questions in. */
  function ask(/** @type {number} */ question) {
    Atomics.store(shared, ASKED, question);
    Atomics.notify(shared, ASKED);
    // The answer to an earlier poll may come first.
    for (let answered; (answered = Atomics.load(shared, ANSWERED)) < question;) {
      if (Atomics.wait(shared, ANSWERED, answered, EXIT_TIMEOUT_MS) === 'timed-out') return;
    }
  }
  // A short program would otherwise be over before the worker has started.
  ask(FIRST);
  // V8 gives what an inlined function allocates to its caller, so a hot function's leak would be another's.
  setFlagsFromString('--no-turbo-inlining --no-maglev-inlining');
  // An incremental collection waits for the script to yield, and may then free all that it had kept before we ask.
  setFlagsFromString('--no-incremental-marking');
  process.on('exit', () => {
    try {
      ask(WITH_GARBAGE);
      setFlagsFromString('--expose-gc');
      const collectGarbage = require('vm').runInNewContext('gc');
      // The second waits until the first has freed the memory of buffers.
      collectGarbage();
      collectGarbage();
      ask(LAST);
    } catch {
      // What was live at the last poll stays so.
    }
  });

  // A process that signals itself exits as if from inside that call.
  process.kill = new Proxy(process.kill, {
    apply(kill, receiver, args) {
      lock(shared);
      try {
        // This lets in the end of the last session.
        Atomics.wait(shared, IS_LOCKED, 1, 0);
        return Reflect.apply(kill, receiver, args);
      } finally {
        Atomics.store(shared, IS_LOCKED, 0);
      }
    },
  });
}

/**
 * One of the program's own workers can be asked only from within, between its tasks.
 * @param {Setup} setup
 */
async function pollOwnThread(setup) {
  const poller = new Poller(setup, false);
  poller.socket.unref();
  while (!poller.isOver) {
    await new Promise(resolve => setTimeout(resolve, poller.restMs).unref());
    await poller.send(await poller.ask());
  }
}

/** @param {string} ringSocket */
exports.sampleHeap = ringSocket => {
  const folder = dirname(ringSocket);
  const setup = {socketPath: join(folder, 'v8'), startNs: nowNs(), shared: new Int32Array(new SharedArrayBuffer(12)), counts};
  process.dlopen({exports: counts}, join(folder, 'v8.node'));
  if (isMainThread) haveMainThreadPolled(setup);
  else pollOwnThread(setup).catch(() => {});
};

if (workerData?.cdpTraceHeap) {
  const {shared} = workerData.cdpTraceHeap;
  pollMainThread(workerData.cdpTraceHeap).catch(() => {}).finally(() => {
    Atomics.store(shared, ANSWERED, LAST);
    Atomics.notify(shared, ANSWERED);
  });
}
