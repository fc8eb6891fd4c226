// What some tests need of the machine and of the build. The product is never asked, since its own faults must not excuse a test.
import assert from 'node:assert/strict';
import {execFileSync} from 'node:child_process';
import path from 'node:path';
import {example, runScript} from './harness.mjs';

/** The Python that tests/run has installed the packages of requirements.txt for. */
export const PYTHON = process.env.TEST_PYTHON;
/** The path of a command that one of those packages has. */
export const pythonTool = name => path.join(path.dirname(PYTHON), name);

/** The command was built with the back end of macOS. */
export const IS_PORTABLE = process.env.CDP_TRACE_PORTABLE === '1';

export const NEEDS_LINUX = {skip: IS_PORTABLE && "it needs Linux's back end"};

const kernelAnswer = execFileSync(example('producer'), {input: 'can-sample?\n', encoding: 'utf8'});
export const NEEDS_SAMPLING = {skip: NEEDS_LINUX.skip || (kernelAnswer.includes('false') && 'this machine does not allow sampling')};

/** Runs the conformance cases. Only Linux has a process's totals for a memory dump. */
export async function assertConformance(t, url) {
  if (IS_PORTABLE) t.diagnostic("SKIPPED the case memory-dump: it needs Linux's back end");
  const output = await runScript('conformance.mjs', url, ...IS_PORTABLE ? ['--except', 'memory-dump'] : []);
  assert.match(output, IS_PORTABLE ? /^39 passed, 0 failed/ : /^40 passed, 0 failed/);
}
