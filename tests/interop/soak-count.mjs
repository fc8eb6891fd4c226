// Counts the spans of a gzipped Perfetto trace by name. The soak's has more threads than `summary` reads, and
// more bytes than memory holds.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import zlib from 'node:zlib';

// The numbers of fields, from protocol/perfetto.proto.
const PACKET = {sequence: 10, trackEvent: 11, internedData: 12};
const TRACK_EVENT = {type: 9, nameId: 10, name: 23};
const INTERNED_EVENT_NAMES = 2;
const EVENT_NAME = {id: 1, name: 2};
const SLICE_BEGIN = 1;
const [VARINT, FIXED64, WITH_LENGTH] = [0, 1, 2];
/** A packet's tag and its length take no more. */
const MAX_HEADER_BYTES = 6;

/** Steps through the fields of a message. After `next`, a field with a length lies from `start` to `at`. */
class Fields {
  constructor(bytes, at, end) {
    this.bytes = bytes;
    this.at = at;
    this.end = end;
    this.number = this.value = this.start = 0;
  }

  next() {
    if (this.at >= this.end) return false;
    const tag = this.#varint(), wireType = tag & 7;
    this.number = tag >> 3;
    if (wireType === VARINT) {
      this.value = this.#varint();
    } else {
      const length = wireType === WITH_LENGTH ? this.#varint() : wireType === FIXED64 ? 8 : 4;
      this.start = this.at;
      this.at += length;
    }
    return true;
  }

  message() {
    return new Fields(this.bytes, this.start, this.at);
  }

  text() {
    return this.bytes.toString('utf8', this.start, this.at);
  }

  #varint() {
    let value = 0;
    for (let scale = 1; ; scale *= 128) {
      const byte = this.bytes[this.at++];
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  }
}

function intern(data, names) {
  while (data.next()) {
    if (data.number !== INTERNED_EVENT_NAMES) continue;
    let id, name;
    for (const entry = data.message(); entry.next();) {
      if (entry.number === EVENT_NAME.id) id = entry.value;
      if (entry.number === EVENT_NAME.name) name = entry.text();
    }
    names.set(id, name);
  }
}

/** The name of the span that the packet begins, if it begins one. */
function spanName(packet, namesBySequence) {
  let sequence, event, data;
  while (packet.next()) {
    if (packet.number === PACKET.sequence) sequence = packet.value;
    if (packet.number === PACKET.trackEvent) event = packet.message();
    if (packet.number === PACKET.internedData) data = packet.message();
  }
  if (data) {
    if (!namesBySequence.has(sequence)) namesBySequence.set(sequence, new Map());
    intern(data, namesBySequence.get(sequence));
  }
  let type, name;
  while (event?.next()) {
    if (event.number === TRACK_EVENT.type) type = event.value;
    if (event.number === TRACK_EVENT.nameId) name = namesBySequence.get(sequence).get(event.value);
    if (event.number === TRACK_EVENT.name) name = event.text();
  }
  return type === SLICE_BEGIN ? name : undefined;
}

export async function countSpans(file) {
  const counts = new Map(), namesBySequence = new Map();
  /** Takes the whole packets that begin before `end`, and returns the rest. */
  function take(bytes, end) {
    let taken = 0;
    for (const trace = new Fields(bytes, 0, end); trace.next() && trace.at <= bytes.length; taken = trace.at) {
      const name = spanName(trace.message(), namesBySequence);
      if (name !== undefined) counts.set(name, (counts.get(name) ?? 0) + 1);
    }
    return bytes.subarray(taken);
  }
  let rest = Buffer.alloc(0);
  for await (const piece of fs.createReadStream(file).pipe(zlib.createGunzip({chunkSize: 1 << 20}))) {
    const bytes = Buffer.concat([rest, piece]);
    rest = take(bytes, bytes.length - MAX_HEADER_BYTES);
  }
  assert.equal(take(rest, rest.length).length, 0, 'the file ends inside a packet');
  return counts;
}
