// How large a file of a million spans is, and how fast it is read: by `summary`, and by Perfetto's trace processor.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import fs from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import {TARGET, median} from './processes.mjs';

const SPANS = 1_000_000;
const REPEATS = 5;
const EXTENSIONS = {JSON: 'json', proto: 'pftrace', FXT: 'fxt'};
const CDP_TRACE = path.join(TARGET, 'release/cdp-trace');
const TRACE_QUERY = path.join(import.meta.dirname, '../../tests/interop/trace-query.mjs');

/** Each span has one integer argument. */
function record(file, spans) {
  const producer = path.join(TARGET, 'release/examples/producer');
  execFileSync(CDP_TRACE, ['record', '--lossless', '--output', file, '--', producer, 'producer'], {input: `spans ${spans}\n`, stdio: 'pipe'});
}

function timed(program, args) {
  const env = {PERFETTO_UI_DIR: path.join(TARGET, 'perfetto'), ...process.env};
  const started = performance.now();
  const output = execFileSync(program, args, {env, encoding: 'utf8'});
  return {output, ms: performance.now() - started};
}

function summaryMs(file) {
  const {output, ms} = timed(CDP_TRACE, ['summary', '--summary', 'json', file]);
  assert.equal(JSON.parse(output).spans[0].count, SPANS);
  return ms;
}

function traceProcessorMs(file, spans) {
  const {output, ms} = timed(process.execPath, [TRACE_QUERY, file, "select count(*) from slice where name = 'span'"]);
  assert.equal(Number(output.split('\n')[1]), spans);
  return ms;
}

/** Resolves to {format: {bytesPerSpan, speedUp, summaryMs}}. The trace processor's start-up is not counted. */
export function measureFiles() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), 'cdp-trace-'));
  const results = {};
  for (const [format, extension] of Object.entries(EXTENSIONS)) {
    const large = path.join(folder, `large.${extension}`);
    const tiny = path.join(folder, `tiny.${extension}`);
    record(large, SPANS);
    record(tiny, 1);
    const runs = Array.from({length: REPEATS}, () => ({
      own: summaryMs(large),
      theirs: traceProcessorMs(large, SPANS) - traceProcessorMs(tiny, 1),
    }));
    results[format] = {
      bytesPerSpan: fs.statSync(large).size / SPANS,
      speedUp: median(runs.map(({own, theirs}) => theirs / own)),
      summaryMs: median(runs.map(({own}) => own)),
    };
  }
  fs.rmSync(folder, {recursive: true});
  return results;
}
