// How large a file of a million spans is, and the CPU time of `summary` against DuckDB's for the same percentiles.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import {TARGET_DIR, median} from './processes.mjs';

const SPANS = 1_000_000;
const REPEATS = 9;
const EXTENSIONS = {JSON: 'json', proto: 'pftrace', FXT: 'fxt'};
const CDP_TRACE = path.join(TARGET_DIR, 'release/cdp-trace');
const PYTHON = path.join(TARGET_DIR, 'python/bin/python');

/** DuckDB is given the events as a bare array, and only the columns that it needs. That is its fastest way. */
const events = columns => `read_json('events.json', format = 'array', columns = {name: 'text', ph: 'text', ${columns}})`;
const PERCENTILES = 'count(*) as spans, quantile_disc(duration, [0.5, 0.95, 0.99, 1])';
const WORKLOADS = {
  // Each span has one integer argument.
  plain: {
    command: 'spans',
    flags: [],
    query: `select ${PERCENTILES} from (select name, dur as duration from ${events("dur: 'double'")} where ph = 'X') group by name`,
  },
  // Half of the spans are requests with a route and a number, and each has a child with one argument. DuckDB pairs the
  // begins with the ends, but is spared finding each child's route.
  async: {
    command: 'requests',
    flags: ['--by', 'route'],
    query: `select ${PERCENTILES} from (
      select name, max(args.route) as route, max(ts) - min(ts) as duration
      from ${events("id: 'text', ts: 'double', args: 'struct(route text)'")} where ph in ('b', 'e') group by id, name
    ) group by name, route`,
  },
};

/** Both print their CPU seconds and the spans that they counted. Python's start-up is not counted. */
const TIME_DUCKDB = `import duckdb, sys, time
connection, start = duckdb.connect(), time.process_time()
rows = connection.sql(sys.argv[1]).fetchall()
print(time.process_time() - start, sum(row[0] for row in rows))`;
const TIME_SUMMARY = `import json, resource, subprocess, sys
rows = json.loads(subprocess.check_output(sys.argv[1:]))['spans']
print(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), sum(row['count'] for row in rows))`;

function cpuSeconds(folder, script, ...args) {
  const [seconds, spans] = execFileSync(PYTHON, ['-c', script, ...args], {cwd: folder, encoding: 'utf8'}).split(' ').map(Number);
  assert.equal(spans, SPANS);
  return seconds;
}

function record(folder, file, command) {
  const producer = path.join(TARGET_DIR, 'release/examples/producer');
  execFileSync(CDP_TRACE, ['record', '--output', file, '--', producer, 'producer'], {cwd: folder, input: `${command} ${SPANS}\n`, stdio: 'pipe'});
}

function measure(folder, {command, flags, query}) {
  const files = Object.values(EXTENSIONS).map(extension => `${command}.${extension}`);
  for (const file of files) record(folder, file, command);
  const json = fs.readFileSync(path.join(folder, files[0]));
  fs.writeFileSync(path.join(folder, 'events.json'), json.subarray(json.indexOf('['), json.lastIndexOf('],"metadata"') + 1));
  const rounds = Array.from({length: REPEATS}, () => ({
    duckdb: cpuSeconds(folder, TIME_DUCKDB, query),
    own: files.map(file => cpuSeconds(folder, TIME_SUMMARY, CDP_TRACE, 'summary', '--json', file, ...flags)),
  }));
  return Object.fromEntries(Object.keys(EXTENSIONS).map((format, index) => [format, {
    bytesPerSpan: fs.statSync(path.join(folder, files[index])).size / SPANS,
    ratio: median(rounds.map(({duckdb, own}) => own[index] / duckdb)),
    seconds: median(rounds.map(({own}) => own[index])),
  }]));
}

/** Returns {workload: {format: {bytesPerSpan, ratio, seconds}}}. */
export function measureFiles() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  try {
    return Object.fromEntries(Object.entries(WORKLOADS).map(([name, workload]) => [name, measure(folder, workload)]));
  } finally {
    fs.rmSync(folder, {recursive: true});
  }
}
