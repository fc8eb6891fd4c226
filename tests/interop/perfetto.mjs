// Perfetto's messages, by the schema in protocol/, and its real trace processor.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import path from 'node:path';
import protobuf from 'protobufjs';
import {script, temporary} from './harness.mjs';

const schema = new protobuf.Root().loadSync(path.join(import.meta.dirname, '../../protocol/perfetto.proto'), {keepCase: true});

export function encode(name, object) {
  const type = schema.lookupType(name);
  return Buffer.from(type.encode(type.fromObject(object)).finish()).toString('base64');
}

/** Fails if `bytes` has a field that the schema lacks, since that would be lost on the way back. */
export function decode(name, bytes) {
  const type = schema.lookupType(name), message = type.decode(bytes);
  assert.equal(type.encode(message).finish().length, bytes.length, `the schema of ${name} is incomplete`);
  return type.toObject(message, {longs: Number, enums: String});
}

/** Loads a trace, which must raise no error; resolves to each query's rows. */
export async function query(t, bytes, queries) {
  const file = temporary(t, 'trace');
  fs.writeFileSync(file, bytes);
  const all = {errors: "select name, value from stats where severity in ('error', 'data_loss') and value > 0", ...queries};
  const output = await script('trace-query.mjs', file, ...Object.values(all).flatMap(sql => ['select 1 as next_query', sql]));
  const tables = output.split('next_query\n1\n').slice(1).map(table => table.split('\n').slice(1, -1));
  const {errors, ...rows} = Object.fromEntries(Object.keys(all).map((key, i) => [key, tables[i]]));
  assert.deepEqual(errors, []);
  return rows;
}
