// What tracing costs two axum services: a bare one that does little but make spans, and a shop with a database.
import {mapValues, median} from './processes.mjs';
import {assertAllDelivered, startSubjectAlone, startSubjectWithDaemon, startSubjectWithFlightRecorder} from './subjects.mjs';

/** One process may be a few percent slower than the next for its whole life, so each set-up is started several times. */
const STARTS = 5;
const TURNS = 21;
/** A round is a request on each of a service's connections. */
const ROUNDS_PER_TURN = {bare: 200, shop: 100};

async function takeTurn(subject, service) {
  const daemonBeforeNs = subject.daemonCpuNs();
  const {cpuNs, requests, spans} = await subject.ask(`requests ${service} ${ROUNDS_PER_TURN[service]}`);
  const daemonNs = subject.daemonCpuNs() - daemonBeforeNs;
  return {requests, spans, nsPerRequest: (cpuNs + daemonNs) / requests, daemonNsPerRequest: daemonNs / requests};
}

/**
 * The subjects take turns, so that noise falls on all alike. Resolves to each one's figures for a request. `cpu` and `daemonCpu`
 * are multiples of the first subject's CPU, and like `ns` are medians over the turns.
 */
async function compare(service, subjects) {
  const turns = Object.fromEntries(Object.keys(subjects).map(name => [name, []]));
  for (let turn = 0; turn < TURNS; turn++) {
    for (const name in subjects) turns[name].push(await takeTurn(subjects[name], service));
  }
  const [firstTurns] = Object.values(turns), results = {};
  for (const [name, subject] of Object.entries(subjects)) {
    const total = figure => turns[name].reduce((sum, turn) => sum + turn[figure], 0);
    const multiple = figure => median(turns[name].map((own, turn) => own[figure] / firstTurns[turn].nsPerRequest));
    const delivered = await assertAllDelivered(subject, total('spans'));
    await subject.stop();
    results[name] = {
      cpu: multiple('nsPerRequest'),
      daemonCpu: multiple('daemonNsPerRequest'),
      ns: median(turns[name].map(turn => turn.nsPerRequest)),
      spans: total('spans') / total('requests'),
      events: delivered / total('requests'),
    };
  }
  return results;
}

/** Resolves to the median of each figure over the starts. */
async function compareAfresh(service, startSubjects) {
  const runs = [];
  for (let start = 0; start < STARTS; start++) runs.push(await compare(service, await startSubjects()));
  return mapValues(runs[0], (figures, name) => mapValues(figures, (_, figure) => median(runs.map(run => run[name][figure]))));
}

export async function measureBareService() {
  return compareAfresh('bare', async () => ({
    registry: await startSubjectAlone('registry'),
    idle: await startSubjectAlone('layer'),
    recording: await startSubjectWithDaemon('layer'),
    chrome: await startSubjectAlone('tracing-chrome'),
    opentelemetry: await startSubjectAlone('opentelemetry'),
  }));
}

export async function measureShop() {
  return compareAfresh('shop', async () => ({
    unrecorded: await startSubjectAlone('layer-and-log'),
    registry: await startSubjectAlone('registry-and-log'),
    recorded: await startSubjectWithFlightRecorder('layer-and-log'),
  }));
}
