// Visits one page with a browser's driver, in the way that the argument names.
import {execFile} from 'node:child_process';
import {once} from 'node:events';
import http from 'node:http';
import {promisify} from 'node:util';
import {LCP} from './page-scripts.mjs';

const executablePath = process.env.BROWSER;
const args = ['--disable-gpu', '--disable-quic', ...process.getuid() === 0 ? ['--no-sandbox'] : []];
const server = http.createServer((request, response) => {
  response.statusCode = request.url === '/visit' ? 200 : 404;
  response.setHeader('Content-Type', 'text/html');
  response.end('<h1>Hello</h1>');
}).listen(0, '127.0.0.1');
await once(server, 'listening');
const url = `http://127.0.0.1:${server.address().port}/visit`;

const SELENIUM = `
import shutil, sys
from selenium import webdriver
_, url, painted, browser, *args = sys.argv
options = webdriver.ChromeOptions()
options.binary_location = browser
for arg in ["--headless", *args]:
    options.add_argument(arg)
with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
    driver.get(url)
    driver.execute_script(f"return {painted}")`;

async function visit(browser, around = (_, load) => load()) {
  const page = await browser.newPage();
  await around(page, async () => {
    await page.goto(url);
    await page.evaluate(LCP);
  });
  return browser;
}

const puppeteer = async (name = 'puppeteer-core') => (await import(name)).default.launch({executablePath, args});
const playwright = async () => (await import('playwright-core')).chromium.launch({executablePath, args, chromiumSandbox: process.getuid() !== 0});

await {
  'playwright': async () => (await visit(await playwright())).close(),
  'playwright-tracing': async () => (await visit(await playwright(), async (page, load) => {
    await page.context().tracing.start({snapshots: true});
    await load();
  })).close(),
  'puppeteer': async () => (await visit(await puppeteer())).close(),
  'puppeteer-newest': async () => (await visit(await puppeteer('puppeteer-newest'))).close(),
  'killed': async () => process.kill(-(await visit(await puppeteer())).process().pid, 'SIGKILL'),
  'left-running': async () => visit(await puppeteer()),
  'crashed': async () => {
    const session = await (await visit(await puppeteer())).target().createCDPSession();
    await session.send('Browser.crash').catch(() => {});
  },
  'own-trace': async () => (await visit(await puppeteer(), async (page, load) => {
    await page.tracing.start();
    await load();
    const {traceEvents} = JSON.parse(Buffer.from(await page.tracing.stop()));
    console.log(`Own paints: ${traceEvents.filter(event => event.name === 'firstContentfulPaint').length}`);
  })).close(),
  'selenium': () => promisify(execFile)(process.env.TEST_PYTHON, ['-c', SELENIUM, url, LCP, executablePath, ...args]),
  'lighthouse': async () => {
    const flags = ['--only-audits=largest-contentful-paint', '--throttling-method=provided', '--output=json', '--no-enable-error-reporting', `--chrome-flags=--headless ${args.join(' ')}`];
    const {stdout} = await promisify(execFile)(process.execPath, ['node_modules/lighthouse/cli/index.js', url, ...flags], {env: {...process.env, CHROME_PATH: executablePath}, maxBuffer: 1 << 26});
    console.log(`Own LCP: ${JSON.parse(stdout).audits['largest-contentful-paint'].numericValue}`);
  },
}[process.argv[2]]();
process.exit();
