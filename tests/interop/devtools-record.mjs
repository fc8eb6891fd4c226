// Records a CDP target with the real DevTools Performance panel and checks what the flame chart draws.
//   node devtools-record.mjs ws://127.0.0.1:PORT/PATH out.png [--seconds N] [--expect NAME ...]
// Exit status: 0 every name is drawn, 1 a name is missing or the recording failed, 2 bad usage.
import {setTimeout as sleep} from 'node:timers/promises';
import {launch, record} from './panel.mjs';

function usage(problem) {
  console.error(`${problem}\nusage: node devtools-record.mjs <target ws URL> <out.png> [--seconds N] [--expect NAME ...]`);
  process.exit(2);
}

function readArguments([target, png, ...rest]) {
  if (!target?.startsWith('ws://127.0.0.1:')) usage("the front end's content security policy allows only ws://127.0.0.1:PORT/...");
  if (!png?.endsWith('.png')) usage('need a .png path');
  const options = {target: new URL(target), png, seconds: 1, expected: []};
  while (rest.length) {
    const flag = rest.shift();
    if (flag === '--seconds') {
      options.seconds = Number(rest.shift());
      if (!(options.seconds > 0)) usage('--seconds needs a positive number');
    } else if (flag === '--expect' && rest.length) {
      do options.expected.push(rest.shift()); while (rest.length && !rest[0].startsWith('--'));
    } else usage(`unexpected or incomplete argument: ${flag}`);
  }
  return options;
}

const options = readArguments(process.argv.slice(2));
const browser = await launch();
try {
  const page = await browser.newPage();
  page.on('pageerror', error => console.error(`front-end error: ${error.message.split('\n')[0]}`));
  const {tracks, counts} = await record(page, options.target, () => sleep(options.seconds * 1000))
    .finally(() => page.screenshot({path: options.png}));
  const drawn = new Map(counts);
  console.log(`tracks: ${tracks.join(', ')}`);
  if (!drawn.size) throw new Error('the flame chart draws nothing');
  for (const name of options.expected) console.log(drawn.has(name) ? `ok    ${name} (${drawn.get(name)} drawn)` : `FAIL  ${name} is not drawn`);
  const failed = options.expected.filter(name => !drawn.has(name)).length;
  if (failed) console.log(`drawn: ${[...drawn.keys()].slice(0, 40).join(', ')}`);
  console.log(`${options.expected.length - failed} passed, ${failed} failed`);
  process.exitCode = failed ? 1 : 0;
} catch (error) {
  console.log(`FAIL  ${error.message}\n0 passed, ${options.expected.length || 1} failed`);
  process.exitCode = 1;
} finally {
  await browser.close();
}
