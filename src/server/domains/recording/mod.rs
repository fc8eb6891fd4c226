//! The `Recording` domain: ffx's tracing protocol.

pub(in crate::server) mod reply;
pub(in crate::server) mod request;

use std::{collections::VecDeque, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;
use tokio::{sync::broadcast::error::RecvError, task::spawn_blocking};

use super::{Handler::Now, MethodEntry, Reply, done, typed};
use crate::{
    bounded::Permit,
    event::allocations::ALLOCATIONS,
    recording::{self, Recorder, RecordingError, Started},
    server::{
        access::Access::Client,
        api::{
            NoReply,
            recording::{
                DiscardFile, FilePiece, FileReport, GetHistory, GetNext, GetStatus,
                RECORDING_FINISHED, ReadFile, RecordingEntries, RecordingHistory, SNAPSHOT_TAKEN,
                Snapshot, StartRecording, StopRecording,
            },
        },
        connection::MethodCall,
        error::{Error, Result},
        message,
        pages::new_id,
        task::ScopedTask,
    },
};

pub(super) const METHODS: &[MethodEntry] = &[
    typed!(StartRecording, Client, start),
    typed!(StopRecording, Client, stop),
    typed!(Snapshot, Client, snapshot),
    typed!(GetStatus, Client, status),
    typed!(GetNext, Client, get_next),
    typed!(GetHistory, Client, get_history),
    typed!(ReadFile, Client, read_file),
    typed!(DiscardFile, Client, discard_file),
    ("Recording.enable", Client, Now(enable)),
    ("Recording.disable", Client, Now(disable)),
];

const PAGE_ENTRIES: usize = 20;
/// About what an iterator takes, and what each of its entries does.
const ITERATOR_BYTES: usize = 256;

#[derive(Default)]
pub(in crate::server) struct RecordingState {
    listener: Option<ScopedTask>,
    iterators: VecDeque<StatusIterator>,
}

struct StatusIterator {
    id: String,
    rest: VecDeque<recording::RecordingStatus>,
    _memory: Permit,
}

impl From<RecordingError> for Error {
    fn from(error: RecordingError) -> Self {
        Self::server(error.message).with_data(error.kind.name())
    }
}

/// Runs `work` on another thread, since the recorder waits for files and for the collector.
async fn with_recorder<T: Send + 'static>(
    call: &mut MethodCall<'_>,
    work: impl FnOnce(&Recorder) -> Result<T, RecordingError> + Send + 'static,
) -> Result<T> {
    let recorder = call.connection.context.recorder.clone();
    Ok(spawn_blocking(move || work(&recorder)).await??)
}

async fn start(call: &mut MethodCall<'_>, params: StartRecording) -> Result<Started> {
    let options = call.connection.context.options;
    let request = request::read(params, call.connection.peer.access, options, call.keep_params()?)?;
    if request.session.filter.names(ALLOCATIONS) {
        call.connection.context.prepare_heaps()?;
    }
    enable(call)?;
    with_recorder(call, |recorder| recorder.start(request)).await
}

async fn stop(call: &mut MethodCall<'_>, params: StopRecording) -> Result<FileReport> {
    with_recorder(call, move |recorder| Ok(reply::file_report(&recorder.stop(&params.name)?))).await
}

async fn snapshot(call: &mut MethodCall<'_>, params: Snapshot) -> Result<FileReport> {
    let allowed = call.connection.peer.access.allowed_paths();
    let take = move |recorder: &Recorder| {
        recorder.snapshot(&params.name, params.output_file.as_deref(), allowed)
    };
    Ok(reply::file_report(&with_recorder(call, take).await?))
}

async fn status(call: &mut MethodCall<'_>, _: GetStatus) -> Result<GetNext> {
    let rest = VecDeque::from(call.connection.context.recorder.status());
    let _memory = call.connection.table_bytes.take(ITERATOR_BYTES * (1 + rest.len()))?;
    let max = call.connection.context.quotas.iterators.max();
    let iterators = &mut call.attachment().recording.iterators;
    // The protocol has no way to close one.
    if iterators.len() >= max {
        iterators.pop_front();
    }
    let id = new_id();
    iterators.push_back(StatusIterator { id: id.clone(), rest, _memory });
    Ok(GetNext { iterator: id })
}

async fn get_next(call: &mut MethodCall<'_>, params: GetNext) -> Result<RecordingEntries> {
    let exceeded = call.connection.context.quotas.iterators.exceeded();
    let mut iterators = call.attachment().recording.iterators.iter_mut();
    let Some(StatusIterator { rest, .. }) = iterators.find(|known| known.id == params.iterator)
    else {
        return Err(Error::invalid_params(format!(
            "No such iterator; call status for a new one. {exceeded}"
        )));
    };
    let page = rest.drain(..rest.len().min(PAGE_ENTRIES));
    Ok(RecordingEntries { entries: page.map(|status| reply::entry(&status)).collect() })
}

async fn get_history(call: &mut MethodCall<'_>, _: GetHistory) -> Result<RecordingHistory> {
    let context = &call.connection.context;
    Ok(reply::history(&context.recorder.history(), context.collector.directory().last_failure()))
}

async fn read_file(call: &mut MethodCall<'_>, params: ReadFile) -> Result<FilePiece> {
    let read =
        move |recorder: &Recorder| recorder.read_held_file(params.held_file_id, params.offset);
    let piece = with_recorder(call, read).await?;
    let ending = piece.ending.map(|ending| BASE64_STANDARD.encode(ending));
    Ok(FilePiece { data: BASE64_STANDARD.encode(piece.bytes), ending })
}

async fn discard_file(call: &mut MethodCall<'_>, params: DiscardFile) -> Result<NoReply> {
    with_recorder(call, move |recorder| recorder.discard_held_file(params.held_file_id)).await?;
    Ok(NoReply {})
}

fn enable(call: &mut MethodCall) -> Reply {
    let outbox = call.connection.outbox.clone();
    let to = call.attachment_id.clone();
    let mut reports = call.connection.context.recorder.subscribe();
    let listen = async move {
        loop {
            let report: Arc<recording::RecordingReport> = match reports.recv().await {
                Ok(report) => report,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            let method = if report.is_snapshot { SNAPSHOT_TAKEN } else { RECORDING_FINISHED };
            outbox.send(message::event(&to, method, json!(reply::file_report(&report)))).await;
        }
    };
    call.attachment().recording.listener.get_or_insert_with(|| ScopedTask::spawn(listen));
    done()
}

fn disable(call: &mut MethodCall) -> Reply {
    call.attachment().recording.listener = None;
    done()
}
