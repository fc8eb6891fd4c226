// Just enough protobuf for the tests, without a schema.
import assert from 'node:assert/strict';

const varint = number => Buffer.from(number < 128 ? [number] : [number % 128 + 128, ...varint(Math.floor(number / 128))]);

/** Encodes [field, value] pairs: numbers as varints, and strings and Buffers with their length. */
export function encodeFields(...pairs) {
  return Buffer.concat(pairs.flatMap(([field, value]) => {
    if (typeof value === 'number') return [varint(field << 3), varint(value)];
    const body = Buffer.from(value);
    return [varint(field << 3 | 2), varint(body.length), body];
  }));
}

/** Takes values off the front of some bytes, and throws if they run out. */
export function reader(bytes) {
  let at = 0;
  function take(length) {
    assert.ok(at + length <= bytes.length, 'protobuf message is cut short');
    return bytes.subarray(at, at += length);
  }
  function takeVarint() {
    for (let value = 0n, shift = 0n; ; shift += 7n) {
      const [byte] = take(1);
      value |= BigInt(byte & 127) << shift;
      if (byte < 128) return BigInt.asIntN(64, value);
    }
  }
  return {take, takeVarint, hasMore: () => at < bytes.length};
}

/** Splits a message into {field, value}. A value is a BigInt for a varint, and otherwise a Buffer. */
export function decodeFields(bytes) {
  const {take, takeVarint, hasMore} = reader(bytes);
  const byWireType = {0: takeVarint, 1: () => take(8), 2: () => take(Number(takeVarint())), 5: () => take(4)};
  const fields = [];
  while (hasMore()) {
    const tag = Number(takeVarint());
    assert.ok(byWireType[tag & 7], `bad protobuf tag ${tag}`);
    assert.ok(tag >>> 3 > 0, `bad protobuf tag ${tag}`);
    fields.push({field: tag >>> 3, value: byWireType[tag & 7]()});
  }
  return fields;
}

/** Every value of one field, in a message or in a list of them. */
export function valuesOf(messages, wanted) {
  return [messages].flat().flatMap(decodeFields).filter(({field}) => field === wanted).map(({value}) => value);
}
