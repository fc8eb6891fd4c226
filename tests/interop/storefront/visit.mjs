// An ordinary Puppeteer script, which knows nothing of cdp-trace. It starts the backend, opens the
// page in some tabs, and prints what each page's own PerformanceObserver has measured.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import {parseArgs} from 'node:util';
import puppeteer from 'puppeteer-core';

const {values: options} = parseArgs({options: {
  tabs: {type: 'string', default: '1'},
  traceparent: {type: 'string'},
}});

/** Runs in the page. It resolves once the receipt has been painted. */
function measure() {
  const entries = type => new Promise(resolve => new PerformanceObserver(list => {
    const wanted = list.getEntries().filter(entry => type !== 'largest-contentful-paint' || entry.element?.tagName === 'P');
    if (wanted.length > 0) resolve(wanted);
  }).observe({type, buffered: true}));
  return Promise.all(['largest-contentful-paint', 'longtask'].map(entries)).then(([[largest], tasks]) => ({
    'page.LCP': [largest.startTime],
    'page.FCP': [performance.getEntriesByName('first-contentful-paint')[0].startTime],
    'page.load': [performance.getEntriesByType('navigation')[0].duration],
    'page.longTask': tasks.map(task => task.duration),
  }));
}

const backend = spawn('sh', ['-c', `exec ${process.env.BACKEND}`], {stdio: ['ignore', 'pipe', 'inherit']});
const [port] = String(await once(backend.stdout, 'data')).match(/\d+/);
const browser = await puppeteer.launch({
  executablePath: process.env.BROWSER,
  args: ['--disable-gpu', '--disable-quic', ...process.getuid() === 0 ? ['--no-sandbox'] : []],
});
for (let tab = 0; tab < Number(options.tabs); tab++) {
  const page = await browser.newPage();
  if (options.traceparent) await page.setExtraHTTPHeaders({traceparent: options.traceparent});
  await page.goto(`http://127.0.0.1:${port}/`);
  console.log(JSON.stringify(await page.evaluate(measure)));
  if (tab > 0) await page.close();
}
await browser.close();
backend.kill();
