// Prints each target beside what was measured, in Markdown: node main.mjs [PART]...
import {measureBrowsers} from './browsers.mjs';
import {measureBlockedWriter, measureLatency, measureNesting, measureSilentProducers} from './contention.mjs';
import {measureDelivery} from './delivery.mjs';
import {measureFiles} from './files.mjs';
import {measureBareService, measureShop} from './service.mjs';
import {measureSpans, measureSustained} from './spans.mjs';

const targets = [];

const times = ratio => `${ratio.toFixed(ratio < 10 ? 2 : 1)}x`;
const percent = share => `${(100 * share).toFixed(1)}%`;

function printTable(heading, rows) {
  const lines = [heading, heading.map(() => '---'), ...rows].map(row => `| ${row.join(' | ')} |\n`);
  console.log(lines.join(''));
}

function target(measure, goal, result, isMet) {
  targets.push([measure, goal, result, isMet ? 'yes' : '**no**']);
}

async function spans() {
  const {disabled, ...tracers} = await measureSpans();
  const {'cdp-trace': own, released, tracy, layer, registry} = tracers;
  console.log(`The floor took ${own.plain.floor.toFixed(1)} ns. CPU for each span, as a multiple of it:\n`);
  printTable(
    ['Tracer', 'Thread', 'With arguments', 'Two threads', 'All CPU', 'All CPU, with arguments'],
    Object.entries(tracers).map(([name, {plain, args, pair}]) => [name, ...[plain.thread, args.thread, pair.thread, plain.whole, args.whole].map(times)]),
  );
  for (const [key, measure] of [['plain', '`span!`'], ['args', '`span!` with two arguments']]) {
    const now = own[key].thread;
    const before = released[key].thread;
    target(measure, '≤ 1.05 of the release', `${times(now)}; the release ${times(before)}`, now <= 1.05 * before);
  }
  for (const [key, measure] of [['plain', 'All CPU, the collector included'], ['args', 'All CPU, with two arguments']]) {
    const share = own[key].whole / tracy[key].whole;
    target(measure, "≤ 0.8 of Tracy's", share.toFixed(2), share <= 0.8);
  }
  const pair = own.pair.thread / own.plain.thread;
  target('Two threads at once', '≤ 1.2x one thread', times(pair), pair <= 1.2);
  target('A disabled span', '≤ 0.05x the floor', times(disabled.args.thread), disabled.args.thread <= 0.05);
  const layerFloors = layer.plain.thread - registry.plain.thread;
  target('`layer()`, above a bare `Registry`', '≤ 2.5 floors', layerFloors.toFixed(2), layerFloors <= 2.5);
  const {rate, dropped} = await measureSustained();
  target('Sustained for 10 s', '5 million spans a second, none dropped', `${(rate / 1e6).toFixed(2)} million, ${dropped} dropped`, rate >= 4.95e6 && !dropped);
}

async function service() {
  const {idle, recording, chrome, opentelemetry} = await measureBareService();
  const loss = ({cpu}) => 1 - 1 / cpu;
  target("The bare service's throughput, idle", '≥ 99% of that with a bare `Registry`', percent(1 / idle.cpu), 1 / idle.cpu >= 0.99);
  const others = `tracing-chrome ${percent(loss(chrome))}, OpenTelemetry ${percent(loss(opentelemetry))}`;
  target('Its loss while recording', '≤ 15%', `${percent(loss(recording))}; ${others}`, loss(recording) <= 0.15);

  const {unrecorded, registry, recorded} = await measureShop();
  const polls = recorded.events - recorded.spans;
  console.log(`A request to the shop made ${recorded.spans} spans and ${polls.toFixed(0)} polls, and took ${(unrecorded.ns / 1000).toFixed(0)} µs unrecorded.\n`);
  const parts = `the daemon ${percent(recorded.daemonCpu)}, \`tracing\` itself ${percent(registry.cpu - 1)}`;
  target("The shop's CPU for a request, under a flight recorder", '≤ 15% more', `${percent(recorded.cpu - 1)} more; ${parts}`, recorded.cpu <= 1.15);
}

function files() {
  const {plain, async} = measureFiles();
  for (const [formats, kind, allowance] of [[plain, 'spans', 1], [async, 'async spans with arguments, by route', 2]]) {
    for (const [format, {ratio, seconds, bytesPerSpan}] of Object.entries(formats)) {
      const goal = allowance * {JSON: 1.25, proto: 0.8, FXT: 0.4}[format];
      const result = `${times(ratio)}: ${seconds.toFixed(2)} s, for ${bytesPerSpan.toFixed(0)} bytes a span`;
      target(`\`summary\` of a million ${kind}: ${format}`, `≤ ${goal}x DuckDB's CPU time`, result, ratio <= goal);
    }
  }
  const {bytesPerSpan} = plain.proto;
  target('Proto, for a span with one integer argument', '≤ 36 bytes', bytesPerSpan.toFixed(1), bytesPerSpan <= 36);
}

async function delivery() {
  const {modes, empty, overhead, bytes} = await measureDelivery();
  target('Buffer space for a span', '≤ 24 bytes', bytes.toFixed(2), bytes <= 24);
  for (const [mode, {own, theirs}] of Object.entries(modes)) {
    const goal = {proto: 12, 'JSON stream': 22}[mode] ?? 20;
    const rates = [own, theirs].map(rate => (rate / 1e6).toFixed(2));
    target(`Delivery: ${mode}`, `≥ ${goal}x Chromium`, `${times(own / theirs)}: ${rates[0]} against ${rates[1]} million spans a second`, own / theirs >= goal);
  }
  target('Start and end of an empty trace', 'Faster than Chromium', `${empty.own.toFixed(1)} against ${empty.theirs.toFixed(1)} ms`, empty.own < empty.theirs);
  target('Peak memory, delivering a full 200 MB', '≤ the buffer + 64 MB', `+ ${overhead.toFixed(0)} MB`, overhead <= 64);
  const growths = Object.entries(modes).map(([mode, {growth}]) => `${mode} ${times(growth)}`);
  target('Ten times the events', '≤ 11x the time', growths.join(', '), Object.values(modes).every(mode => mode.growth <= 11));
}

async function contention() {
  const {alone, polled} = await measureLatency();
  target("A second client's p99 in a flood, with a poller", '≤ 2x that without', `${times(polled / alone)}: ${polled.toFixed(1)} against ${alone.toFixed(1)} ms`, polled <= 2 * alone);
  const nesting = await measureNesting();
  target('Spans nested ten times deeper', '≤ 20x the time', times(nesting), nesting <= 20);
  for (const [measure, percentOfCore] of [
    ['The daemon, recording 1,000 silent producers', await measureSilentProducers()],
    ['A lossless writer, waiting for a frozen daemon', await measureBlockedWriter()],
  ]) target(measure, '< 5% of a core', `${percentOfCore.toFixed(1)}%`, percentOfCore < 5);
}

async function browsers() {
  const rows = (await measureBrowsers()).map(({name, ratio, missed, pages}) => [name, times(ratio), `${missed} of ${pages}`]);
  printTable(['Command', 'Its time with `record --browsers`', 'Page loads missed'], rows);
}

const PARTS = {spans, service, files, delivery, contention, browsers};
const wanted = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(PARTS);
const unknown = wanted.find(part => !Object.hasOwn(PARTS, part));
if (unknown) {
  console.error(`There is no part ${unknown}. The parts are ${Object.keys(PARTS).join(', ')}.`);
  process.exit(2);
}
for (const part of wanted) await PARTS[part]();
printTable(['Measure', 'Target', 'Result', 'Met'], targets);
