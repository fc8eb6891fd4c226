// A long-lived program that records only while the server asks it to.
//
//     cdp-trace serve -- node examples/producer.mjs
//
// Before Node 22, add --experimental-websocket.
import {pbkdf2Sync} from 'node:crypto';

const url = (process.env.CDP_TRACE_URL ?? 'http://127.0.0.1:9222').replace('http', 'ws');
const socket = new WebSocket(`${url}/events?target=js-example`);

/** @type {object[]} */
const events = [];
/** @type {string[]} */
let categories = [];

const microseconds = () => Number(process.hrtime.bigint()) / 1000;

/**
 * @param {string} cat
 * @param {string} name
 * @param {() => void} work
 */
function span(cat, name, work) {
  const ts = microseconds();
  work();
  // The server filters exactly, so it is enough to leave out what cannot be wanted.
  if (categories.some(entry => entry === cat || /[*?]/.test(entry))) {
    events.push({ph: 'X', cat, name, pid: process.pid, tid: 1, ts, dur: microseconds() - ts});
  }
}

function send() {
  if (events.length > 0) socket.send(JSON.stringify(events.splice(0)));
}

socket.onmessage = (/** @type {{data: string}} */ {data}) => {
  const message = JSON.parse(data);
  if (message.command === 'start') categories = message.categories;
  else if (message.command === 'stop') categories = [];
  else if (message.command === 'flush') {
    send();
    socket.send(JSON.stringify({flushed: message.id}));
  } else console.error(message);
};
socket.onclose = () => process.exit();

setInterval(send, 500);
setInterval(() => span('app', 'login', () => span('crypto', 'hash', () => pbkdf2Sync('a', 'b', 5000, 32, 'sha256'))), 20);
