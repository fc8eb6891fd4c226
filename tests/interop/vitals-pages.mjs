// Visits pages that each have one fault, and prints what the web-vitals package makes of them.
import {once} from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import {chromium} from 'playwright-core';

const VITALS = fs.readFileSync('node_modules/web-vitals/dist/web-vitals.iife.js', 'utf8');
const HEAD = `<!doctype html><script>${VITALS}
  const vitals = {};
  for (const name of ['INP', 'CLS', 'LCP']) webVitals['on' + name](({value}) => vitals[name] = value, {reportAllChanges: true});
</script>`;
const PAGES = {
  '/cart': `<button>Add</button><script>
    document.querySelector('button').onclick = function addToCart() {
      for (const end = performance.now() + 300; performance.now() < end;);
      this.textContent = 'Added';
    };
  </script>`,
  '/deals': `<main style="height: 500px; background: teal">Deals</main><script>
    const showBanner = () => document.body.insertAdjacentHTML('afterbegin', '<div style="height: 300px">Sale</div>');
  </script>`,
  '/': `<a href="/report">Report</a><script>
    document.querySelector('a').onclick = async event => {
      event.preventDefault();
      history.pushState({}, '', '/report');
      const rows = await (await fetch('/rows')).text();
      document.body.innerHTML = '<h1 elementtiming="report">Sales in ' + rows.length + ' rows</h1>';
    };
  </script>`,
};
const server = http.createServer((request, response) => {
  if (request.url === '/rows') return void setTimeout(() => response.end('x'.repeat(500_000)), 400);
  response.statusCode = PAGES[request.url] ? 200 : 404;
  response.setHeader('Content-Type', 'text/html');
  response.end(PAGES[request.url] && HEAD + PAGES[request.url]);
}).listen(0, '127.0.0.1');
await once(server, 'listening');

const browser = await chromium.launch({executablePath: process.env.BROWSER, args: ['--disable-gpu', '--disable-quic']});
const seen = {};
for (const [route, act] of Object.entries({
  '/cart': async page => {
    await page.click('button');
    await page.waitForFunction('vitals.INP');
  },
  '/deals': async page => {
    await page.evaluate('showBanner()');
    await page.waitForFunction('vitals.CLS');
  },
  '/': async page => {
    await page.click('a');
    await page.evaluate("new Promise(resolve => new PerformanceObserver(() => resolve()).observe({type: 'element', buffered: true}))");
  },
})) {
  const page = await browser.newPage();
  await page.goto(`http://127.0.0.1:${server.address().port}${route}`);
  await page.waitForFunction('vitals.LCP');
  await act(page);
  seen[route] = await page.evaluate('({...vitals, bytes: [...performance.getEntriesByType("navigation")][0].encodedBodySize})');
  await page.close();
}
const handlerLine = (HEAD + PAGES['/cart']).split('\n').findIndex(line => line.includes('addToCart')) + 1;
console.log(JSON.stringify({vitals: seen, handlerLine}));
await browser.close();
server.close();
