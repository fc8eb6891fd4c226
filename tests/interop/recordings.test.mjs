// Perfetto's trace processor reads the files of recordings.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {startExample, temporary, until} from './harness.mjs';
import {CONTENTS, query} from './perfetto.mjs';

async function recorder(t) {
  const folder = temporary(t, 'traces'), program = await startExample(t, 'workload', folder), cdp = await program.connect();
  const read = file => fs.readFileSync(path.join(folder, file));
  return {program, cdp, read, async snapshot(outputFile) {
    await cdp.call('Recording.snapshot', {name: 'all', outputFile});
    return read(outputFile);
  }};
}

test('JSON, proto and FXT hold the same trace', async t => {
  const {program, cdp, snapshot} = await recorder(t);
  await cdp.call('Recording.startRecording', {outputFile: 'unused.json'});
  await program.run('mixed');
  const json = await query(t, await snapshot('a.json'), CONTENTS);
  assert.deepEqual([json.spans, json.args, json.counters, json.flows].map(rows => rows.length), [1800, 1600, 400, 400]);
  for (const file of ['a.pftrace.gz', 'a.fxt', 'a.fxt.gz']) {
    const other = await query(t, await snapshot(file), CONTENTS);
    for (const key in CONTENTS) assert.equal(other[key].join('\n'), json[key].join('\n'), `the ${key} of ${file} differ`);
  }
});

test('FXT copes with more text, arguments and names than it has room for', async t => {
  const {program, cdp, snapshot} = await recorder(t);
  await cdp.call('Recording.startRecording', {outputFile: 'unused.json'});
  await program.run('text');
  const crowded = "from slice join args using (arg_set_id) where name = 'crowded'";
  assert.deepEqual(await query(t, await snapshot('a.fxt'), {
    names: "select count(distinct name) from slice where category = 'names'",
    long: `select substr(string_value, -2) ${crowded} and key = 'long'`,
    more: `select json_extract(string_value, '$.key19') ${crowded} and key = 'more'`,
  }), {names: ['40000'], long: ['é…'], more: ['19']});
});

test('a stream loads whole, and while it is still partial', async t => {
  const {program, cdp, read} = await recorder(t);
  const counts = {runs: "select count(*) from slice where name = 'run'", flows: 'select count(*) from flow'};
  for (const extension of ['json.gz', 'pftrace', 'fxt']) {
    await cdp.call('Recording.startRecording', {outputFile: `a.${extension}`, targetConfig: {bufferingMode: 'streaming'}});
    await program.run('mixed');
    await cdp.call('Tracing.getCategories'); // which drains the rings
    // Two readings that agree were not taken in the middle of a write.
    await until(async () => {
      const bytes = read(`a.partial.${extension}`);
      return bytes.equals(read(`a.partial.${extension}`)) && (await query(t, bytes, counts)).runs[0] === '200';
    });
    await program.run('mixed');
    await cdp.call('Recording.stopRecording', {name: 'all'});
    assert.deepEqual(await query(t, read(`a.${extension}`), counts), {runs: ['400'], flows: ['800']});
  }
});
