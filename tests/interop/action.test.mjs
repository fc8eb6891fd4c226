// Runs the steps of action.yml as a runner would, against a mock of GitHub's API.
import assert from 'node:assert/strict';
import {execFile, execFileSync} from 'node:child_process';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import {json} from 'node:stream/consumers';
import {test} from 'node:test';
import {promisify} from 'node:util';
import {parse} from 'yaml';
import {ROOT, example, listen, temporary, temporaryFolder} from './harness.mjs';
import {packForNpm} from './packages.mjs';

const ACTION = parse(fs.readFileSync(path.join(ROOT, 'action.yml'), 'utf8'));
const PACKAGES = packForNpm();
const PROGRAM = example('anywhere');
const TOKEN = 'token-of-the-workflow';
const BOT = {login: 'github-actions[bot]', type: 'Bot'};

/** It has the comments of pull request 7. */
async function startApi(t) {
  const api = {comments: [], mayWrite: true};
  const server = http.createServer(async (request, response) => {
    const {pathname, searchParams} = new URL(request.url, 'http://api');
    const reply = (status, body) => response.writeHead(status).end(JSON.stringify(body));
    const route = `${request.method} ${pathname}`;
    if (request.headers.authorization !== `Bearer ${TOKEN}`) return reply(401);
    if (route === 'GET /user' || request.method !== 'GET' && !api.mayWrite) return reply(403);
    if (route === 'GET /repos/acme/shop/issues/7/comments') {
      const [length, page] = ['per_page', 'page'].map(name => Number(searchParams.get(name)));
      return reply(200, api.comments.slice((page - 1) * length, page * length));
    }
    const {body} = await json(request);
    if (body.length > 65_536) return reply(422);
    if (route === 'POST /repos/acme/shop/issues/7/comments') return reply(201, api.comments.push({id: api.comments.length, user: BOT, body}));
    const comment = api.comments.find(({id}) => route === `PATCH /repos/acme/shop/issues/comments/${id}`);
    return comment ? reply(200, Object.assign(comment, {body})) : reply(404);
  });
  return Object.assign(api, {url: `http://127.0.0.1:${await listen(t, server)}`});
}

/** Resolves to whether it passed, its log, its summary, the files that it uploaded, and what it asked of sudo. */
async function runAction(t, api, inputs, {cwd = temporaryFolder(t), head = 'c0ffee', runner = 'github-hosted'} = {}) {
  const temp = temporaryFolder(t);
  const file = name => path.join(temp, name);
  const read = name => fs.existsSync(file(name)) ? fs.readFileSync(file(name), 'utf8') : '';
  // The real one would change this machine.
  fs.writeFileSync(file('sudo'), `#!/bin/sh\necho "$@" >${file('sudo.log')}`, {mode: 0o755});
  const contexts = {github: {job: 'test', token: TOKEN, event: {pull_request: {number: 7, head: {sha: head}}}}, strategy: {'job-index': 0}, steps: {}};
  const expand = text => text.replace(/\$\{\{ (\S+) }}/g, (_, name) => name.split('.').reduce((value, key) => value?.[key], contexts) ?? '');
  const defaults = Object.entries(ACTION.inputs).map(([name, input]) => [name, expand(input.default ?? '')]);
  contexts.inputs = {...Object.fromEntries(defaults), packages: PACKAGES, ...inputs};

  const result = {passed: true, log: '', uploaded: {}};
  for (const step of ACTION.runs.steps) {
    if (!result.passed && !step.if?.includes('!cancelled()')) continue;
    if (step.uses) {
      const folder = expand(step.with.path);
      if (!folder) continue;
      for (const entry of fs.readdirSync(folder, {recursive: true, withFileTypes: true}).filter(entry => entry.isFile())) {
        const uploaded = path.join(entry.parentPath, entry.name);
        result.uploaded[path.relative(folder, uploaded)] = fs.readFileSync(uploaded, 'latin1');
      }
      contexts.steps[step.id] = {outputs: {'artifact-url': `${api.url}/${expand(step.with.name)}`}};
      continue;
    }
    fs.writeFileSync(file('output'), '');
    const env = {
      ...process.env, ...Object.fromEntries(Object.entries(step.env).map(([name, text]) => [name, expand(text)])),
      PATH: [...read('path').split('\n').filter(Boolean), temp, process.env.PATH].join(':'),
      GITHUB_ACTION_PATH: ROOT, GITHUB_API_URL: api.url, GITHUB_REPOSITORY: 'acme/shop', GITHUB_WORKFLOW: 'CI',
      GITHUB_OUTPUT: file('output'), GITHUB_PATH: file('path'), GITHUB_STEP_SUMMARY: file('summary'),
      RUNNER_TEMP: temp, RUNNER_OS: 'Linux', RUNNER_ENVIRONMENT: runner,
    };
    const {code = 0, stdout, stderr} = await promisify(execFile)('bash', ['-eo', 'pipefail', '-c', step.run], {cwd, env}).catch(error => error);
    result.passed &&= code === 0;
    result.log += stdout + stderr;
    contexts.steps[step.id] = {outputs: Object.fromEntries(read('output').split('\n').map(line => line.split('=')))};
  }
  return {...result, summary: read('summary'), sudo: read('sudo.log')};
}

