//! One client's WebSocket. Its commands are carried out one at a time, in order.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::Value;
use tokio::{sync::watch, task::spawn_blocking};

use super::{
    Context,
    access::Peer,
    attachment::Attachment,
    domains,
    error::{Error, Result},
    incoming::{ReceiveError, SMALL_MESSAGE_BYTES},
    message::{self, AttachmentId, ClientCommand},
    params::Params,
    source_offers::{OfferClaim, PrivateOffer},
    target_info::TargetInfo,
    task::ScopedTask,
    websocket::{Outbox, Outgoing, Received, SocketFault, SocketInbox},
};
use crate::{
    bounded::{Permit, Quota},
    collector::{SessionConfig, SessionHandle},
    event::{allocations::ALLOCATIONS, catalog::Category},
    panel::SourceDirs,
};

/// About what a command's parameters take, for each byte of its text, in whatever keeps them.
const KEPT_BYTES_FOR_A_BYTE: usize = 16;
/// How often to see whether a page that has gone is still in use.
const RECHECK: Duration = Duration::from_millis(250);

/// It has an attachment for each CDP `sessionId`, and its own under no id. Only its task touches them, and
/// that carries out one command at a time, so a domain's state needs no lock. Whatever a client has
/// started is owned from here, and so ends when the socket does.
pub(super) struct ClientConnection {
    pub context: Arc<Context>,
    pub peer: Peer,
    /// The memory for what it keeps from one command to the next.
    pub table_bytes: Quota,
    pub outbox: Outbox,
    pub attachments: BTreeMap<AttachmentId, Attachment>,
    /// Those that the client may know of, `all` first. Empty until it takes an interest.
    pub pages: Vec<TargetInfo>,
    /// Events that go out ahead of the next reply.
    events: Vec<String>,
    pub is_closing: bool,
    /// The targets that it has added, which go when it does.
    pub added_targets: Vec<ScopedTask>,
    /// The source folders that it has offered to a browser, for as long as it stays.
    pub source_offer: Option<PrivateOffer>,
    source_claim: OfferClaim,
}

/// A command being carried out.
pub(super) struct MethodCall<'a> {
    pub connection: &'a mut ClientConnection,
    pub attachment_id: AttachmentId,
    pub params: Params,
    message_bytes: usize,
    replied: watch::Sender<()>,
}

impl MethodCall<'_> {
    /// It counts against the memory for replies until the client has read it.
    pub fn large_reply(&self, text: String) -> Result<Outgoing> {
        let memory = self.connection.context.quotas.reply_bytes.take(text.len())?;
        Ok(Outgoing { text, _memory: Some(memory) })
    }

    pub fn attachment(&mut self) -> &mut Attachment {
        let attachment = self.connection.attachments.get_mut(&self.attachment_id);
        attachment.expect("a command uses its attachment before it detaches any")
    }

    /// Sends an event to the attachment, ahead of the reply.
    pub fn emit(&mut self, method: &str, params: Value) {
        self.connection.emit(&self.attachment_id, method, params);
    }

    /// Starts a session on the attachment's target, and waits until its producers are recording.
    pub async fn start_session(&mut self, config: SessionConfig) -> Result<SessionHandle> {
        let context = self.connection.context.clone();
        if config.filter.names(ALLOCATIONS) {
            context.prepare_heaps()?;
        }
        let (target, keeps_secrets) =
            (self.attachment().target.traces(), context.options.keeps_secrets);
        let config = SessionConfig { target, keeps_secrets, ..config };
        let start = move || {
            let session = context.collector.start(config).map_err(|error| error.to_string())?;
            session
                .wait_for_producers(context.options.start_timeout)
                .map_err(|refusal| refusal.message)?;
            Ok::<_, String>(session)
        };
        spawn_blocking(start).await?.map_err(Error::server)
    }

    /// The categories of the attachment's target.
    pub async fn categories(&mut self) -> Result<BTreeMap<String, Category>> {
        let target = self.attachment().target.traces();
        let collector = self.connection.context.collector.clone();
        Ok(spawn_blocking(move || collector.directory().categories(&target)).await?)
    }

    /// The memory for keeping this command's parameters after it has been answered.
    pub fn keep_params(&self) -> Result<Permit> {
        Ok(self.connection.table_bytes.take(self.message_bytes * KEPT_BYTES_FOR_A_BYTE)?)
    }

    /// Completes once the reply is on its way, for work whose messages must follow it.
    pub fn replied(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut replied = self.replied.subscribe();
        async move { _ = replied.changed().await }
    }
}

