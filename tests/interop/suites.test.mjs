// Unchanged suites of 200 tests, on two workers with one backend, judged test by test.
import assert from 'node:assert/strict';
import {spawnSync} from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import {test} from 'node:test';
import {cli, cliJson, example, recordCommand, temporary, temporaryFolder} from './harness.mjs';
import {IS_PORTABLE, NEEDS_LINUX, PYTHON, pythonTool} from './machine.mjs';
import {findHeadlessShell} from './panel.mjs';

const SUITES = path.join(import.meta.dirname, 'suites');
const ORDERS = [...Array(200).keys()];

/** Returns Cargo's flags for a new package. */
function rustPackage(t, source) {
  const folder = temporaryFolder(t);
  fs.writeFileSync(path.join(folder, 'Cargo.toml'), '[package]\nname = "orders"\nedition = "2021"\n[lib]\npath = "lib.rs"\ndoctest = false\n');
  fs.writeFileSync(path.join(folder, 'lib.rs'), source);
  return ['--manifest-path', path.join(folder, 'Cargo.toml'), '--target-dir', path.join(folder, 'target')];
}

function rustSuite(t) {
  return rustPackage(t, `#![cfg(test)]
    use std::io::{Read, Write};
    fn show(order: u32) {
        let mut stream = std::net::TcpStream::connect(format!("127.0.0.1:{}", std::env::var("PORT").unwrap())).unwrap();
        write!(stream, "GET /order HTTP/1.0\\r\\nx-order: {order}\\r\\n\\r\\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.contains("Your order"));
    }
    ${ORDERS.map(order => `#[test] fn order_${order}() { show(${order}) }`).join('\n')}`);
}

const RUNNERS = {
  'Playwright': {flags: ['--browsers'], command: () => ['npx', 'playwright', 'test'], title: order => `orders.spec.mjs › order_${order}`},
  'pytest': {
    command: () => [PYTHON, '-B', '-m', 'pytest', '-q', '-n', '2', 'test_orders.py', '-p', 'no:cacheprovider'],
    title: order => `test_orders.py::test_shows[order_${order}]`,
  },
  'nextest': {
    // Only on Linux are a test's requests seen. Elsewhere those of tests that overlap give ranges.
    command: t => ['cargo', 'nextest', 'run', '-j', IS_PORTABLE ? '1' : '2', ...rustSuite(t)],
    title: order => `orders::order_${order}`,
    skip: spawnSync('cargo', ['nextest', '--version']).status !== 0 && 'it needs nextest',
  },
  'cargo test': {
    command: t => ['cargo', 'test', ...rustSuite(t), '--', '--test-threads', '2'],
    title: order => `orders::order_${order}`,
    ...NEEDS_LINUX,
  },
};

/** Returns a function that records the suite against one baseline file. */
function suite(t, runner) {
  const [baseline, command] = [temporary(t, 'counts.txt'), runner.command(t)];
  const env = {BROWSER: findHeadlessShell(), RESULTS_DIR: temporary(t, 'results')};
  return async ({flags = [], args = [], ...variables} = {}) => ({
    ...await recordCommand(t, [...runner.flags ?? [], '--baseline', baseline, ...flags], ['node', 'backend.mjs', ...command, ...args], {cwd: SUITES, env: {...env, ...variables}}),
    text: fs.readFileSync(baseline, 'utf8'),
  });
}

/** By title, what a baseline says of the queries. */
const queriesIn = text => Object.fromEntries(text.split('\n\n').slice(1).map(block => [block.split('\n')[0], /db_query: (.*)/.exec(block)?.[1]]));

for (const [name, runner] of Object.entries(RUNNERS)) {
  test(`one more query in one test of ${name} fails the baseline, which names it`, {skip: runner.skip}, async t => {
    const run = suite(t, runner);
    const first = await run({flags: ['--update-baseline']});
    assert.equal(first.code, 0, first.output);
    assert.deepEqual(queriesIn(first.text), Object.fromEntries(ORDERS.map(order => [runner.title(order), String(1 + order % 3)])));
    assert.equal(first.rows.test.count, 200);

    const {code, report, file} = await run({GREEDY_ORDER: '137'});
    assert.deepEqual(report.baseline.risen, [{tests: [runner.title(137)], span: 'db_query', from: 3, to: 4}]);
    assert.deepEqual([code, report.baseline.judgedTests, report.baseline.fallen], [3, 200, []]);
    assert.match(report.baseline.lines.join('\n'), /order_137]?: db_query rose from 3 to 4\n.*--update-baseline/);

    // Each query says which order it was for.
    const {spans} = await cliJson(t, 'summary', file, '--by', 'test', '--by', 'order');
    const queries = spans.filter(row => row.name === 'db_query');
    assert.equal(queries.length, 200);
    for (const {by} of queries) assert.equal(by.test, runner.title(by.order));
  });
}

test('where nothing tells two requests apart, no query goes to the wrong test, and one more still fails', async t => {
  const run = suite(t, RUNNERS.pytest);
  const exact = await run({flags: ['--update-baseline']});
  const same = await run({NO_PEER_PORT: '1'});
  assert.equal(same.code, 0, same.report.baseline.lines.join('\n'));
  const {spans} = await cliJson(t, 'summary', same.file, '--by', 'test', '--by', 'order');
  for (const {by} of spans.filter(row => row.name === 'db_query' && row.by.test)) assert.equal(by.test, RUNNERS.pytest.title(by.order));

  const {code, report, text} = await run({NO_PEER_PORT: '1', GREEDY_ORDER: '137'});
  assert.ok(report.baseline.risen.some(change => change.tests.includes(RUNNERS.pytest.title(137))), report.baseline.lines.join('\n'));
  assert.deepEqual([code, text], [3, exact.text]);
});

