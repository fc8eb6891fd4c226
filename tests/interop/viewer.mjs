// Runs a command that starts a browser, with CHROME_PATH naming a headless one, and looks into its
// page as a user would. What is on the screen is read from the flame chart's objects.
import {spawn} from 'node:child_process';
import {once} from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import puppeteer from 'puppeteer-core';
import {CLI, ROOT, temporary, until} from './harness.mjs';
import {findChromium} from './panel.mjs';

// Perfetto's UI is allowed the network, which a test must not use.
const OFFLINE = "'--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'";

/**
 * Starts `cdp-trace`, with a folder of its own for temporary files.
 * `rewrite` is a sed script for the commands that it sends to the browser.
 * With `crashesOnce`, the first browser fails when it is told to load the panel.
 */
export async function startViewer(t, args, {env = {}, cwd = ROOT, rewrite = '', crashesOnce = false} = {}) {
  let child;
  let exited;
  // It is registered first, so that the command has ended before its folder is removed.
  t.after(() => child?.kill() && exited);
  const wrapper = temporary(t, 'chrome');
  const tmp = path.join(path.dirname(wrapper), 't');
  fs.mkdirSync(tmp);
  const browserCommand = `'${findChromium()}' "$@" --headless --disable-gpu --lang=en-US --screen-info={1400x900} --remote-debugging-port=0 ${OFFLINE}`;
  // With a pipeline, the shell would keep the pipe open after the browser had crashed.
  const through = sedScript => `3< <(sed -zu '${sedScript}' <&3 4>&-)`;
  const script = `exec ${browserCommand} ${rewrite ? through(rewrite) : ''}`;
  const crash = `mkdir "$0.crashed" 2>&- && { ${browserCommand} ${through('/Page.navigate/Q')}; exit 133; }`;
  fs.writeFileSync(wrapper, `#!/usr/bin/env bash\n${crashesOnce ? crash : ''}\n${script}\n`, {mode: 0o755});

  child = spawn(CLI, args, {cwd, env: {...process.env, CHROME_PATH: wrapper, TMPDIR: tmp, CDP_TRACE_SOCKET: `${wrapper}.socket`,
    // Unless a test has a copy of Perfetto's UI, the browser has none to go to.
    CDP_TRACE_PERFETTO_URL: 'about:blank', ...env}});
  exited = once(child, 'exit');
  let stderr = '';
  child.stderr.on('data', bytes => { stderr += bytes; });
  await until(() => stderr.includes('when you are done') || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(`cdp-trace exited:\n${stderr}`);

  const profile = fs.readdirSync(tmp).find(name => fs.existsSync(path.join(tmp, name, 'DevToolsActivePort')));
  const [port, endpoint] = fs.readFileSync(path.join(tmp, profile, 'DevToolsActivePort'), 'utf8').split('\n');
  const browser = await puppeteer.connect({
    browserWSEndpoint: `ws://127.0.0.1:${port}${endpoint}`, defaultViewport: null, handleDevToolsAsPage: true,
  });
  const [page] = await browser.pages();
  return {page, child, exited, tmp, stderr: () => stderr};
}

// Runs in the front end.
async function readScreen() {
  const {TimelinePanel} = await import('./panels/timeline/timeline.js');
  const panel = TimelinePanel.TimelinePanel.instance();
  const chart = panel.getFlameChart().getMainFlameChart();
  const provider = panel.getFlameChart().getMainDataProvider();
  const {groups, entryLevels, entryStartTimes, entryTotalTimes} = provider.timelineData();
  if (panel.statusDialog || !entryLevels.length) return null;
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);

  const canvas = chart.getCanvas().getBoundingClientRect();
  const tracks = groups.map((group, index) => ({
    name: group.name.replace(/ \(\d+\)$/, ''), isGroup: group.style.nestingLevel === 0, expanded: group.expanded,
    y: chart.groupOffsets[index], firstLevel: group.startLevel,
  }));
  let group;
  for (const track of tracks) {
    if (track.isGroup) group = track;
    track.group = group.name;
  }
  const entries = [];
  entryLevels.forEach((level, index) => {
    const left = Math.max(0, chart.computePosition(entryStartTimes[index]));
    const right = Math.min(canvas.width, chart.computePosition(entryStartTimes[index] + (entryTotalTimes[index] || 0)));
    const top = chart.levelToOffset(level) - chart.chartViewport.scrollOffset();
    if (!chart.levelIsVisible(level) || right - left < 2 || top < 17 || top > canvas.height - 17) return;
    const track = tracks.findLast(track => !track.isGroup && track.firstLevel <= level);
    entries.push({
      title: provider.entryTitle(index), ms: entryTotalTimes[index], track: track.name, depth: level - track.firstLevel,
      width: right - left, x: canvas.left + (left + right) / 2, y: canvas.top + top + 8,
    });
  });
  const isListed = track => track.isGroup || tracks.find(({name, isGroup}) => isGroup && name === track.group).expanded;
  return {entries, tracks: tracks.filter(isListed).sort((a, b) => a.y - b.y)};
}

