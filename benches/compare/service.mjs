// What tracing costs an axum service that makes ten spans for each request.
import {median} from './processes.mjs';
import {assertAllDelivered, startSubjectWithDaemon, startSubjectAlone} from './subjects.mjs';

const TURNS = 41;
/** A round is a request on each of the service's connections. */
const ROUNDS_PER_TURN = 200;

async function takeTurn(subject) {
  const daemonBeforeNs = subject.daemonCpuNs();
  const {cpuNs, requests, spans} = await subject.ask(`requests ${ROUNDS_PER_TURN}`);
  return {spans, requestsPerCpuNs: requests / (cpuNs + subject.daemonCpuNs() - daemonBeforeNs)};
}

/** Resolves to each set-up's throughput as a share of that with a bare `Registry`: the median over turns. */
export async function measureService() {
  const subjects = {
    registry: await startSubjectAlone('registry'),
    idle: await startSubjectAlone('layer'),
    recording: await startSubjectWithDaemon('layer'),
    'tracing-chrome': await startSubjectAlone('tracing-chrome'),
    opentelemetry: await startSubjectAlone('opentelemetry'),
  };
  const turns = Object.fromEntries(Object.keys(subjects).map(name => [name, []]));
  for (let turn = 0; turn < TURNS; turn++) {
    for (const name in subjects) turns[name].push(await takeTurn(subjects[name]));
  }
  const shares = {};
  for (const [name, subject] of Object.entries(subjects)) {
    await assertAllDelivered(subject, turns[name].reduce((sum, {spans}) => sum + spans, 0));
    await subject.stop();
    shares[name] = median(turns[name].map((own, turn) => own.requestsPerCpuNs / turns.registry[turn].requestsPerCpuNs));
  }
  return shares;
}
