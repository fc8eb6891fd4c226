// A program's own functions: inside OpenTelemetry's spans and Node's measures, and through source maps.
import assert from 'node:assert/strict';
import fs from 'node:fs';
import http from 'node:http';
import {test} from 'node:test';
import ts from 'typescript';
import {cli, cliJson, listen, recordCommand, temporary} from './harness.mjs';
import {NEEDS_SAMPLING, PYTHON, pythonTool} from './machine.mjs';
import {findChromium} from './panel.mjs';

const SOURCE = `type Milliseconds = number;

interface Unused { member: string }

function recalculate(time: Milliseconds): void {
  const until = performance.now() + time;
  while (performance.now() < until);
}
`;
const SOURCE_LINE = 5;
const LOOP_LINE = 7;

/** Compiles it as a bundler would, so that the function has another name and another line. */
function compile(ending) {
  const options = {compilerOptions: {sourceMap: true, target: 'es2022'}, fileName: 'pricing.ts'};
  const {outputText, sourceMapText} = ts.transpileModule(SOURCE + ending, options);
  return {script: outputText, map: sourceMapText};
}

const explain = (t, ...args) => cliJson(t, 'explain', ...args);

test("a Python span has its process's samples, and its route's sleep is a finding", NEEDS_SAMPLING, async t => {
  const program = temporary(t, 'app.py');
  fs.writeFileSync(program, `import time
from opentelemetry import trace
def burn():
    until = time.thread_time() + .5
    while time.thread_time() < until: sum(range(5000))
def nap():
    time.sleep(.5)
with trace.get_tracer("app").start_as_current_span("work"): burn()
with trace.get_tracer("app").start_as_current_span("GET /nap"): nap()
`);
  const {rows, file} = await recordCommand(t, ['--sample'], [pythonTool('opentelemetry-instrument'), PYTHON, program]);
  assert.ok(Math.abs(rows.work.cpuNs - 500e6) < 100e6, JSON.stringify(rows.work));
  const {findings} = await explain(t, file);
  assert.deepEqual(findings.map(it => [it.kind, it.function, it.line]).sort(), [['blocking', 'nap', 7], ['cpu', 'burn', 5]]);
});

test("neither an idle event loop nor a wait for Python's GIL is a finding", NEEDS_SAMPLING, async t => {
  const program = temporary(t, 'app.py');
  fs.writeFileSync(program, `import asyncio, threading, time
from opentelemetry import trace
def serve(route):
    return trace.get_tracer("app").start_as_current_span("request", attributes={"http.route": route})
async def main():
    with serve("/idle"): await asyncio.sleep(.5)
asyncio.run(main())
def burn():
    until = time.thread_time() + .3
    with serve("/burn"):
        while time.thread_time() < until: pass
for _ in range(3): threading.Thread(target=burn).start()
`);
  const {file} = await recordCommand(t, ['--sample'], [pythonTool('opentelemetry-instrument'), PYTHON, program]);
  assert.deepEqual((await explain(t, file)).findings.filter(it => it.kind !== 'cpu'), []);
  assert.match((await cli(t, 'summary', file)).stdout, /burn +\S+ +the GIL/);
});

test("a Node measure has its functions, at their lines in the TypeScript", NEEDS_SAMPLING, async t => {
  const script = temporary(t, 'pricing.js');
  const compiled = compile("const start = performance.now(); recalculate(400); performance.measure('price', {start});");
  fs.writeFileSync(script, compiled.script);
  fs.writeFileSync(`${script}.map`, compiled.map);
  const {file} = await recordCommand(t, ['--sample'], ['node', script]);
  const [{name, file: source, line}] = (await explain(t, file, 'price')).slowest[0].functions;
  assert.deepEqual([name, source, line], ['recalculate', script.replace(/js$/, 'ts'), SOURCE_LINE]);
});

test("a page's function is named by a map from its own origin, and no other origin is asked", NEEDS_SAMPLING, async t => {
  const compiled = compile('');
  // The map has the declaration with its name, and the two statements.
  const minified = {script: 'function d(t){const u=performance.now()+t;while(performance.now()<u);}\n//# sourceMappingURL=app.js.map',
    map: JSON.stringify({...JSON.parse(compiled.map), names: ['recalculate'], mappings: 'AAIA,SAASA,CAAW,IAClB,4BACA'})};
  const serve = async handle => `http://127.0.0.1:${await listen(t, http.createServer(handle))}`;
  const strayRequests = [];
  const other = await serve((request, response) => response.end(void strayRequests.push(request.url)));
  const files = {
    '/': '<script src=/app.js></script><script src=/stray.js></script><h1>Cart</h1><script>onload = () => setTimeout(() => { d(400); s(50); document.title = "done"; })</script>',
    '/app.js': minified.script,
    '/app.js.map': minified.map,
    '/stray.js': `function s(t){const u=performance.now()+t;while(performance.now()<u);}\n//# sourceMappingURL=${other}/stray.js.map`,
  };
  const origin = await serve((request, response) => response.end(files[request.url]));
  const visit = `const browser = await (await import('puppeteer-core')).launch({executablePath: process.argv[1], args: ['--no-sandbox']});
    const page = await browser.newPage();
    await page.goto(process.argv[2]);
    await page.waitForFunction('document.title === "done"');
    await browser.close();`;
  const {file} = await recordCommand(t, ['--browsers', '--sample'], ['node', '--input-type=module', '-e', visit, findChromium(), origin]);
  const finding = (await explain(t, file)).findings.find(it => it.function === 'recalculate');
  assert.deepEqual([finding?.kind, finding?.file, finding?.line], ['blocking', `${origin}/pricing.ts`, LOOP_LINE]);
  assert.deepEqual(strayRequests, []);

  const text = (await cli(t, 'summary', file)).stdout;
  assert.doesNotMatch(text, /RunTask/);
  assert.match((await cli(t, 'summary', file, '--top', '50')).stdout, /RunTask/);
  const {stdout, stderr} = await cli(t, 'compare', file, file).catch(undecided => undecided);
  assert.match(stdout, /page\.load/);
  assert.doesNotMatch(stdout, /RunTask/);
  assert.match(stderr, /Rows of the browser's own work that are left out: \d+/);
});