pub(super) async fn run(
    inbox: SocketInbox,
    outbox: Outbox,
    target: TargetInfo,
    context: Arc<Context>,
    peer: Peer,
    source_claim: OfferClaim,
) {
    let table_bytes = if peer.access.is_owner() {
        Quota::default()
    } else {
        context.quotas.table_bytes.preferred_share()
    };
    let own_attachment = Attachment::new(target, None, Permit::default());
    let connection = ClientConnection {
        context,
        peer,
        table_bytes,
        outbox,
        attachments: BTreeMap::from([(None, own_attachment)]),
        pages: Vec::new(),
        events: Vec::new(),
        is_closing: false,
        added_targets: Vec::new(),
        source_offer: None,
        source_claim,
    };
    connection.read(inbox).await;
}

impl ClientConnection {
    pub fn emit(&mut self, to: &AttachmentId, method: &str, params: Value) {
        self.events.push(message::event(to, method, params));
    }

    /// The folders whose source files its client may read.
    pub fn source_dirs(&self) -> SourceDirs {
        self.context.source_offers.folders_for(&self.source_claim)
    }

    async fn read(mut self, mut inbox: SocketInbox) {
        let mut producers = self.context.collector.directory().watch();
        let mut has_lingering_page = false;
        while !self.is_closing {
            let must_update = tokio::select! {
                // A command sees every change that came before it.
                biased;
                Ok(()) = producers.changed(), if !self.pages.is_empty() => true,
                message = inbox.recv() => {
                    match message {
                        Some(Ok(received)) => self.receive(received).await,
                        Some(Err(fault)) => return self.refuse(None, describe(&fault)).await,
                        None => return,
                    }
                    has_lingering_page
                }
                () = tokio::time::sleep(RECHECK), if has_lingering_page => true,
            };
            if must_update {
                has_lingering_page = self.update_pages();
                self.send_events().await;
            }
        }
    }

    async fn receive(&mut self, received: Received) {
        match parse(received).await {
            Ok((command, received)) if self.attachments.contains_key(&command.attachment) => {
                self.carry_out(command, received).await
            }
            Ok((ClientCommand { id, .. }, received)) => {
                drop(received);
                self.refuse(Some(id), Error::session_not_found()).await
            }
            Err((id, error)) => self.refuse(id, error).await,
        }
    }

    async fn send_events(&mut self) {
        for event in std::mem::take(&mut self.events) {
            self.outbox.send(event).await;
        }
    }

    async fn refuse(&mut self, id: Option<i64>, error: Error) {
        self.outbox.send(message::reply(id, &None, Err(error))).await;
    }

    async fn carry_out(&mut self, command: ClientCommand, received: Received) {
        let ClientCommand { id, method, attachment, params } = command;
        let mut call = MethodCall {
            connection: self,
            attachment_id: attachment,
            params,
            message_bytes: received.message.bytes.len(),
            replied: watch::Sender::new(()),
        };
        let outcome = domains::dispatch(&method, &mut call).await;
        // The client may never read the reply, and others may be waiting for this memory.
        drop((received, method, std::mem::take(&mut call.params)));
        let reply = message::reply(Some(id), &call.attachment_id, outcome);
        call.connection.send_events().await;
        call.connection.outbox.send(reply).await;
    }
}

/// The message comes back with its command, since it holds the memory for both.
async fn parse(received: Received) -> Result<(ClientCommand, Received), (Option<i64>, Error)> {
    if !received.is_text {
        return Err((None, Error::parse("Messages must be text, not binary")));
    }
    let is_small = received.message.bytes.len() <= SMALL_MESSAGE_BYTES;
    let parse = move || {
        let command = ClientCommand::parse(&String::from_utf8_lossy(&received.message.bytes))?;
        Ok((command, received))
    };
    if is_small {
        parse()
    } else {
        spawn_blocking(parse).await.map_err(|error| (None, error.into()))?
    }
}

fn describe(fault: &SocketFault) -> Error {
    match fault {
        SocketFault::Refused(ReceiveError::TooLarge(exceeded)) => {
            Error::parse(format!("Message too long. {exceeded}"))
        }
        _ => Error::parse(fault.to_string()),
    }
}
