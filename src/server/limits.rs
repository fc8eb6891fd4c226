//! Every limit on what clients and producers can make a server hold, and the quotas that apply them.
//!
//! Memory is one budget in four parts: events, tables, incoming messages and replies. They cannot
//! borrow from one another, because a full buffer must not refuse the command that would empty it.

use super::incoming::{MessageLimits, MessageMemory};
use crate::{
    bounded::Quota,
    collector::{self, Collector},
};

const MEGABYTE: usize = 1 << 20;
/// Tables get this fraction of what events do, or the minimum.
const TABLE_DIVISOR: usize = 32;
/// There is room in this for one producer's limit of threads, each with a process of its own.
const MIN_TABLE_MEGABYTES: usize = 128;
const MAX_STRANGERS: usize = 32;
const REPLY_MEGABYTES: usize = 128;
/// A command is parsed into a tree, which is many times larger than its text. Events are streamed.
const COMMAND_EXPANSION: usize = 32;

pub(crate) struct LimitFlag {
    #[cfg_attr(not(daemon), expect(dead_code))]
    pub limit: Limit,
    /// If it ends in `-mb`, the unit is the megabyte.
    pub name: &'static str,
    pub default: usize,
    pub counts: &'static str,
}

macro_rules! limits {
    ($($limit:ident = $name:literal, $default:literal, $counts:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub(crate) enum Limit { $($limit),* }

        impl Limit {
            pub const FLAGS: &[LimitFlag] = &[$(
                LimitFlag { limit: Self::$limit, name: $name, default: $default, counts: $counts }
            ),*];
        }
    };
}

limits! {
    Connections = "max-connections", 1024, "TCP connections";
    Attachments = "max-attachments", 4096, "attachments, or pages, on one connection";
    Sessions = "max-sessions", 16, "traces running for clients";
    Recordings = "max-recordings", 64, "recordings running";
    Buffers = "max-buffer-mb", 8192, "MB of events in all buffers";
    Deliveries = "max-deliveries", 256, "traces that are to be sent as events";
    Streams = "max-streams", 128, "open streams (IO.close frees one)";
    StreamDisk = "max-stream-disk-mb", 32768, "MB of disk for open streams";
    Iterators = "max-iterators", 64, "status iterators kept for one attachment";
    Message = "max-message-mb", 16, "MB in a CDP message";
    Body = "max-body-mb", 64, "MB of events in a request or a message, also once decompressed";
    OpenSpans = "max-open-spans", 1_048_576, "async spans open in one producer";
    Producers = "max-producers", 2048, "producers";
}

/// The value of each limit, as its flag gives it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits([usize; Limit::FLAGS.len()]);

impl Default for Limits {
    fn default() -> Self {
        Self(std::array::from_fn(|index| Limit::FLAGS[index].default))
    }
}

impl Limits {
    pub fn with(mut self, limit: Limit, value: usize) -> Self {
        self.0[limit as usize] = value;
        self
    }

    /// What a collector needs in order to apply them.
    pub fn for_collector(&self) -> collector::Quotas {
        let table_megabytes = self.0[Limit::Buffers as usize] / TABLE_DIVISOR;
        let refusal = format!(
            "The limit is {} MB for tables of threads, names and open spans, of which large tables \
             get three quarters; it is 1/{TABLE_DIVISOR} of `cdp-trace serve --max-buffer-mb`, or \
             {MIN_TABLE_MEGABYTES} MB if that is more",
            table_megabytes.max(MIN_TABLE_MEGABYTES)
        );
        collector::Quotas {
            event_bytes: self.quota(Limit::Buffers),
            table_bytes: Quota::new(bytes(table_megabytes.max(MIN_TABLE_MEGABYTES)), &refusal),
            producers: self.quota(Limit::Producers),
            open_spans: self.quota(Limit::OpenSpans).max(),
        }
    }

    fn quota(&self, limit: Limit) -> Quota {
        let LimitFlag { name, counts, .. } = Limit::FLAGS[limit as usize];
        let value = self.0[limit as usize];
        let max = if name.ends_with("-mb") { bytes(value) } else { value };
        Quota::new(
            max,
            &format!("The limit is {value} {counts}; `cdp-trace serve --{name}` raises it"),
        )
    }
}

fn bytes(megabytes: usize) -> usize {
    megabytes.saturating_mul(MEGABYTE)
}

/// What one server's connections draw on.
pub(super) struct Quotas {
    pub connections: Quota,
    /// Other users' connections, which are kept only to refuse them, take none of the owner's places.
    pub strangers: Quota,
    pub attachments: Quota,
    pub sessions: Quota,
    pub recordings: Quota,
    pub deliveries: Quota,
    pub streams: Quota,
    pub stream_disk_bytes: Quota,
    pub iterators: Quota,
    pub commands: MessageLimits,
    /// For events, whether they are posted or come over a WebSocket.
    #[cfg_attr(not(ingest), expect(dead_code))]
    pub bodies: MessageLimits,
    /// The collector's own, which clients share with producers.
    pub table_bytes: Quota,
    pub reply_bytes: Quota,
}

impl Quotas {
    pub fn new(limits: &Limits, collector: &Collector) -> Self {
        let memory = MessageMemory::new(limits.quota(Limit::Body).max());
        Self {
            connections: limits.quota(Limit::Connections),
            strangers: Quota::new(MAX_STRANGERS, "Too many other users are being refused"),
            attachments: limits.quota(Limit::Attachments),
            sessions: limits.quota(Limit::Sessions),
            recordings: limits.quota(Limit::Recordings),
            deliveries: limits.quota(Limit::Deliveries),
            streams: limits.quota(Limit::Streams),
            stream_disk_bytes: limits.quota(Limit::StreamDisk),
            iterators: limits.quota(Limit::Iterators),
            commands: MessageLimits {
                memory: memory.clone(),
                max_bytes: limits.quota(Limit::Message),
                expansion: COMMAND_EXPANSION,
            },
            bodies: MessageLimits { memory, max_bytes: limits.quota(Limit::Body), expansion: 1 },
            table_bytes: collector.quotas().table_bytes.clone(),
            reply_bytes: Quota::new(bytes(REPLY_MEGABYTES), "Too many large replies are unread"),
        }
    }
}
