// Perfetto's messages, by the schema in protocol/, and its real trace processor.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import protobuf from 'protobufjs';
import {runScript, temporary} from './harness.mjs';

const schema = new protobuf.Root().loadSync(path.join(import.meta.dirname, '../../protocol/perfetto.proto'), {keepCase: true});

export function encode(name, object) {
  const type = schema.lookupType(name);
  return Buffer.from(type.encode(type.fromObject(object)).finish()).toString('base64');
}

/** Encodes a field that the schema may lack: a number, a string, or a message made of other fields. */
export function field(number, ...content) {
  const writer = protobuf.Writer.create();
  if (typeof content[0] === 'number') return writer.uint32(number << 3).uint32(content[0]).finish();
  return writer.uint32(number << 3 | 2).bytes(Buffer.concat(content.map(part => Buffer.from(part)))).finish();
}

/** Fails if `bytes` has a field that the schema lacks, since that would be lost on the way back. */
export function decode(name, bytes) {
  const type = schema.lookupType(name), message = type.decode(bytes);
  assert.equal(type.encode(message).finish().length, bytes.length, `the schema of ${name} is incomplete`);
  return type.toObject(message, {longs: Number, enums: String});
}

/** Loads a trace, which must raise no error unless it is another tool's; resolves to each query's rows. */
export async function query(t, bytes, queries, {allowsErrors = false} = {}) {
  const file = temporary(t, 'trace');
  fs.writeFileSync(file, bytes);
  const all = {errors: "select name, value from stats where severity in ('error', 'data_loss') and value > 0", ...queries};
  const output = await runScript('trace-query.mjs', file, ...Object.values(all).flatMap(sql => ['select 1 as next_query', sql]));
  const tables = output.split('next_query\n1\n').slice(1).map(table => table.split('\n').slice(1, -1));
  const {errors, ...rows} = Object.fromEntries(Object.keys(all).map((key, i) => [key, tables[i]]));
  if (!allowsErrors) assert.deepEqual(errors, []);
  return rows;
}

export const OWN = "category != '__metadata'";
/** Queries whose rows do not depend on the format. */
export const CONTENTS = {
  spans: `select ts, dur, category, s.name, t.tid, t.name from slice s left join thread_track tt on s.track_id = tt.id
    left join thread t using (utid) where ${OWN} order by ts, s.name`,
  nesting: `select s.ts, p.ts from slice s join slice p on s.parent_id = p.id
    join thread_track tt on s.track_id = tt.id order by s.ts`,
  args: `select ts, replace(replace(key, 'debug.', ''), 'args.', '') as k, display_value from slice join args using (arg_set_id)
    where ${OWN} and key not like '%source%' and key not like 'legacy%' and key not like 'event.%' and key not like 'track%' order by ts, k`,
  counters: "select ts, replace(replace(name, ' value', ''), ':value:0', ''), value from counter c join counter_track t on c.track_id = t.id order by ts",
  flows: 'select a.ts, a.name, b.ts, b.name from flow join slice a on slice_out = a.id join slice b on slice_in = b.id order by 1, 3',
  lost: "select sum(int_value) from slice s join args using (arg_set_id) where s.name = 'data_loss' and key like '%.count'",
};
