//! When a server was serving requests, going by its TCP connections.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use foldhash::HashMap;

use crate::os::tcp::{self, SocketState, Traffic};

/// A request that has waited this long is more than a health check or a call to quit.
const LONG_WAIT: Duration = Duration::from_millis(50);

/// The server's port and the client's.
type Ports = (u16, u16);

/// What successive lists of the sockets show of one server. A request waits from when its client
/// has sent data until the server does. The kernel remembers a closed connection for a minute, so
/// one that came and went between two looks is seen too.
#[derive(Default)]
pub(super) struct ServerRequests {
    /// Every port that it has listened on.
    pub ports: BTreeSet<u16>,
    connections: HashMap<Ports, WatchedConnection>,
    pub last_answer: Option<Period>,
    /// When the last request began, if Node has told of that and of no answer since.
    pub last_announced: Option<Instant>,
    /// The last look at which a request had been waiting for long.
    pub last_long_wait: Option<Instant>,
    /// The last look that found that it had closed the connection of a waiting request.
    pub last_hang_up: Option<Instant>,
}

/// The time in which something happened.
#[derive(Clone, Copy)]
pub(super) struct Period {
    pub from: Instant,
    pub to: Instant,
}

impl From<Instant> for Period {
    fn from(time: Instant) -> Self {
        Self { from: time, to: time }
    }
}

#[derive(Clone, Copy, Default)]
struct WatchedConnection {
    waiting_since: Option<Instant>,
    sent_segments: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum SocketEnd {
    Server,
    Client,
}

impl ServerRequests {
    /// When the oldest request that is still waiting came.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.connections.values().filter_map(|connection| connection.waiting_since).min()
    }

    pub fn note_answer(&mut self, answer: Period) {
        let last = self.last_answer.unwrap_or(answer);
        self.last_answer =
            Some(Period { from: last.from.max(answer.from), to: last.to.max(answer.to) });
    }

    pub fn update(&mut self, sockets: &[tcp::Connection], last_look: Instant, now: Instant) {
        let before = |time: Duration| now.checked_sub(time).unwrap_or(last_look);
        let mut earlier = std::mem::take(&mut self.connections);
        for (ports, (state, end)) in self.states(sockets) {
            let known = earlier.remove(&ports);
            let mut connection = WatchedConnection::default();
            let answer = match state {
                SocketState::Open(traffic) => {
                    connection.sent_segments = traffic.sent_segments;
                    if is_waiting(traffic) {
                        connection.waiting_since = Some(before(traffic.since_received));
                    }
                    if is_waiting(traffic) && traffic.since_received >= LONG_WAIT {
                        self.last_long_wait = Some(now);
                    }
                    let has_sent = traffic.sent_segments != known.unwrap_or_default().sent_segments;
                    has_sent.then(|| before(traffic.since_sent).into())
                }
                // A connection that was kept open after its answer may be closed at any time.
                _ if known.is_some_and(|known| known.waiting_since.is_none()) => None,
                SocketState::Closed { since } if known.is_none() => Some(before(since).into()),
                SocketState::Closed { since } => {
                    Some(Period { from: last_look, to: before(since) })
                }
                SocketState::Changing => Some(Period { from: last_look, to: now }),
            };
            let was_waiting = known.is_some_and(|known| known.waiting_since.is_some());
            if was_waiting && end == SocketEnd::Server && !matches!(state, SocketState::Open(_)) {
                self.last_hang_up = Some(now);
            }
            if let Some(answer) = answer {
                self.note_answer(answer);
            }
            self.connections.insert(ports, connection);
        }
        if earlier.values().any(|connection| connection.waiting_since.is_some()) {
            self.last_hang_up = Some(now);
            self.note_answer(Period { from: last_look, to: now });
        }
    }

    /// Only the end that closed first remembers a connection, and that may be the client's.
    fn states(&self, sockets: &[tcp::Connection]) -> HashMap<Ports, (SocketState, SocketEnd)> {
        let mut states = HashMap::default();
        for &tcp::Connection { port, peer_port, state } in sockets {
            if self.ports.contains(&port) {
                states.insert((port, peer_port), (state, SocketEnd::Server));
            } else if self.ports.contains(&peer_port) && matches!(state, SocketState::Closed { .. })
            {
                states.entry((peer_port, port)).or_insert((state, SocketEnd::Client));
            }
        }
        states
    }
}

/// The kernel's times are in ticks of up to 10 ms. Within one tick, the counts decide.
fn is_waiting(traffic: Traffic) -> bool {
    if traffic.since_received == traffic.since_sent {
        traffic.received_segments > traffic.sent_segments
    } else {
        traffic.received_segments > 0 && traffic.since_received < traffic.since_sent
    }
}