test('the action judges a job, uploads its trace and report, and keeps one comment up to date', async t => {
  const api = await startApi(t);
  const checks = "--budget 'work:count<3'\n--budget 'work:max<1m' # any speed";
  const failed = await runAction(t, api, {run: `env >job.env\n${PROGRAM} spans=3\n! grep ${TOKEN.slice(0, -1)}[w] job.env`, checks});
  assert.equal(failed.passed, false);
  assert.match(failed.sudo, /sysctl .*kernel.perf_event_paranoid=2/);
  assert.deepEqual(Object.keys(failed.uploaded).sort(), ['report.html', 'summary.md', 'trace.pftrace.gz']);
  assert.match(failed.uploaded['report.html'], /work:count&lt;3.*FAILED/s);
  assert.match(failed.summary, /^### cdp-trace: test-0 failed a check\n.*\| work \| 3 \|.*\/cdp-trace-test-0\)\n\nThis is for c0ffee/s);
  assert.equal(api.comments.length, 1, failed.log);
  assert.ok(api.comments[0].body.endsWith(failed.summary.trimEnd()), api.comments[0].body);

  // Ours is now on the second page, after a copy of it.
  const copy = {...api.comments[0], user: {login: 'reviewer', type: 'User'}};
  api.comments.unshift(...Array.from({length: 120}, (_, index) => ({...copy, id: 1000 + index})));
  const passed = await runAction(t, api, {run: `${PROGRAM} spans=2`, checks}, {head: 'decade', runner: 'self-hosted'});
  assert.ok(passed.passed, passed.log);
  assert.equal(passed.sudo, '');
  assert.equal(api.comments.length, 121);
  assert.equal(api.comments[0].body, copy.body);
  assert.match(api.comments[120].body, /test-0 passed\n.*\| work \| 2 \|.*decade/s);
});

test('a job or an install that fails leaves no comment that says passed', async t => {
  const api = await startApi(t);
  for (const [inputs, verdict] of [
    [{run: `${PROGRAM} spans=1 exit=9 | cat`}, /failed with status 9/],
    [{run: 'true', build: 'false'}, /failed with status 1/],
    [{run: 'true', packages: '/nowhere'}, /could not be run/],
  ]) {
    assert.equal((await runAction(t, api, inputs)).passed, false);
    assert.equal(api.comments.length, 1);
    assert.match(api.comments[0].body, verdict);
  }
});

test("a long summary is cut to fit a comment, and a fork's token fails no job", async t => {
  const api = await startApi(t);
  const inputs = {run: `node -e 'for (let n = 0; n < 900; n++) performance.measure("é".repeat(100) + n)'`, checks: '--top 900'};
  const {summary} = await runAction(t, api, inputs);
  assert.ok(summary.length > 65_536, `${summary.length}`);
  assert.match(api.comments[0].body, /\|\n\nThe rest did not fit here/);

  api.mayWrite = false;
  const {passed, log} = await runAction(t, api, inputs);
  assert.match(log, /::warning::.*403.*pull-requests: write/);
  assert.ok(passed);
});

test("the action compares a merge commit with its first parent, and refuses the branch's own head", async t => {
  const [api, origin, clone] = [await startApi(t), temporary(t, 'origin'), temporary(t, 'clone')];
  const git = (...args) => execFileSync('git', ['-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args], {encoding: 'utf8', stdio: 'pipe'}).trim();
  const commit = (name, count) => {
    fs.writeFileSync(path.join(origin, name), `spans=${count}\n`);
    git('-C', origin, 'add', '.');
    git('-C', origin, 'commit', '-m', name);
    return git('-C', origin, 'rev-parse', 'HEAD');
  };
  git('init', '-b', 'main', origin);
  const fork = commit('first.steps', 1);
  commit('others.steps', 10);
  git('-C', origin, 'switch', '-c', 'pull', fork);
  const head = commit('pull.steps', 100);
  git('-C', origin, 'switch', '-c', 'merge', 'main');
  git('-C', origin, 'merge', 'pull');
  git('clone', '--depth', '1', '--branch', 'merge', `file://${origin}`, clone);

  const inputs = {compare: 'true', build: 'cat *.steps >built', run: `${PROGRAM} $(cat built)`, flags: '--runs 3', checks: '--gate work:count'};
  const {passed, log, summary, uploaded} = await runAction(t, api, inputs, {cwd: clone, head});
  assert.match(summary, /failed a check.*\| work \| count \| 11 \| 111 \|/s, log);
  assert.equal(passed, false);
  assert.match(uploaded['report.html'], /SLOWER/);
  assert.ok('runs/base/round-0003.fxt' in uploaded, Object.keys(uploaded).join());

  git('-C', origin, 'switch', 'pull');
  assert.match((await runAction(t, api, inputs, {cwd: origin, head})).log, /::error::To compare, check out the pull request's merge commit/);
});
