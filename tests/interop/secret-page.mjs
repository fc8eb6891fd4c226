// A page with a secret in each kind of URL and header: `node secret-page.mjs [hang]`. Its backend has
// spans with the requests' true URLs. With `hang` it stays until its input ends.
import {once} from 'node:events';
import http from 'node:http';
import {launch} from './panel.mjs';

/** It is put together here, so that this file's own text is not taken for a leak. */
export const SECRET = ['s3', 'cr3t'].join('');
const OPAQUE = `${SECRET}x7Kq9Zp2Lm4Vb8Nc1Xd5`;

export async function startSite() {
  const server = http.createServer((request, response) => {
    const start = performance.now();
    const url = new URL(request.url, 'http://site');
    response.setHeader('x-api-key', SECRET).setHeader('set-cookie', `visit=${SECRET}`).setHeader('cache-control', 'no-store');
    if (url.pathname === '/moved') {
      response.writeHead(302, {location: `/data?key=${SECRET}`}).end();
    } else if (url.pathname === '/app.js') {
      response.setHeader('content-type', 'text/javascript').end(`Promise.all([
        fetch('/data?page=2&token=${SECRET}', {headers: {'x-own': '${SECRET}'}}),
        fetch('/data?page=3&token=${SECRET}'),
        fetch('/reset/${OPAQUE}'),
        fetch('/moved?next=' + encodeURIComponent('/?password=${SECRET}')),
        fetch('/data?anything=${process.env.DEPLOY_TOKEN}'),
      ]).then(() => window.isDone = true);`);
    } else {
      response.setHeader('content-type', 'text/html').end(`<h1>Hello</h1><script src="/app.js?api_key=${SECRET}"></script>`);
    }
    if (process.env.WITH_SPANS) performance.measure('serve', {start, detail: {url: request.url}});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}

export async function visit(page, server) {
  const host = `127.0.0.1:${server.address().port}`;
  await page.goto(`http://ann:${SECRET}@${host}/first`);
  await page.goto(`http://${host}/?page=1&token=${SECRET}#access_token=${SECRET}`);
  await page.waitForFunction('window.isDone');
}

if (process.argv[1] === import.meta.filename) {
  const [server, browser] = [await startSite(), await launch()];
  await visit(await browser.newPage(), server);
  if (process.argv[2] === 'hang') {
    console.log('visited');
    await once(process.stdin.resume(), 'end');
  }
  await browser.close();
  server.close();
}
