// Runs in DevTools, with arrange_panel.js. It draws what the Performance panel has no event for:
// counters as graphs, and how many threads were at work.

/**
 * @typedef {{start: number, step: number, busyThreads: number[]}} Overview Times are in microseconds.
 * @typedef {{pid: number, tid: number, name: string, args?: Record<string, any>}} Bar
 */

const GRAPH_COLOR = 'hsl(214 90% 70%)';
const WORK_COLOR = 'hsl(43 83% 60%)';

/**
 * Has the strip above the chart drawn from the shown trace's overview, if it has one.
 * @param {any} strip The prototype of the panel's CPU strip.
 * @param {() => Overview | undefined} shownOverview
 * @param {() => {min: number, range: number}} shownTime
 */
// eslint-disable-next-line no-unused-vars -- arrange_panel.js calls it.
function drawOverviews(strip, shownOverview, shownTime) {
  const update = strip.update;
  strip.update = function () {
    const overview = shownOverview();
    if (!overview) return update.call(this);
    this.resetCanvas();
    const {min, range} = shownTime();
    const [context, width, height] = [this.context(), this.width(), this.height()];
    // A program that never keeps one thread busy must not fill the strip.
    const most = Math.max(1, ...overview.busyThreads);
    const xOf = (/** @type {number} */ step) => Math.round((overview.start + step * overview.step - min) / range * width);
    context.fillStyle = WORK_COLOR;
    overview.busyThreads.forEach((count, step) => {
      context.fillRect(xOf(step), height, Math.max(1, xOf(step + 1) - xOf(step)), -height * count / most);
    });
  };
}

/**
 * @param {Bar} bar
 * @returns {number}
 */
function barValue(bar) {
  return Number(bar.args?.value) || 0;
}

/**
 * Has each bar of a counter drawn as high as its value, so that together they are a graph.
 * It uses the empty row of the track's title too.
 * @param {any} chart
 * @param {any} provider The chart's source of entries.
 * @param {any[]} events
 */
// eslint-disable-next-line no-unused-vars -- arrange_panel.js calls it.
function drawCountersAsGraphs(chart, provider, events) {
  const trackOf = (/** @type {Bar} */ event) => `${event.pid} ${event.tid}`;
  const counterTracks = events.filter(event => event['cdp-trace']?.role === 'bars').map(trackOf);
  const ranges = new Map(counterTracks.map(track => [track, {least: 0, most: 0}]));
  for (const event of ranges.size ? events : []) {
    const range = ranges.get(trackOf(event));
    if (!range) continue;
    range.least = Math.min(range.least, barValue(event));
    range.most = Math.max(range.most, barValue(event));
  }

  provider.entryTitle = (/** @type {number} */ index) => {
    const title = Object.getPrototypeOf(provider).entryTitle.call(provider, index);
    const bytes = title?.match(/^memory\.resident = (\d+)$/)?.[1];
    return bytes ? `${(bytes / 1e6).toFixed(1)} MB` : title;
  };
  provider.getDrawOverride = (/** @type {number} */ index) => {
    const bar = provider.eventByIndex(index);
    const range = bar && ranges.get(trackOf(bar));
    if (!range) return Object.getPrototypeOf(provider).getDrawOverride.call(provider, index);
    const share = (barValue(bar) - range.least) / (range.most - range.least || 1);
    const level = provider.timelineData().entryLevels[index];
    /** @type {(context: CanvasRenderingContext2D, ...place: number[]) => {x: number, width: number}} */
    return (context, x, y, width, height) => {
      if (chart.levelIsVisible(level)) {
        context.fillStyle = GRAPH_COLOR;
        context.fillRect(Math.floor(x), y + height - 1, Math.ceil(width) + 1, -Math.max(1, share * (2 * height - 3)));
      }
      return {x, width};
    };
  };
}
