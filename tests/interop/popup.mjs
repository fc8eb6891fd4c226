// A Puppeteer script whose page opens a popup. It prints the LCP that the popup itself observed.
import {once} from 'node:events';
import http from 'node:http';
import {launch} from './panel.mjs';
import {LCP} from './page-scripts.mjs';

const server = http.createServer((_, response) => response.setHeader('content-type', 'text/html').end('<h1>Hello</h1>'));
await once(server.listen(0, '127.0.0.1'), 'listening');

const browser = await launch();
const page = await browser.newPage();
await page.goto(`http://127.0.0.1:${server.address().port}/`);
await page.evaluate('void open("/popup")');
const popup = await (await browser.waitForTarget(target => target.url().endsWith('/popup'))).page();
await popup.waitForSelector('h1');
console.log(JSON.stringify({lcpMs: await popup.evaluate(LCP)}));
await browser.close();
server.close();
