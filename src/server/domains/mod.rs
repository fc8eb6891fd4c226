//! The protocol's methods, by domain. `protocol/cdp.json` describes the same set.

mod browser;
pub(super) mod debugger;
pub(super) mod heap_profiler;
mod inventory;
pub(super) mod io;
pub(super) mod page;
mod performance;
pub(super) mod profiler;
pub(super) mod recording;
mod target;
pub(super) mod tracing;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{
    access::Access,
    connection::MethodCall,
    error::{Error, Result},
    websocket::Outgoing,
};
use crate::event::clock;

type Reply = Result<Value>;
/// Its name, the access that a caller needs, and what carries it out.
type MethodEntry = (&'static str, Access, Handler);

enum Handler {
    Now(fn(&mut MethodCall) -> Reply),
    Later(for<'a> fn(&'a mut MethodCall) -> BoxFuture<'a, Reply>),
    /// Its result is large, and is JSON already.
    Encoded(for<'a> fn(&'a mut MethodCall) -> BoxFuture<'a, Result<Outgoing>>),
}

/// The entry for a method whose parameters and reply are [types](super::api).
macro_rules! typed {
    ($parameters:ty, $access:expr, $handler:ident) => {
        (
            <$parameters as $crate::server::api::Method>::NAME,
            $access,
            $crate::server::domains::Handler::Later(|call| {
                Box::pin(async move {
                    let parameters: $parameters = call.params.take_all()?;
                    let reply: <$parameters as $crate::server::api::Method>::Reply =
                        $handler(call, parameters).await?;
                    Ok(serde_json::json!(reply))
                })
            }),
        )
    };
}

use typed;

const DOMAINS: [&[MethodEntry]; 11] = [
    tracing::METHODS,
    io::METHODS,
    recording::METHODS,
    inventory::METHODS,
    target::METHODS,
    browser::METHODS,
    page::METHODS,
    debugger::METHODS,
    performance::METHODS,
    profiler::METHODS,
    heap_profiler::METHODS,
];

fn methods() -> impl Iterator<Item = &'static MethodEntry> {
    DOMAINS.into_iter().flatten()
}

/// Returns the result as JSON.
pub(super) async fn dispatch(method: &str, call: &mut MethodCall<'_>) -> Result<Outgoing> {
    let (needed, handler) = match methods().find(|(name, ..)| *name == method) {
        Some((_, needed, handler)) => (*needed, handler),
        None if enables_a_page_domain(method) => (Access::Client, &ACKNOWLEDGE),
        // Not `{}`: DevTools takes an empty result apart, and fails before it can record.
        None => return Err(Error::method_not_found(method)),
    };
    call.connection.peer.access.check(needed).map_err(Error::server)?;
    let result = match handler {
        Handler::Now(handler) => handler(call)?,
        Handler::Later(handler) => handler(call).await?,
        Handler::Encoded(handler) => return handler(call).await,
    };
    Ok(result.to_string().into())
}

/// Clients enable a list of domains that grows with each release, and give up if one fails.
/// Enabling only asks for events, so sending none is a true answer.
fn enables_a_page_domain(method: &str) -> bool {
    let domain = method.strip_suffix(".enable");
    domain.is_some_and(|domain| {
        !["", "Tracing", "IO", "Target", "Browser", "Inventory"].contains(&domain)
    })
}

fn done() -> Reply {
    Ok(json!({}))
}

/// The time on the traces' clock, in seconds.
fn timestamp() -> f64 {
    clock::monotonic_ns() as f64 / 1e9
}

/// For settings that a client insists on making, and that mean nothing without a browser.
const ACKNOWLEDGE: Handler = Handler::Now(|_| done());

#[cfg(test)]
mod tests {
    use super::*;
    use crate::server::discovery::SCHEMA;

    #[test]
    fn the_schema_lists_exactly_the_methods_that_are_served() {
        let schema: Value = serde_json::from_str(SCHEMA).unwrap();
        let mut listed = Vec::new();
        for domain in schema["domains"].as_array().unwrap() {
            for command in domain["commands"].as_array().unwrap() {
                let names =
                    [&domain["domain"], &command["name"]].map(|name| name.as_str().unwrap());
                listed.push(names.join("."));
            }
        }
        let mut served: Vec<_> = methods().map(|method| method.0).collect();
        listed.sort_unstable();
        served.sort_unstable();
        assert_eq!(listed, served);
    }
}
