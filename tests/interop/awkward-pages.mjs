// A Puppeteer script with a backend of its own. It visits the pages that its arguments name, each in
// a new tab, and prints what some of them have measured themselves.
import {once} from 'node:events';
import http from 'node:http';
import {setTimeout as sleep} from 'node:timers/promises';
import {launch} from './panel.mjs';
import {LCP} from './page-scripts.mjs';

const spin = ms => `for (const end = performance.now() + ${ms}; performance.now() < end;);`;
/** The page tells the backend, since one that is frozen or prerendered cannot be asked. */
const report = (value = 0) => `fetch('/report?' + ${value})`;
const TWO_FRAMES = 'new Promise(resolve => requestAnimationFrame(() => requestAnimationFrame(resolve)))';
const afterPaint = script => `<h1>Shop</h1><script>${LCP}.then(() => setTimeout(async () => { ${script} }))</script>`;

const documents = port => ({
  '/plain': '<h1>Shop</h1>',
  '/blank': '<div id=app></div>',
  '/transparent': '<h1 style="opacity: 0">Shop</h1>',
  '/blocked': `<script>${report()}</script><link rel=stylesheet href=/never><h1>Shop</h1>`,
  '/canvas': `<canvas id=c></canvas><script>c.getContext('2d').fillRect(0, 0, 50, 50)</script>`,
  '/sends-on': `<script>location = '/plain?sent-on'</script>`,
  '/frozen': afterPaint(`const sync = new XMLHttpRequest(); sync.open('GET', '/report?0', false); sync.send(); for (;;);`),
  '/abandons': afterPaint(`console.time('abandoned'); fetch('/never?abandoned'); ${report()}`),
  '/prerender': `<p>List</p><script type=speculationrules>{"prerender": [{"urls": ["/item", "/unused"]}]}</script>`,
  '/unused': `<h1>Unused</h1><script>onload = () => ${report()}</script>`,
  '/item': `<h1>Item</h1><script>onload = () => ${report()};
    ${LCP}.then(ms => ${report(`(ms - performance.getEntriesByType('navigation')[0].activationStart)`)})</script>`,
  '/inserted-script': afterPaint(`await fetch('/plain');
    document.body.append(Object.assign(document.createElement('script'), {textContent: '${spin(700)}'})); ${report()}`),
  '/other-site-frame': `<h1>Shop</h1><iframe src="http://localhost:${port}/advert"></iframe>`,
  '/advert': `<script>setTimeout(() => { ${spin(700)} ${report()} })</script>`,
  '/unread-response': afterPaint(`await fetch('/ping'); ${report()}`),
  '/service-worker': afterPaint(`navigator.serviceWorker.register('/worker.js');
    navigator.serviceWorker.oncontrollerchange = async () => { await (await fetch('/through-worker')).text(); ${report()} }`),
  '/worker.js': `oninstall = () => skipWaiting(); onactivate = event => event.waitUntil(clients.claim());
    onfetch = event => event.respondWith(fetch(event.request));`,
  '/cached': '<h1>Shop</h1><script src=/on-return.js></script>',
  '/on-return.js': `onpageshow = event => { if (event.persisted) { ${spin(700)} ${report()} } }`,
});

const server = http.createServer((request, response) => {
  const {pathname, search} = new URL(request.url, 'http://localhost');
  if (pathname === '/never') return server.emit('report');
  if (pathname === '/download') response.setHeader('content-disposition', 'attachment');
  if (pathname === '/no-content') response.statusCode = 204;
  if (pathname === '/ping') response.setHeader('cache-control', 'no-store');
  response.setHeader('content-type', pathname.endsWith('.js') ? 'text/javascript' : 'text/html');
  response.end(documents(server.address().port)[pathname] ?? 'ok');
  if (pathname === '/report') server.emit('report', Number(search.slice(1)));
}).listen(0, '127.0.0.1');
await once(server, 'listening');
const origin = `http://127.0.0.1:${server.address().port}`;

/** Resolves to the last of the next reports. */
function reports(count) {
  return new Promise(resolve => server.on('report', value => --count === 0 && resolve(value)));
}

const untilReports = count => (page, url) => {
  page.goto(url).catch(() => {});
  return reports(count);
};
const untilFrames = async (page, url) => {
  await page.goto(url);
  await page.evaluate(TWO_FRAMES);
};
const untilAborted = (page, url) => page.goto(url).catch(() => {});
const visits = {
  'plain': (page, url) => page.goto(url),
  'blank': untilFrames,
  'transparent': untilFrames,
  'canvas': async (page, url) => {
    await page.goto(url);
    await page.waitForFunction(`performance.getEntriesByName('first-contentful-paint').length`);
  },
  'download': untilAborted,
  'no-content': untilAborted,
  'blocked': untilReports(2),
  'never': untilReports(1),
  'sends-on': async (page, url) => {
    await page.goto(url);
    await page.waitForSelector('h1');
    await page.evaluate(LCP);
  },
  'frozen': async (page, url) => {
    await untilReports(1)(page, url);
    await sleep(300);
  },
  'abandons': async (page, url) => {
    await untilReports(2)(page, url);
    await untilFrames(page, `${origin}/plain?next`);
  },
  'prerender': async (page, url) => {
    await untilReports(2)(page, url);
    await sleep(500);
    const [ms] = await Promise.all([reports(1), page.evaluate(`location = '/item'`)]);
    console.log(JSON.stringify({lcpMs: ms}));
  },
  'inserted-script': untilReports(1),
  'other-site-frame': async (page, url) => {
    await Promise.all([reports(1), page.goto(url)]);
    await page.evaluate(LCP);
  },
  'unread-response': async (page, url) => {
    await untilReports(1)(page, url);
    await page.evaluate(TWO_FRAMES);
  },
  'service-worker': untilReports(1),
  'cached': async (page, url) => {
    await untilFrames(page, url);
    await untilFrames(page, `${origin}/plain?away`);
    await Promise.all([reports(1), page.goBack()]);
    await page.evaluate(TWO_FRAMES);
  },
};

const browser = await launch({downloadBehavior: {policy: 'deny'}});
for (const name of process.argv.slice(2)) {
  const page = await browser.newPage();
  await visits[name](page, `${origin}/${name}`);
  await page.close();
}
await browser.close();
server.closeAllConnections();
server.close();
