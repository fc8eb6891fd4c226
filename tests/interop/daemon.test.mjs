// Real clients against the daemon.
import assert from 'node:assert/strict';
import {test} from 'node:test';
import puppeteer from 'puppeteer-core';
import {STREAM} from './cdp.mjs';
import {startDaemon} from './harness.mjs';
import {assertConformance} from './machine.mjs';
import {launchForTest, record} from './panel.mjs';
import {query} from './perfetto.mjs';

test('the conformance cases, with no producers', async t => {
  await assertConformance(t, (await startDaemon(t)).url);
});

test('a program is a Puppeteer page, which outlasts a crash until its trace is fetched', async t => {
  const daemon = await startDaemon(t);
  const browser = await puppeteer.connect({browserURL: daemon.url});
  t.after(() => browser.disconnect());
  const program = await daemon.join('app');
  const page = await (await browser.waitForTarget(target => target.url() === 'app://app/')).page();
  assert.deepEqual((await browser.pages()).map(it => it.url()), ['app://all/', 'app://app/']);

  const closed = new Promise(resolve => page.once('close', resolve));
  await page.tracing.start();
  await program.crash();
  const {traceEvents} = JSON.parse(Buffer.from(await page.tracing.stop()));
  assert.deepEqual(traceEvents.find(event => event.name === 'dying').args, {unfinished: true});
  await closed;
  assert.equal((await browser.pages()).length, 1);
});

test('Perfetto keeps the processes apart', async t => {
  const daemon = await startDaemon(t), cdp = await daemon.connect();
  for (const streamFormat of ['json', 'proto']) {
    const [survivor, victim] = [await daemon.join('survivor'), await daemon.join('victim')];
    await cdp.call('Tracing.start', {...STREAM, streamFormat});
    await survivor.run('spans 7');
    await victim.crash();
    const {slices} = await query(t, await cdp.download((await cdp.end()).complete), {
      slices: `select p.name, t.name, count(*) from slice s join thread_track tt on s.track_id = tt.id
        join thread t using (utid) join process p using (upid) where category = 'test' group by 1, 2`,
    });
    assert.deepEqual(slices, ['survivor\tmain\t7', 'victim\tmain\t2']);
  }
});

test('the panel draws several processes, and a crash', async t => {
  const daemon = await startDaemon(t), browser = await launchForTest(t);
  const [survivor, victim] = [await daemon.join('survivor'), await daemon.join('victim')];
  const {tracks, counts} = await record(await browser.newPage(), new URL(daemon.pageUrl), async () => {
    await victim.crash();
    await survivor.run('spans 7');
  });
  assert.match(tracks.join(), /(?=.*survivor)(?=.*victim)/);
  assert.deepEqual(['span', 'dying', 'dying task', 'process_ended'].map(name => new Map(counts).get(name)), [7, 1, 1, 1]);
});
