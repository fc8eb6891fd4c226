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
/// By default events get at most this fraction of the memory that the process may have.
const EVENT_DIVISOR: usize = 4;
/// Each of the other three parts gets this much, or else that fraction of the same. There is room in it
/// for one producer's limit of threads, each with a process of its own.
const PART_MEGABYTES: usize = 128;
const PART_DIVISOR: usize = 16;
/// Tables get this fraction of what events do, if that is more.
const TABLE_DIVISOR: usize = 32;
const MAX_STRANGERS: usize = 32;
/// A command is parsed into a tree, which is many times larger than its text. Events are streamed.
const COMMAND_EXPANSION: usize = 32;

pub(crate) struct LimitFlag {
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
pub(crate) struct Limits {
    values: [usize; Limit::FLAGS.len()],
    part_megabytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        let bytes =
            crate::os::machine::usable_bytes().and_then(|bytes| usize::try_from(bytes).ok());
        let usable_megabytes = bytes.unwrap_or(usize::MAX) / MEGABYTE;
        let part_megabytes = PART_MEGABYTES.min(usable_megabytes / PART_DIVISOR).max(1);
        let values = std::array::from_fn(|index| match Limit::FLAGS[index] {
            LimitFlag { limit: Limit::Buffers, default, .. } => {
                default.min(usable_megabytes / EVENT_DIVISOR)
            }
            LimitFlag { limit: Limit::Message | Limit::Body, default, .. } => {
                (default * part_megabytes).div_ceil(PART_MEGABYTES)
            }
            LimitFlag { default, .. } => default,
        });
        Self { values, part_megabytes }
    }
}

impl Limits {
    pub fn with(mut self, limit: Limit, value: usize) -> Self {
        self.values[limit as usize] = value;
        self
    }

    /// What a collector needs in order to apply them.
    pub fn for_collector(&self) -> collector::Quotas {
        let table_megabytes = self.values[Limit::Buffers as usize] / TABLE_DIVISOR;
        let table_megabytes = table_megabytes.max(self.part_megabytes);
        let refusal = format!(
            "The limit is {table_megabytes} MB for tables of threads, names and open spans, of which large tables \
             get three quarters; it is 1/{TABLE_DIVISOR} of `cdp-trace serve --max-buffer-mb`, or \
             {} MB if that is more",
            self.part_megabytes
        );
        collector::Quotas {
            event_bytes: self.quota(Limit::Buffers),
            table_bytes: Quota::new(bytes(table_megabytes), &refusal),
            producers: self.quota(Limit::Producers),
            open_spans: self.quota(Limit::OpenSpans).max(),
        }
    }

    fn quota(&self, limit: Limit) -> Quota {
        let LimitFlag { name, counts, .. } = Limit::FLAGS[limit as usize];
        let value = self.values[limit as usize];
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
pub(super) struct ServerQuotas {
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
    pub bodies: MessageLimits,
    /// The collector's own, which clients share with producers.
    pub table_bytes: Quota,
    pub reply_bytes: Quota,
}

impl ServerQuotas {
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
            reply_bytes: Quota::new(
                bytes(limits.part_megabytes),
                "Too many large replies are unread",
            ),
        }
    }
}
