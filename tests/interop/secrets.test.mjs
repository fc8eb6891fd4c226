// Secrets in a real browser's URLs and headers are in no file and no report.
import assert from 'node:assert/strict';
import {once} from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {CLI, cli, cliJson, launchProcess, recordCommand, startDaemon, temporary, temporaryFolder} from './harness.mjs';
import {launchForTest} from './panel.mjs';
import {SECRET, startSite, visit} from './secret-page.mjs';

const VISIT = [process.execPath, path.join(import.meta.dirname, 'secret-page.mjs')];
process.env.DEPLOY_TOKEN = `${SECRET}-of-the-environment`;

function assertNoSecret(text, where) {
  const at = text.indexOf(SECRET);
  assert.equal(at, -1, `${where}: ${text.slice(Math.max(0, at - 300), at + 100)}`);
}

async function assertReportsAreClean(t, file) {
  for (const words of [['summary', '--json'], ['summary', '--summary', 'html'], ['explain'], ['explain', '--json']]) {
    const {stdout, stderr} = await cli(t, ...words, file);
    assertNoSecret(stdout + stderr, words.join(' '));
  }
}

test('a launched browser leaves no secret and no other header, unless they are kept', async t => {
  for (const name of ['trace.json', 'trace.pftrace']) {
    const {file, output, report, rows} = await recordCommand(t, ['--browsers'], VISIT, {name});
    const trace = fs.readFileSync(file, 'latin1');
    assertNoSecret(trace + output + JSON.stringify(report), name);
    assert.doesNotMatch(trace, /x-api-key|set-cookie/i);
    assert.match(trace, /data\?page=2&token=REDACTED/);
    assert.match(trace, /cache-control/i);
    assert.equal(rows['page.load'].count, 2);
    await assertReportsAreClean(t, file);
  }
  const {file} = await recordCommand(t, ['--browsers', '--keep-secrets'], VISIT);
  assert.ok(fs.readFileSync(file, 'latin1').includes(`token=${SECRET}`));
});

test("masked requests still lead to the backend's spans", async t => {
  const {file} = await recordCommand(t, ['--browsers'], VISIT, {env: {WITH_SPANS: '1'}});
  await assertReportsAreClean(t, file);
  const {slowest} = await cliJson(t, 'explain', file, 'page.request', '--top', '100');
  const fetches = slowest.filter(request => /\/(data|reset|moved)/.test(request.args.url));
  assert.ok(fetches.length >= 6, JSON.stringify(fetches));
  for (const {args, children} of fetches) assert.ok(args.url.endsWith(children[0]?.args.url), JSON.stringify([args, children]));
});

test('an attached browser leaves no secret, even in its network log and its profiles', async t => {
  const [server, browser] = [await startSite(), await launchForTest(t, {pipe: false})];
  t.after(() => server.close());
  const daemon = await startDaemon(t, '--attach', new URL(browser.wsEndpoint()).host);
  for (const name of ['trace.json', 'trace.fxt']) {
    const file = temporary(t, name);
    await daemon.cli('start', '--categories', '*,netlog', '-o', file);
    await visit(await browser.newPage(), server);
    const {stderr} = await daemon.cli('stop');
    const trace = fs.readFileSync(file, 'latin1');
    assertNoSecret(trace + stderr, name);
    assert.match(trace, /data\?page=2&token=REDACTED/);
    await assertReportsAreClean(t, file);
  }
});

test('after kill -9 no file has a secret, even once the browser has written its trace', async t => {
  const folder = temporaryFolder(t);
  const record = launchProcess(t, CLI, ['record', '--browsers', '-o', path.join(folder, 'a.json'), '--', ...VISIT, 'hang'], {TMPDIR: folder});
  await once(record.stdout, 'data');
  record.stderr.resume();
  record.kill('SIGKILL');
  record.stdin.end();
  await once(record, 'close');
  const files = fs.readdirSync(folder, {recursive: true}).map(name => path.join(folder, name)).filter(file => fs.lstatSync(file).isFile());
  assert.ok(files.some(file => file.endsWith('a.partial.json')), `${files}`);
  for (const file of files) assertNoSecret(fs.readFileSync(file, 'latin1'), file);
});
