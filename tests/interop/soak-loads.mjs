// The loads of the soak. Each method is one round of its load, which the soak repeats.
import assert from 'node:assert/strict';
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import path from 'node:path';
import readline from 'node:readline';
import {setTimeout as sleep} from 'node:timers/promises';
import {Connection} from './cdp.mjs';
import {TARGET_DIR, WebSocket, until} from './harness.mjs';

const FLOOD_SPANS = 2_000_000;
const BATCH = 5000;
const PADDING = ' '.repeat(60 << 20);

/** By category. */
export const SPAN_NAMES = {test: 'span', posted: 'posted'};

export const below = limit => Math.floor(Math.random() * limit);
const pick = list => list[below(list.length)];

export class Loads {
  /** By category, the spans that a producer has confirmed, or that the server has accepted. */
  emitted = {test: 0, posted: 0};
  totals = {producers: 0, kills: 0, clients: 0, traces: 0, refusedTraces: 0, polls: 0, floods: 0, newIds: 0, largeBodies: 0, refusedBodies: 0, muteProducers: 0};
  /** The producers that are running. */
  children = new Set();
  #lastId = 0;

  constructor(url, env) {
    this.url = url;
    this.host = new URL(url).host;
    this.env = env;
  }

  async connect() {
    const socket = await open(this.url);
    return Object.assign(new Connection(socket), {socket});
  }

  /** It joins, writes for a while, and then exits or is killed. */
  async producer() {
    const {child, ask, exit} = await this.#startProducer(`app ${below(20)}`);
    for (let rounds = 1 + below(20); rounds > 0; rounds--) {
      const count = below(200);
      await ask(`spans ${count}`);
      this.emitted.test += count;
      await sleep(below(1000));
    }
    if (below(2)) {
      child.stdin.write('chatter 1\n');
      await sleep(below(100));
      this.totals.kills += Number(child.kill('SIGKILL'));
    } else child.stdin.end();
    await exit;
    this.totals.producers++;
  }

  /** It traces for a while, and then reads its trace, vanishes or stalls. */
  async client() {
    const cdp = await this.connect();
    const fate = pick(['reads', 'reads', 'vanishes', 'vanishes at the end', 'stalls']);
    const traceConfig = {traceBufferSizeInKb: 64, recordMode: pick(['recordUntilFull', 'recordContinuously'])};
    const output = pick([{}, {transferMode: 'ReturnAsStream', streamFormat: pick(['json', 'proto']), streamCompression: 'gzip'}]);
    const {error} = await cdp.send('Tracing.start', {traceConfig, ...output});
    await sleep(below(10_000));
    if (error) {
      assert.match(error.message, /The limit is/);
      this.totals.refusedTraces++;
    } else if (fate === 'reads') {
      const {complete} = await cdp.end();
      if (complete.stream) assert.ok((await cdp.download(complete)).length > 0);
      this.totals.traces++;
    } else if (fate !== 'vanishes') {
      cdp.socket.pause();
      cdp.socket.send('{"id":0,"method":"Tracing.end"}');
      await sleep(fate === 'stalls' ? 5000 : below(5));
    }
    cdp.socket.terminate();
    this.totals.clients++;
  }

  async poller() {
    const cdp = await this.connect();
    for (let round = 0; round < 100; round++) {
      await (await fetch(`http://${this.host}/json/list`)).json();
      await cdp.call(pick(['Recording.status', 'Inventory.getProviders', 'Tracing.getCategories']));
      this.totals.polls += 2;
      await sleep(10);
    }
    cdp.socket.terminate();
  }

  /** Four threads flood a lossless stream of their own, which must be whole. */
  async flood() {
    const {child, ask, exit} = await this.#startProducer('flood');
    const cdp = await this.connect();
    await cdp.call('Recording.startRecording', {
      targetQuery: {stringMatcher: 'flood'}, outputFile: 'flood.fxt', targetConfig: {bufferingMode: 'streaming', lossless: true, startTimeoutMilliseconds: 30_000},
    });
    await ask(`flood-on-threads ${FLOOD_SPANS}`);
    this.emitted.test += FLOOD_SPANS;
    const report = await cdp.call('Recording.stopRecording', {name: 'flood'});
    assert.deepEqual([report.eventCount, report.lostEventCount], [FLOOD_SPANS, 0]);
    child.stdin.end();
    await exit;
    cdp.socket.terminate();
    this.totals.floods++;
  }

  /** A WebSocket uses a new thread for each span, until it is well past its limit. */
  async newThreads() {
    const socket = await open(`ws://${this.host}/events?target=threads`);
    const replies = [];
    socket.on('message', text => {
      const message = JSON.parse(text);
      if (message.command === 'flush') socket.send(JSON.stringify({flushed: message.id}));
      if (!message.command) replies.push(message);
    });
    for (let batch = 0; batch < 20; batch++) {
      // The bad event has the server reply with its counts.
      socket.send(JSON.stringify([...this.#spans(BATCH, id => ({pid: 1, tid: id})), {ph: 'X'}]));
      await until(() => replies.length > 0);
      this.#count(replies.pop(), BATCH + 1);
      await sleep(200);
    }
    socket.close();
    this.totals.newIds += 20 * BATCH;
  }

  async newProcesses() {
    this.#count(await (await this.#post('processes', JSON.stringify(this.#spans(BATCH, id => ({pid: id, tid: 1}))))).json(), BATCH);
    this.totals.newIds += BATCH;
    await sleep(500);
  }

  async largeBody() {
    const response = await this.#post('large', JSON.stringify(this.#spans(10, () => ({pid: 1, tid: 1}))) + PADDING);
    const reply = await response.json();
    if (response.status === 429) this.totals.refusedBodies++;
    else this.#count(reply, 10);
    this.totals.largeBodies++;
    await sleep(below(10_000));
  }

  /** Every start and every stop waits for it in vain. */
  async muteProducer() {
    const socket = await open(`ws://${this.host}/events?target=mute`);
    socket.pause();
    await sleep(below(10_000));
    socket.terminate();
    this.totals.muteProducers++;
    await sleep(below(10_000));
  }

  async #startProducer(name) {
    const child = spawn(path.join(TARGET_DIR, 'release/examples/producer'), [name], {env: this.env});
    this.children.add(child);
    child.on('exit', () => this.children.delete(child));
    const answers = readline.createInterface({input: child.stdout});
    const exit = once(child, 'exit');
    const ask = async command => {
      child.stdin.write(`${command}\n`);
      return (await once(answers, 'line'))[0];
    };
    await once(answers, 'line');
    await until(async () => await ask('recording?') === 'true');
    return {child, ask, exit};
  }

  #spans(count, place) {
    const ts = Number(process.hrtime.bigint() / 1000n);
    return Array.from({length: count}, () => ({ph: 'X', name: 'posted', cat: 'posted', ts, dur: 1, ...place(++this.#lastId)}));
  }

  #post(target, body) {
    return fetch(`http://${this.host}/events?target=${target}`, {method: 'POST', body});
  }

  #count(reply, sent) {
    assert.equal(reply.accepted + reply.rejected, sent, JSON.stringify(reply));
    this.emitted.posted += reply.accepted;
  }
}

async function open(url) {
  const socket = new WebSocket(url);
  await once(socket, 'open');
  return socket;
}
