//! With Zipkin's propagation, the client's span and the server's span of one call have one id.
//!
//! As in Jaeger, the server's span gets an id of its own and becomes the child of the client's.
//! Whatever named the shared id then belongs to the server's span, unless it is in the client's
//! process.

use std::io;

use serde::{Deserialize, Serialize};

use super::{OtelSpan, reference};
use crate::{
    bounded::{Sorted, Sorter},
    import::{
        item::{Item, ItemContent},
        names::ThreadIndex,
    },
    model::{self, Body, SpanId},
};

/// What an item is to an id, in the order in which those of one id are sorted.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum IdUse {
    Client,
    Server,
    Referrer,
}

impl IdUse {
    fn of(span: &OtelSpan) -> Option<Self> {
        match span.kind? {
            "client" => Some(Self::Client),
            "server" => Some(Self::Server),
            _ => None,
        }
    }

    fn key(self, id: SpanId) -> [u64; 2] {
        [id.get(), self as u64]
    }
}

/// The ids of the clients' and the servers' spans.
#[derive(Default)]
pub(super) struct Calls(Sorter<2>);

impl Calls {
    pub fn add(&mut self, span: &OtelSpan) {
        if let Some(role) = IdUse::of(span) {
            self.0.push(role.key(span.ids.span_id()), &role);
        }
    }

    pub fn share_an_id(self) -> io::Result<bool> {
        let mut sorted = self.0.finish()?;
        let mut latest_client = None;
        while let Some(([id, _], role)) = sorted.next::<IdUse>()? {
            match role {
                IdUse::Client => latest_client = Some(id),
                _ if latest_client == Some(id) => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }
}

/// The spans that have one id. Each service's process has one thread.
struct SharedIdCall {
    id: SpanId,
    client: ThreadIndex,
    server: Option<ThreadIndex>,
}

impl SharedIdCall {
    fn server_id(&self) -> SpanId {
        SpanId::global(model::stable_hash(&[&self.id.get().to_be_bytes(), b"server"]))
    }

    fn adopt_server(&mut self, item: &mut Item) {
        self.server = Some(item.thread);
        if let ItemContent::Event(Body::Span(span)) = &mut item.content {
            span.id = Some(self.server_id());
            span.parent = Some(self.id);
        }
    }

    fn redirect(&self, item: &mut Item) {
        let Some(server) = self.server else { return };
        let is_of_client = item.thread == self.client && item.thread != server;
        if !is_of_client && let Some(id) = reference(item) {
            *id = self.server_id();
        }
    }
}

pub(super) fn separate(mut items: Sorted<3>) -> io::Result<Sorted<3>> {
    let mut mended = Sorter::default();
    let mut by_id = Sorter::default();
    while let Some((_, mut item)) = items.next::<Item>()? {
        let own =
            OtelSpan::of(&item).and_then(|span| Some((IdUse::of(&span)?, span.ids.span_id())));
        if let Some((role, id)) = own {
            by_id.push(role.key(id), &(role, &item));
        }
        // A client's span may be the child of a call too. It goes on from here, not from above.
        match (own, reference(&mut item).copied()) {
            (Some((IdUse::Server, _)), _) => {}
            (_, Some(id)) => by_id.push(IdUse::Referrer.key(id), &(IdUse::Referrer, &item)),
            (_, None) => item.add_to_sorter(&mut mended),
        }
    }
    drop(items);

    let mut by_id = by_id.finish()?;
    let mut latest: Option<SharedIdCall> = None;
    while let Some(([id, _], (role, mut item))) = by_id.next::<(IdUse, Item)>()? {
        let id = SpanId::from_bits(id);
        match (role, latest.as_mut().filter(|call| call.id == id)) {
            (IdUse::Client, _) => {
                latest = Some(SharedIdCall { id, client: item.thread, server: None });
                continue;
            }
            (IdUse::Server, Some(call)) => call.adopt_server(&mut item),
            (IdUse::Referrer, Some(call)) => call.redirect(&mut item),
            (_, None) => {}
        }
        item.add_to_sorter(&mut mended);
    }
    mended.finish()
}
