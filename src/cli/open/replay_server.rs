//! A server that gives one trace to the Performance panel, on a port that only we can use.

use std::{
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
    thread,
};

use tokio::sync::oneshot;
use uuid::Uuid;

use crate::{
    cli::Result,
    collector::{Collector, Host, Target},
    model::Trace,
    panel::SourceDirs,
    server::{self, Access, Context, Limit, Limits, Options, Replay},
};

/// It stops listening when it is dropped.
pub(super) struct ReplayServer {
    context: Arc<Context>,
    pub replay: Arc<Replay>,
    _stop: oneshot::Sender<()>,
}

impl ReplayServer {
    pub fn start(trace: Trace, sources: &SourceDirs) -> Result<Self> {
        // The trace is in memory already, and the user has chosen to open it.
        let limits = Limits::default().with(Limit::Buffers, usize::MAX);
        let collector = Collector::new(Host { quotas: limits.for_collector(), ..Host::default() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let token = Uuid::new_v4().to_string().parse()?;
        let options = Options { limits, ..Options::default() };
        let context = Context::new(collector, listener.local_addr()?, options, Some(token));
        context.source_offers.offer_to_everyone(sources);
        let replay = context.replay.get_or_init(|| Arc::new(Replay::new(trace))).clone();

        let runtime = server::runtime()?;
        let listener = runtime.block_on(async { server::listen(listener) })?;
        runtime.spawn(server::run(listener, context.clone(), Access::Client));
        let (stop, stopped) = oneshot::channel();
        thread::Builder::new().spawn(move || {
            _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Self { context, replay, _stop: stop })
    }

    pub fn panel_url(&self) -> String {
        server::devtools_url(&self.context.with_token(&self.context.local_host()), &Target::All)
    }
}