/** Waits for a trace. Resolves to the tracks from the top down, and to the entries that can be seen. */
export function screen(page) {
  return until(() => page.evaluate(readScreen));
}

/** Scrolls the chart until a track is at its top. */
export function scrollToTrack(page, track) {
  return page.evaluate(async y => {
    const {TimelinePanel} = await import('./panels/timeline/timeline.js');
    const {chartViewport} = TimelinePanel.TimelinePanel.instance().getFlameChart().getMainFlameChart();
    chartViewport.vScrollElement.scrollTop = y - 40;
  }, track.y);
}

/** Clicks an entry, and then the link to a source file in its details. Resolves to those details. */
export async function followSourceLink(page, entry, fileName) {
  await page.mouse.click(entry.x, entry.y);
  const link = await page.waitForSelector(`.timeline-details >>> .devtools-link::-p-text(${fileName}:)`, {visible: true});
  const details = await link.evaluate(element => element.closest('.source-code').textContent);
  await link.click();
  return details;
}

// Runs in the front end.
function readEditor(editor) {
  const lines = [...editor.shadowRoot.querySelectorAll('.cm-line')];
  const middle = element => element.getBoundingClientRect().top + element.getBoundingClientRect().height / 2;
  const textAt = y => lines.find(line => Math.abs(middle(line) - y) < 5)?.textContent.trim();
  const cells = [...editor.shadowRoot.querySelectorAll('.cm-performanceGutter .cm-gutterElement')];
  const times = cells.filter(cell => cell.textContent).map(cell => ({text: textAt(middle(cell)), time: cell.textContent}));
  const cursor = editor.state.doc.lineAt(editor.state.selection.main.head);
  return times.length ? {cursorLine: cursor.number, times} : null;
}

/** Waits for the Sources panel. Resolves to the cursor's line, and to the lines that show a time. */
export async function sourceLines(page) {
  const editor = await page.waitForSelector('.panel.sources >>> devtools-text-editor', {visible: true});
  return until(() => editor.evaluate(readEditor));
}

// Runs in the front end.
function readPaintedHeights(canvas, {hue, shares}) {
  const context = canvas.getContext('2d');
  const isPainted = ([red, , blue]) => hue === 'blue' ? blue - red > 120 : red - blue > 120;
  return shares.map(share => {
    const {data} = context.getImageData(Math.round(share * canvas.width), 0, 1, canvas.height);
    return Array.from({length: canvas.height}, (_, y) => data.slice(4 * y, 4 * y + 3)).filter(isPainted).length;
  });
}

/** Resolves to how many pixels of the CPU strip are filled, at each share of its width. */
export async function overviewHeights(page, shares) {
  const canvas = await page.waitForSelector('#timeline-overview-cpu-activity canvas');
  return canvas.evaluate(readPaintedHeights, {hue: 'yellow', shares});
}

/** Resolves to how many pixels of the chart have the colour of a counter's graph, at each share of its width. */
export async function graphHeights(page, shares) {
  const canvas = await page.evaluateHandle(async () => {
    const {TimelinePanel} = await import('./panels/timeline/timeline.js');
    return TimelinePanel.TimelinePanel.instance().getFlameChart().getMainFlameChart().getCanvas();
  });
  return canvas.evaluate(readPaintedHeights, {hue: 'blue', shares});
}

/** Resolves to the milliseconds that the Bottom-up tab gives a function as its own, over the whole trace. */
export function selfMs(page, functionName) {
  return page.evaluate(async name => {
    const {TimelinePanel} = await import('./panels/timeline/timeline.js');
    const {entryToNode} = TimelinePanel.TimelinePanel.instance().getFlameChart().getMainDataProvider().parsedTrace.data.Renderer;
    const calls = [...entryToNode].filter(([event]) => event.callFrame?.functionName === name);
    return calls.reduce((sum, [, node]) => sum + node.selfTime, 0) / 1000;
  }, functionName);
}
