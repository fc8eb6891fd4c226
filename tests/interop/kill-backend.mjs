// Does to a backend what a test runner might: `node kill-backend.mjs WHEN SIGNAL COMMAND...`.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import readline from 'node:readline';
import {setTimeout as sleep} from 'node:timers/promises';

const [when, signal, program, ...args] = process.argv.slice(2);
const backend = spawn(program, [...args, 'serve'], {stdio: ['ignore', 'pipe', 'inherit']});
const exit = once(backend, 'exit');
const lines = readline.createInterface({input: backend.stdout})[Symbol.asyncIterator]();
const {value: port} = await lines.next();
const get = route => Promise.all([fetch(`http://127.0.0.1:${port}/${route}`).catch(() => {}), lines.next()]);

if (when !== 'first') await get('flush');
if (when === 'idle') {
  await get('flush');
  // A runner closes its browser meanwhile.
  await sleep(500);
} else if (when === 'begun') {
  await sleep(500);
  await get('die');
} else if (when === 'abandoned') {
  const client = new AbortController();
  fetch(`http://127.0.0.1:${port}/60000`, {signal: client.signal}).catch(() => {});
  await lines.next();
  client.abort();
  await sleep(1000);
} else if (when === 'serving') {
  get('60000');
  await sleep(500);
} else {
  await get('500');
}
backend.kill(signal);
await exit;