test('a shard judges its own tests, and new tests, retries and lower counts pass with a word', async t => {
  const run = suite(t, {...RUNNERS.Playwright, flags: []});
  await run({flags: ['--update-baseline'], args: ['-g', 'order_[0-9]$'], GREEDY_ORDER: '1'});
  const {code, report, file} = await run({args: ['-g', 'order_[12]$|order_11$|flaky'], FLAKY: '1'});
  const {judgedTests, fallen, newTests} = report.baseline;
  assert.deepEqual({code, judgedTests, fallen, newTests}, {
    code: 0,
    judgedTests: 2,
    fallen: [{tests: ['orders.spec.mjs › order_1'], span: 'db_query', from: 3, to: 2}],
    newTests: ['orders.spec.mjs › flaky', 'orders.spec.mjs › order_11'],
  });
  const {slowest} = await cliJson(t, 'explain', file, 'test', '--where', 'test=orders.spec.mjs › flaky');
  assert.deepEqual(slowest.map(({args}) => [args.retry, args.status, args.file]).sort(), [[0, 'failed', 'orders.spec.mjs'], [1, 'passed', 'orders.spec.mjs']]);
});

test("pytest's own script gives each test its fixtures' spans, at a frozen date too, and those of a server that it kills", async t => {
  const script = pythonTool('pytest');
  const run = suite(t, {command: () => [script, '-p', 'no:cacheprovider', 'test_in_process.py']});
  const {code, text, output, rows, report} = await run({flags: ['--update-baseline'], PYTHONDONTWRITEBYTECODE: '1'});
  assert.equal(code, 0, `${output}${report.notices}`);
  assert.deepEqual(queriesIn(text), {
    'test_in_process.py::test_checkout': '1', 'test_in_process.py::test_frozen[2001]': '2', 'test_in_process.py::test_frozen[2040]': '2',
  });
  assert.deepEqual([rows.db_query.count, rows['test.request'].count], [6, 1]);
});

test('a run whose backend was not traced, or that has no test of the file, passes no baseline', async t => {
  const run = suite(t, RUNNERS.pytest);
  await run({flags: ['--update-baseline'], args: ['-k', 'order_7]']});
  for (const options of [{args: ['-k', 'order_7]'], OTEL_TRACES_SAMPLER: 'always_off'}, {args: ['-k', 'order_8]']}]) {
    const {code, report} = await run(options);
    assert.deepEqual([code, report.baseline.passed], [3, false]);
    assert.match(report.baseline.lines[0], /could not be shown/);
  }
});

test('what a Rust test starts is its own, and compare fails on a span that is new to one test', NEEDS_LINUX, async t => {
  const producer = example('producer');
  const source = `#![cfg(test)]
    static BOTH: std::sync::Barrier = std::sync::Barrier::new(2);
    fn work(name: &str) {
        BOTH.wait();
        let mut shell = std::process::Command::new("bash");
        assert!(shell.args(["-c", &format!("exec ${producer} <<< 'span {name}'")]).status().unwrap().success());
        BOTH.wait();
    }
    #[test] fn first() { work("query") }
    #[test] fn second() { work(&std::env::var("NAME").unwrap()) }`;
  const command = ['cargo', 'test', ...rustPackage(t, source), '--', '--test-threads', '2'].join(' ');
  const {stdout} = await cli(t, 'compare', '--run', '--runs', '7', '--gate', 'query:count', '--json', `NAME=other ${command}`, `NAME=query ${command}`)
    .catch(error => error);
  const gated = JSON.parse(stdout).rows.filter(row => row.gated && row.by?.test);
  assert.deepEqual(gated.map(row => [row.by.test, row.base, row.head, row.verdict]), [['orders::second', 0, 1, 'slower'], ['orders::first', 1, 1, 'same']]);
});

test('a finding names its test', async t => {
  const {file} = await suite(t, RUNNERS.pytest)({flags: ['--update-baseline'], args: ['-k', 'order_3]'], QUERY_MS: '400'});
  assert.match((await cli(t, 'explain', file)).stdout, /^1\. .*makes a call.*\n.*\n.* worst in the test "test_orders.py::test_shows\[order_3]"/m);
});

test('compare names the one test that is slower, among three that share its span', async t => {
  const side = variables => `cd ${SUITES} && QUERY_MS=50 ${variables} node backend.mjs ${PYTHON} -B -m pytest -p no:cacheprovider test_orders.py -k 'order_0] or order_3] or order_6]'`;
  const {code, stdout, stderr} = await cli(t, 'compare', '--run', '--runs', '10', '--gate', 'db_query', '--json', side(''), side('SLOW_ORDER=3 SLOW_RATIO=3'))
    .catch(error => error);
  const slower = JSON.parse(stdout).rows.filter(row => row.gated && row.verdict === 'slower');
  assert.deepEqual([code, slower.map(row => [row.by.test, row.name])], [3, [[RUNNERS.pytest.title(3), 'db_query']]], stderr);
});
