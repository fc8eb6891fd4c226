// Writes the job's verdict and summary as the step's summary, and as one comment on the pull request, which each later
// run brings up to date. A comment that cannot be written fails no job, since a fork's token may only read.
import fs from 'node:fs';
import path from 'node:path';

const {NAME, FOLDER, STATUS, ARTIFACT_URL, PULL_NUMBER, PULL_HEAD, TOKEN, GITHUB_API_URL, GITHUB_REPOSITORY, GITHUB_WORKFLOW} = process.env;
const MAX_STEP_SUMMARY_BYTES = 1_000_000;
const MAX_COMMENT_BYTES = 65_000;
const PAGE_LENGTH = 100;
const TIMEOUT_MS = 30_000;
const MARK = `<!-- cdp-trace ${encodeURIComponent(`${GITHUB_WORKFLOW}/${NAME}`)} -->`;
/** @type {Record<string, string>} */
const VERDICTS = {'': 'could not be run', 0: 'passed', 3: 'failed a check', 4: 'could not be decided'};

/** @param {number} maxBytes */
function report(maxBytes) {
  const file = FOLDER && path.join(FOLDER, 'summary.md');
  const summary = file && fs.existsSync(file) ? fs.readFileSync(file) : Buffer.alloc(0);
  const isCut = summary.length > maxBytes;
  return [
    `### cdp-trace: ${NAME} ${VERDICTS[STATUS ?? ''] ?? `failed with status ${STATUS}`}`,
    summary.subarray(0, isCut ? summary.lastIndexOf('\n', maxBytes) + 1 : undefined).toString().trimEnd(),
    isCut && 'The rest did not fit here.',
    ARTIFACT_URL && `[The trace and the report](${ARTIFACT_URL})`,
    PULL_HEAD && `This is for ${PULL_HEAD}.`,
  ].filter(Boolean).join('\n\n');
}

/**
 * @param {string} method
 * @param {string} route
 * @param {object} [body]
 * @returns {Promise<any>}
 */
async function call(method, route, body) {
  const response = await fetch(`${GITHUB_API_URL}${route}`, {
    method,
    headers: {authorization: `Bearer ${TOKEN}`, accept: 'application/vnd.github+json', 'content-type': 'application/json'},
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (!response.ok) throw new Error(`${method} ${route} gave status ${response.status}`);
  return response.json();
}

/** Anyone can copy the mark into a comment of theirs, and could then change what it says. */
async function findOwnComment() {
  // The token of a workflow is no user's.
  const user = await call('GET', '/user').catch(() => undefined);
  for (let page = 1; ; page++) {
    /** @type {{id: number, body: string, user: {login: string, type: string} | null}[]} */
    const comments = await call('GET', `/repos/${GITHUB_REPOSITORY}/issues/${PULL_NUMBER}/comments?per_page=${PAGE_LENGTH}&page=${page}`);
    const own = comments.find(it => it.body.startsWith(MARK) && (user ? it.user?.login === user.login : it.user?.type === 'Bot'));
    if (own || comments.length < PAGE_LENGTH) return own;
  }
}

async function comment() {
  const [own, body] = [await findOwnComment(), `${MARK}\n${report(MAX_COMMENT_BYTES)}`];
  if (own) await call('PATCH', `/repos/${GITHUB_REPOSITORY}/issues/comments/${own.id}`, {body});
  else await call('POST', `/repos/${GITHUB_REPOSITORY}/issues/${PULL_NUMBER}/comments`, {body});
}

fs.appendFileSync(String(process.env.GITHUB_STEP_SUMMARY), `${report(MAX_STEP_SUMMARY_BYTES)}\n`);
if (PULL_NUMBER && TOKEN) {
  await comment().catch(error => {
    console.log(`::warning::cdp-trace could not comment, since ${error.message}. It needs the permission pull-requests: write, which a fork's pull request never has`);
  });
}
