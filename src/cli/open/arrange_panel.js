// Runs in DevTools. It orders and expands the Performance panel's tracks as each trace asks, and
// zooms to its slowest requests. A trace alone cannot do that.
//
// All that it uses is internal to DevTools, and was written against Chromium 156. If any of it
// fails, the panel works as it would without this script.

/**
 * @typedef {{tid: number, expanded: boolean}} Track
 * @typedef {{pid: number, expanded: boolean, tracks: Track[]}} Group
 * @typedef {{groups?: Group[], overview?: Overview, window: [number, number]}} Arrangement
 *   The window is in microseconds. A web page's trace has only that.
 * @typedef {{name: string, jslogContext?: string, style: {nestingLevel: number}}} Header A group's or a track's, in the chart.
 * @typedef {{position: number, expanded: boolean}} Placement
 */

/* global drawCountersAsGraphs, drawOverviews */

const ARRANGEMENT_EVENT = 'cdp-trace arrangement';
const PANEL_TIMEOUT_MS = 20_000;
const DETAILS_HEIGHT_PX = 170;

/**
 * @param {string} path
 * @returns {Promise<any>}
 */
function importInternal(path) {
  return import(new URL(path, location.href).href);
}

/** A module of DevTools fails for good if it is imported before DevTools has started. */
async function waitForPanel() {
  const deadline = Date.now() + PANEL_TIMEOUT_MS;
  while (!document.querySelector('.panel.timeline')) {
    if (Date.now() > deadline) throw new Error('the Performance panel did not appear');
    await new Promise(resolve => setTimeout(resolve, 20));
  }
}

/**
 * What the arrangement does not list comes last. That is a counter or the like, or a process that has nothing else.
 * @param {Group[]} groups
 * @param {Header[]} headers
 * @returns {Placement[]}
 */
function place(groups, headers) {
  /** @type {Map<string, Placement>} */
  const placements = new Map();
  for (const {pid, expanded, tracks} of groups) {
    placements.set(`${pid}`, {position: placements.size, expanded});
    for (const track of tracks) {
      placements.set(`${pid} ${track.tid}`, {position: placements.size, expanded: track.expanded});
    }
  }

  let pid = '';
  return headers.map(header => {
    // The panel ends each name with the id in brackets.
    const id = header.name.match(/\((\d+)\)$/)?.[1] ?? '';
    const isGroup = header.style.nestingLevel === 0;
    if (isGroup) pid = id;
    return placements.get(isGroup ? pid : `${pid} ${id}`) ?? {position: placements.size, expanded: true};
  });
}

/**
 * A page's main thread comes first, and then the custom tracks, which hold the other programs.
 * @param {Header[]} headers
 * @returns {Placement[]}
 */
function placeAroundPage(headers) {
  const firstKinds = ['thread.main', 'extension'];
  return headers.map((header, index) => {
    const rank = firstKinds.indexOf(header.jslogContext ?? '');
    return {position: (rank < 0 ? firstKinds.length : rank) * headers.length + index, expanded: rank >= 0};
  });
}

/**
 * The details of a function show its arguments first, and its frame only after much scrolling.
 * @param {Map<number, {threads: Map<number, {profileCalls: {args: object, callFrame: {'@source'?: string}}[]}>}>} processes
 */
function raiseSourceLinks(processes) {
  for (const {threads} of processes.values()) {
    for (const {profileCalls} of threads.values()) {
      for (const call of profileCalls) call.args = {'@source': call.callFrame['@source']};
    }
  }
}

/**
 * @param {Header[]} headers
 * @param {Placement[]} placements
 */
function toConfig(headers, placements) {
  return placements.map(({position, expanded}, index) => ({
    trackName: headers[index].name, expanded, hidden: false, originalIndex: index, visualIndex: position,
  }));
}

// eslint-disable-next-line no-unused-vars -- `cdp-trace open` adds the call.
async function preparePanel() {
  await waitForPanel();
  const {Settings} = await importInternal('core/common/common.js');
  const settings = Settings.Settings.instance();
  // Otherwise a help box and a sidebar open over the first trace.
  settings.createSetting('timeline.user-had-shortcuts-dialog-opened-once', false).set(true);
  localStorage.setItem('disable-auto-show-rpp-sidebar-for-test', 'true');
  // The Memory panel's other kinds of profile need a JavaScript heap.
  settings.createSetting('selected-profile-type', 'CPU').set('SamplingHeap');

  const {TimelinePanel, TimelineEventOverview} = await importInternal('panels/timeline/timeline.js');
  const {TraceBounds} = await importInternal('services/trace_bounds/trace_bounds.js');
  const view = TimelinePanel.TimelinePanel.instance().getFlameChart();
  const trackConfig = settings.createSetting('timeline-persisted-main-flamechart-track-config', null);
  const networkConfig = settings.createSetting('timeline-persisted-network-flamechart-track-config', null);

  /** @type {Arrangement | undefined} */
  let arrangement;
  const strip = TimelineEventOverview.TimelineEventOverviewCPUActivity.prototype;
  drawOverviews(strip, () => arrangement?.overview, () => TraceBounds.BoundsManager.instance().state().micro.minimapTraceBounds);

  /** @param {{traceEvents: any[], data: any}} trace */
  function arrange(trace) {
    if (!arrangement) return;
    drawCountersAsGraphs(view.getMainFlameChart(), view.getMainDataProvider(), trace.traceEvents);

    /** @type {Header[]} */
    const headers = view.getMainDataProvider().timelineData().groups;
    trackConfig.set(toConfig(headers, arrangement.groups ? place(arrangement.groups, headers) : placeAroundPage(headers)));
    /** @type {Header[]} */
    const networkHeaders = view.getNetworkDataProvider().timelineData().groups;
    networkConfig.set(toConfig(networkHeaders, networkHeaders.map((_, position) => ({position, expanded: true}))));
    view.rebuildDataForTrace({updateType: 'REDRAW_EXISTING_TRACE'});
    view.detailsSplitWidget.setSidebarSize(DETAILS_HEIGHT_PX);

    const bounds = trace.data.Meta.traceBounds;
    const min = Math.max(arrangement.window[0], bounds.min);
    const max = Math.min(arrangement.window[1], bounds.max);
    TraceBounds.BoundsManager.instance().setTimelineVisibleWindow({min, max, range: max - min});
    raiseSourceLinks(trace.data.Renderer.processes);
  }

  // This is called for each new recording, and when the user goes back to an earlier one.
  const setModel = view.setModel.bind(view);
  view.setModel = (/** @type {any} */ trace, /** @type {any[]} */ ...rest) => {
    arrangement = trace.traceEvents.findLast((/** @type {any} */ event) => event.name === ARRANGEMENT_EVENT)?.args;
    setModel(trace, ...rest);
    // An error here and now would make the panel report that the recording failed.
    queueMicrotask(() => arrange(trace));
  };
}
