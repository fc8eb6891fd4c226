//! The link's thread, and one connection to a daemon after another.

use std::{
    env,
    io::{self, ErrorKind, Read},
    sync::{Arc, Condvar, Mutex, PoisonError, Weak},
    thread,
    time::Duration,
};

use super::{
    address::Address,
    complain,
    launcher_socket::LAUNCHER_VARIABLE,
    target_name,
    wire::{self, FromDaemon, FromProducer, Greeting},
};
use crate::{
    event::{clock, demand::Demand},
    os::{
        host,
        socket::{Stream, send},
    },
    probe::{memory, panics, registry, segment::Segment, thread::mark_as_server_thread},
};

/// The longest that the program waits for a daemon's word.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// A launcher is known to be there, and on a busy machine the first spans must not be missed.
const LAUNCHER_ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// Looking for the daemon is one system call, made ever less often.
const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_millis(500);

/// What the link's thread shares with the program's.
#[derive(Default)]
pub(in crate::probe) struct Link {
    /// Locked for as long as a message is being sent.
    socket: Mutex<Weak<Stream>>,
    /// Counts the times that the daemon has said what to record, or was found absent.
    answers: Mutex<u64>,
    answered: Condvar,
}

impl Link {
    fn answers(&self) -> u64 {
        *self.answers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn note_answer(&self) {
        *self.answers.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.answered.notify_all();
    }

    fn wait_for_answer(&self, seen: u64) {
        let has_launcher = env::var_os(LAUNCHER_VARIABLE).is_some();
        let timeout = if has_launcher { LAUNCHER_ANSWER_TIMEOUT } else { ANSWER_TIMEOUT };
        let answers = self.answers.lock().unwrap_or_else(PoisonError::into_inner);
        drop(self.answered.wait_timeout_while(answers, timeout, |answers| *answers == seen));
    }

    fn send(&self, message: &FromProducer) -> io::Result<()> {
        let current = self.socket.lock().unwrap_or_else(PoisonError::into_inner);
        send(&*current.upgrade().ok_or(ErrorKind::NotConnected)?, &wire::frame(message)?, None)
    }
}

pub(super) fn start() {
    host::on_exit(mark_exit);
    panics::watch();
    let link = Arc::new(Link::default());
    registry::lock().link = Some(link.clone());
    let address = Address::choose();
    let shared = link.clone();
    let builder = thread::Builder::new().name("cdp-trace-link".into());
    match host::without_signals(|| builder.spawn(move || run(&shared, &address))) {
        Ok(_) => link.wait_for_answer(0),
        Err(error) => complain(&format!("cannot start the thread that joins the daemon: {error}")),
    }
}

/// If the link is down, its next `Hello` has the new name anyway.
pub(super) fn rename() {
    let Some(link) = registry::lock().link.clone() else { return };
    let seen = link.answers();
    if link.send(&FromProducer::Hello { target: target_name() }).is_ok() {
        link.wait_for_answer(seen);
    }
}

/// The daemon can then tell an exit from a crash.
fn mark_exit(status: Option<u8>) {
    if let Some(pool) = registry::ring_pool() {
        pool.segment().mark_exit(status);
    }
}

fn run(link: &Arc<Link>, address: &Address) {
    mark_as_server_thread();
    let (mut retry, mut last_complaint) = (FIRST_RETRY, String::new());
    loop {
        let seen = link.answers();
        let Err(error) = address.connect().and_then(|socket| obey(link, socket));
        if link.answers() != seen {
            registry::configure(&Demand::NOTHING);
            retry = FIRST_RETRY;
        }
        let is_absent = matches!(
            error.kind(),
            ErrorKind::NotFound
                | ErrorKind::ConnectionRefused
                | ErrorKind::ConnectionReset
                | ErrorKind::UnexpectedEof
                | ErrorKind::BrokenPipe
        );
        let complaint = format!("cannot join the daemon {address}: {error}");
        if !is_absent && complaint != last_complaint {
            complain(&complaint);
            last_complaint = complaint;
        }
        link.note_answer();
        thread::sleep(retry);
        retry = LAST_RETRY.min(retry * 2);
    }
}

/// Runs until the connection fails.
fn obey(link: &Arc<Link>, socket: Stream) -> io::Result<std::convert::Infallible> {
    let socket = Arc::new(socket);
    send(&socket, &wire::greeting(), None)?;
    let mut greeting = Greeting::default();
    (&*socket).read_exact(&mut greeting)?;
    wire::check_greeting(greeting, "the daemon")?;

    let segment = registry::lock().attach(Segment::shared)?;
    let mut current = link.socket.lock().unwrap_or_else(PoisonError::into_inner);
    send(
        &socket,
        &wire::frame(&FromProducer::Hello { target: target_name() })?,
        Some(segment.memory()),
    )?;
    *current = Arc::downgrade(&socket);
    drop(current);

    loop {
        match wire::receive(&*socket)? {
            FromDaemon::Configure { serial, uses_cycle_counter, demand } => {
                clock::use_cycle_counter(uses_cycle_counter);
                registry::configure(&demand);
                link.note_answer();
                link.send(&FromProducer::Configured { serial })?;
            }
            FromDaemon::Refused(reason) => return Err(wire::invalid(reason)),
            FromDaemon::Dump(request) => {
                let link = link.clone();
                memory::request_dump(
                    request,
                    Box::new(move |dump| _ = link.send(&FromProducer::Dumped(dump))),
                );
            }
        }
    }
}
