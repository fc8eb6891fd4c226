//! What follows the flags in `--help`.

pub(super) const GENERAL: &str = "\
Examples:
  cdp-trace record -o trace.json -- ./my-tests     Record a command to a file
  cdp-trace explain trace.json                     Find out why it was slow, or died
  cdp-trace compare --run ./old-tests ./my-tests   Find out whether a change made it slower
  cdp-trace record --sample --summary -- make      Find the hottest functions
  cdp-trace open trace.json                        Look at a file
  cdp-trace serve --open -- ./any-program          Open the Performance panel, and press Record

Exit status:
  0    Success
  1    Failure
  2    Bad usage
  3    A budget or a baseline failed, or `compare` found a gated span slower
  4    `compare` could not decide
  `record -- COMMAND` gives the command's own if that failed: 128 + N for signal N, and 126 or 127
  if it could not be run or was not found.";

pub(super) const OPEN: &str = "\
Examples:
  cdp-trace open trace.fxt
  cdp-trace open trace.pftrace --source-dir ../my-library
  cdp-trace open --target my-app

Environment:
  CHROME_PATH              The browser to start, in place of the Chrome or Chromium on PATH
  CDP_TRACE_PERFETTO_URL   A copy of Perfetto's UI to use, in place of https://ui.perfetto.dev";

pub(super) const CONVERT: &str = "\
Examples:
  cdp-trace convert build.json.gz tests.fxt -o all.pftrace
  cdp-trace convert clang.json -o panel.json --flavor devtools";

pub(super) const SUMMARY: &str = "\
Examples:
  cdp-trace summary trace.fxt
  some-tool | cdp-trace summary - --json --budget 'parse:p95<20ms'";

pub(super) const EXPLAIN: &str = "\
Examples:
  cdp-trace explain trace.fxt
  cdp-trace explain trace.fxt db_query --top 1 --json";

pub(super) const COMPARE: &str = "\
Examples:
  cdp-trace compare --run 'base/my-tests' 'head/my-tests' --keep runs
  cdp-trace compare runs/base runs/head --gate checkout:p95 --summary markdown

Exit status:
  0    No gated span is clearly slower
  1    A run failed, or lost events
  2    Bad usage, such as too few --runs
  3    A gated span is slower
  4    It could not be decided";

pub(super) const COMPLETIONS: &str =
    "Example:\n  cdp-trace completions bash > ~/.local/share/bash-completion/completions/cdp-trace";
