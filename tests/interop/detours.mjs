// A Puppeteer script with a backend of its own, whose pages are redirected, stall or never come.
import {once} from 'node:events';
import http from 'node:http';
import {setTimeout as sleep} from 'node:timers/promises';
import {launch} from './panel.mjs';
import {LCP} from './page-scripts.mjs';

const server = http.createServer(async (request, response) => {
  const start = performance.now();
  const measure = () => performance.measure(`${request.method} ${request.url}`, {start});
  if (request.url === '/old') {
    await sleep(100);
    measure();
    response.writeHead(302, {location: '/new'}).end();
  } else if (request.url === '/new') {
    measure();
    response.setHeader('content-type', 'text/html').end('<link rel=icon href="data:,"><h1>New</h1><script>fetch("/stalls").then(reply => reply.text())</script>');
  } else if (request.url === '/stalls') {
    response.write('x');
  }
}).listen(0, '127.0.0.1');
await once(server, 'listening');
const origin = `http://127.0.0.1:${server.address().port}`;

const browser = await launch();
const page = await browser.newPage();
await page.goto(`${origin}/old`);
await page.evaluate(LCP);
await page.evaluate('for (const end = performance.now() + 1000; performance.now() < end;);');
await (await browser.newPage()).goto(`${origin}/never`, {timeout: 2000}).catch(() => {});
await browser.close();
server.closeAllConnections();
server.close();
