// The queries of docs/reference/files.md, in DuckDB and in ClickHouse's engine.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {ROOT, cli, cliJson, example, recordCommand, temporary} from './harness.mjs';
import {PYTHON} from './machine.mjs';

const RUNNERS = {
  DuckDB: 'import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.stdin.read()).fetchall()))',
  ClickHouse: 'import chdb, json, sys; print(json.dumps(json.loads(str(chdb.query(sys.stdin.read(), "JSONCompact")))["data"]))',
};

test("the guide's queries give what summary does", async t => {
  const runs = temporary(t, 'runs');
  fs.mkdirSync(runs);
  const p95s = [], traces = [];
  for (const run of ['first', 'second']) {
    const producer = example('producer');
    const {file, report} = await recordCommand(t, ['--by', 'route'], ['sh', '-c', `echo requests 600 | ${producer} app`]);
    await cli(t, 'convert', file, '-o', path.join(runs, `${run}.parquet`));
    p95s.push(...report.summary.filter(row => row.name === 'request').map(row => [run, row.by.route, row.p95Ns / 1e6]).sort());
    traces.push(file);
  }
  assert.equal(p95s.length, 6);
  const {spans} = await cliJson(t, 'summary', ...traces);

  const guide = fs.readFileSync(path.join(ROOT, 'docs/reference/files.md'), 'utf8');
  const answers = [...guide.matchAll(/```sql\n-- (\w+)\n([^`]+)```/g)].map(([, engine, input]) =>
    JSON.parse(execFileSync(PYTHON, ['-c', RUNNERS[engine]], {input, cwd: path.dirname(runs)})));
  assert.deepEqual(answers, [
    p95s,
    ['/cart', '/items/{id}', '/search'].map(route => [route, 'items', 1]),
    p95s,
    spans.map(row => [row.name, row.selfNs / 1e6]).sort(),
  ]);
});
