// Prints each target beside what was measured, in Markdown: node main.mjs [spans|delivery|contention]
import {measureBlockedWriter, measureLatency, measureNesting, measureSilentProducers} from './contention.mjs';
import {measureDelivery} from './delivery.mjs';
import {measureSpans, measureSustained} from './spans.mjs';

const [only] = process.argv.slice(2);
const isWanted = part => (only ?? part) === part;
const times = ratio => `${ratio.toFixed(ratio < 10 ? 2 : 1)}x`;
const table = (heading, rows) => console.log([heading, heading.map(() => '---'), ...rows].map(row => `| ${row.join(' | ')} |\n`).join(''));
const targets = [];
const target = (measure, goal, result, isMet) => targets.push([measure, goal, result, isMet ? 'yes' : '**no**']);

if (isWanted('spans')) {
  const all = await measureSpans(), {'cdp-trace': own, tracy, layer, disabled, 'tracing-chrome': chrome} = all;
  console.log(`The floor took ${own.plain.floor.toFixed(1)} ns. CPU for each span, as a multiple of it:\n`);
  table(['Tracer', 'Thread', 'With arguments', 'Two threads', 'All CPU', 'All CPU, with arguments'], Object.entries(all).filter(([name]) => name !== 'disabled').map(
    ([name, {plain, args, pair}]) => [name, ...[plain.thread, args.thread, pair.thread, plain.whole, args.whole].map(times)]));
  target('`span!`, through the daemon', '≤ 1.25x the floor', times(own.plain.thread), own.plain.thread <= 1.25);
  target('With a u64 and a 10-byte string', '≤ 1.5x, and below Tracy', `${times(own.args.thread)}; Tracy ${times(tracy.args.thread)}`, own.args.thread <= 1.5 && own.args.thread < tracy.args.thread);
  for (const [key, measure] of [['plain', 'All CPU, the collector included'], ['args', 'The same with arguments']]) {
    target(measure, 'Below Tracy', `${times(own[key].whole)}; Tracy ${times(tracy[key].whole)}`, own[key].whole < tracy[key].whole);
  }
  const pair = own.pair.thread / own.plain.thread, saving = chrome.plain.thread / layer.plain.thread;
  target('Two threads at once', '≤ 1.2x one thread', times(pair), pair <= 1.2);
  target('A disabled span', '≤ 0.05x the floor', times(disabled.args.thread), disabled.args.thread <= 0.05);
  target('Through `layer()`', '≤ 6x the floor', times(layer.plain.thread), layer.plain.thread <= 6);
  target('The same, against tracing-chrome', '≥ 4x cheaper', times(saving), saving >= 4);
  const {rate, dropped} = await measureSustained();
  target('Sustained for 10 s', '5 million spans a second, none dropped', `${(rate / 1e6).toFixed(2)} million, ${dropped} dropped`, rate >= 4.95e6 && !dropped);
}

if (isWanted('delivery')) {
  const {modes, empty, overhead, bytes} = await measureDelivery();
  target('Buffer space for a span', '≤ 24 bytes', bytes.toFixed(2), bytes <= 24);
  for (const [mode, {own, theirs}] of Object.entries(modes)) {
    const goal = mode === 'proto' ? 10 : 20, rates = [own, theirs].map(rate => (rate / 1e6).toFixed(2));
    target(`Delivery: ${mode}`, `≥ ${goal}x Chromium`, `${times(own / theirs)}: ${rates[0]} against ${rates[1]} million spans a second`, own / theirs >= goal);
  }
  target('Start and end of an empty trace', 'Faster than Chromium', `${empty.own.toFixed(1)} against ${empty.theirs.toFixed(1)} ms`, empty.own < empty.theirs);
  target('Peak memory, delivering a full 200 MB', '≤ the buffer + 64 MB', `+ ${overhead.toFixed(0)} MB`, overhead <= 64);
  const growths = Object.entries(modes).map(([mode, {growth}]) => `${mode} ${times(growth)}`);
  target('Ten times the events', '≤ 11x the time', growths.join(', '), Object.values(modes).every(mode => mode.growth <= 11));
}

if (isWanted('contention')) {
  const {alone, polled} = await measureLatency();
  target("A second client's p99 in a flood, with a poller", '≤ 2x that without', `${times(polled / alone)}: ${polled.toFixed(1)} against ${alone.toFixed(1)} ms`, polled <= 2 * alone);
  const nesting = await measureNesting();
  target('Spans nested ten times deeper', '≤ 20x the time', times(nesting), nesting <= 20);
  for (const [measure, percent] of [
    ['The daemon, recording 1,000 silent producers', await measureSilentProducers()],
    ['A lossless writer, waiting for a frozen daemon', await measureBlockedWriter()],
  ]) target(measure, '< 5% of a core', `${percent.toFixed(1)}%`, percent < 5);
}

table(['Measure', 'Target', 'Result', 'Met'], targets);
