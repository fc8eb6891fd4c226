//! What follows the flags in `--help`.

pub(super) const SERVE: &str = "\
Examples:
  cdp-trace serve --open -- ./my-app
  cdp-trace serve --pid 4711 --attach 9229
  CDP_TRACE_TOKEN=$(openssl rand -hex 16) cdp-trace serve --host 0.0.0.0";

pub(super) const RECORD: &str = "\
Examples:
  cdp-trace record -o trace.json --budget 'checkout:p95<20ms' -- ./my-tests
  cdp-trace record --browsers --budget 'page.LCP:p95<2500ms' -- npx playwright test
  cdp-trace record --open --sample -- ./my-app
  cdp-trace record -o busy.pftrace --pid 4711 --sample --systrace --duration 5
  cdp-trace record -o slow.json --target my-app --trigger slow:terminate";

pub(super) const START: &str = "\
Examples:
  cdp-trace start -o trace.json --target my-app --background
  cdp-trace start -o flight.pftrace --trigger @crash:snapshot,lookback=10s --background";

pub(super) const STOP: &str = "Examples:\n  cdp-trace stop\n  cdp-trace stop my-app --json";

pub(super) const SNAPSHOT: &str = "Example:\n  cdp-trace snapshot my-app -o now.json";
