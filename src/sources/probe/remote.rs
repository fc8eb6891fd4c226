//! A probe in another process, from its greeting until it goes.
//!
//! Nothing here ever waits for the producer while the collector is locked: orders are queued, and
//! its events are read from its memory whether it runs or not.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::Notify,
    time::timeout,
};

use super::{ProbeControl, ProbeSource, ThreadNumbering, unreadable::Unreadable};
use crate::{
    collector::{Collector, Ending, Membership, Target},
    event::{
        clock,
        demand::Demand,
        memory_dump::{DumpReply, DumpRequest},
    },
    os::{
        self,
        listener::{self, Connection},
        pid_namespace::ThreadNumbers,
    },
    probe::{
        link::wire::{self, FromDaemon, FromProducer, Greeting},
        segment::Segment,
    },
    sources::{process_end, wire_reader::receive},
};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A process is dead a moment after its socket closes. If it is not, it has only called `exec`.
const DEATH_TIMEOUT: Duration = Duration::from_millis(500);
/// Beyond this the producer is not answering, and the oldest request is given up.
const MAX_OPEN_DUMPS: usize = 32;

/// Serves one producer, whose pid the socket vouches for. It has ended well if it simply went.
pub(crate) async fn serve(
    mut socket: Connection,
    pid: u32,
    collector: &Collector,
) -> io::Result<Ending> {
    // The socket alone would not tell, if a forked child still has it open.
    let exit = process_end::wait(pid).shared();
    let handshake = timeout(HANDSHAKE_TIMEOUT, handshake(&mut socket)).await;
    let (target, segment) =
        handshake.map_err(|_| wire::invalid("it did not finish its handshake"))??;
    let admission = match collector.admit_preferred() {
        Ok(admission) => admission,
        Err(exceeded) => {
            _ = socket.write_all(&wire::frame(&FromDaemon::Refused(exceeded.to_string()))?).await;
            return Err(wire::invalid(exceeded));
        }
    };
    let segment = match segment {
        Ok(segment) => Arc::new(segment),
        Err(fault) => {
            let error = wire::invalid(&fault);
            let _listed =
                collector.join_target(admission, pid, &target, Box::new(Unreadable { pid, fault }));
            // Then it connects again, by when the cause may have passed.
            _ = timeout(HANDSHAKE_TIMEOUT, socket.read(&mut [0])).await;
            return Err(error);
        }
    };
    tracing::info!(pid, target = ?target.name(), "a producer joined");

    let orders = Arc::new(Orders::default());
    let numbering = ThreadNumbers::of(pid).map_or_else(ThreadNumbering::default, |mut numbers| {
        ThreadNumbering::translated(move |tid| numbers.translate(tid))
    });
    let table_bytes = admission.table_bytes.clone();
    let source = ProbeSource::new(segment.clone(), orders.clone(), table_bytes, numbering);
    let mut membership = collector.join_target(admission, pid, &target, Box::new(source));
    let (incoming, outgoing) = tokio::io::split(&mut socket);
    let outcome = tokio::select! {
        outcome = listen(incoming, &orders, &membership) => outcome,
        outcome = orders.send_all(outgoing) => outcome,
        _ = exit.clone() => Ok(()),
    };
    let ending = match segment.exit_status() {
        Some(status) => Ending::of_exit(status),
        None => match timeout(DEATH_TIMEOUT, exit).await {
            Ok(Some(status)) => match os::status::code(status) {
                Some(code) if segment.has_exited() => Ending::of_exit(code),
                _ => Ending::of_status(status),
            },
            Ok(None) => Ending { has_crashed: !segment.has_exited(), ..Ending::default() },
            Err(_) => Ending::default(),
        },
    };
    membership.ending = ending;
    drop(membership);
    tracing::info!(pid, target = ?target.name(), "a producer left");
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(error),
        _ => Ok(ending),
    }
}

async fn handshake(socket: &mut Connection) -> io::Result<(Target, io::Result<Segment>)> {
    let mut greeting = Greeting::default();
    socket.read_exact(&mut greeting).await?;
    // Also on a mismatch, so that the producer can say what is wrong.
    socket.write_all(&wire::greeting()).await?;
    wire::check_greeting(greeting, "the program")?;

    let (first_byte, handle) = listener::receive_memory(socket).await?;
    let hello = receive(&mut [first_byte].chain(socket)).await?;
    let FromProducer::Hello { target } = hello else {
        return Err(wire::invalid("it did not say Hello"));
    };
    let missing =
        || wire::invalid("its segment did not arrive; is the daemon out of file descriptors?");
    Ok((Target::program(&target), handle.ok_or_else(missing).and_then(Segment::open_untrusted)))
}

async fn listen(
    mut socket: impl AsyncRead + Unpin,
    orders: &Orders,
    membership: &Membership,
) -> io::Result<()> {
    loop {
        match receive(&mut socket).await? {
            FromProducer::Hello { target } => membership.retarget(Target::program(&target)),
            FromProducer::Configured { serial } => orders.lock().confirmed = serial,
            FromProducer::Dumped(dump) => {
                let open = &mut orders.lock().open_dumps;
                let at = open.iter().position(|open| open.request.id == dump.request.id);
                if let Some(request) = at.and_then(|at| open.remove(at)) {
                    (request.reply)(dump.clone());
                }
            }
        }
    }
}

#[derive(Default)]
struct Orders {
    queue: Mutex<OrderQueue>,
    changed: Notify,
}

#[derive(Default)]
struct OrderQueue {
    /// Only the latest is worth sending.
    demand: Option<Demand>,
    serial: u64,
    confirmed: u64,
    open_dumps: VecDeque<OpenDump>,
}

struct OpenDump {
    request: DumpRequest,
    reply: DumpReply,
    is_sent: bool,
}

impl Orders {
    fn lock(&self) -> MutexGuard<'_, OrderQueue> {
        self.queue.lock()
    }

    fn next(&self) -> Option<FromDaemon> {
        let mut queue = self.lock();
        if let Some(demand) = queue.demand.take() {
            let uses_cycle_counter = clock::uses_cycle_counter();
            return Some(FromDaemon::Configure {
                serial: queue.serial,
                uses_cycle_counter,
                demand,
            });
        }
        let dump = queue.open_dumps.iter_mut().find(|dump| !dump.is_sent)?;
        dump.is_sent = true;
        Some(FromDaemon::Dump(dump.request))
    }

    async fn send_all(&self, mut socket: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            match self.next() {
                Some(order) => socket.write_all(&wire::frame(&order)?).await?,
                None => self.changed.notified().await,
            }
        }
    }
}

impl ProbeControl for Arc<Orders> {
    fn configure(&mut self, demand: &Demand) {
        let mut queue = self.lock();
        (queue.demand, queue.serial) = (Some(demand.clone()), queue.serial + 1);
        self.changed.notify_one();
    }

    fn is_configured(&self) -> bool {
        let queue = self.lock();
        queue.confirmed == queue.serial
    }

    fn dump_memory(&mut self, request: DumpRequest, reply: DumpReply) {
        let open = &mut self.lock().open_dumps;
        if open.len() == MAX_OPEN_DUMPS {
            open.pop_front();
        }
        open.push_back(OpenDump { request, reply, is_sent: false });
        self.changed.notify_one();
    }
}
