//! One client's WebSocket. Its commands are carried out one at a time, in order.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
    task::spawn_blocking,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, Message},
};

use super::{
    Context,
    attachment::Attachment,
    domains,
    error::{Error, Result},
    message::{self, AttachmentId, Command},
    outbox::{Outbox, Task},
    params::Params,
    target_info::TargetInfo,
};
use crate::{event::catalog::Category, recording::Reach};

/// How long the last messages may take to leave once there are no more commands.
const LINGER: Duration = Duration::from_secs(5);
/// How often to see whether a page that has gone is still in use.
const RECHECK: Duration = Duration::from_millis(250);

pub(super) struct Connection {
    pub context: Arc<Context>,
    pub reach: Reach,
    pub outbox: Outbox,
    pub attachments: BTreeMap<AttachmentId, Attachment>,
    /// Those that the client may know of, `all` first. Empty until it takes an interest.
    pub pages: Vec<TargetInfo>,
    /// Events that go out ahead of the next reply.
    events: Vec<String>,
    pub is_closing: bool,
    /// The targets that it has added, which go when it does.
    pub guests: Vec<Task>,
}

/// A command being carried out.
pub(super) struct Call<'a> {
    pub connection: &'a mut Connection,
    pub attachment_id: AttachmentId,
    pub params: Params,
    replied: watch::Sender<()>,
}

impl Call<'_> {
    pub fn attachment(&mut self) -> &mut Attachment {
        let attachment = self.connection.attachments.get_mut(&self.attachment_id);
        attachment.expect("a command uses its attachment before it detaches any")
    }

    /// The categories of the attachment's target.
    pub async fn categories(&mut self) -> Result<BTreeMap<String, Category>> {
        let target = self.attachment().target.traces();
        let collector = self.connection.context.collector.clone();
        Ok(spawn_blocking(move || collector.directory().categories(&target)).await?)
    }

    /// Completes once the reply is on its way, for work whose messages must follow it.
    pub fn replied(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut replied = self.replied.subscribe();
        async move { _ = replied.changed().await }
    }
}

pub(super) async fn run(
    socket: WebSocketStream<impl AsyncRead + AsyncWrite + Unpin>,
    target: TargetInfo,
    context: Arc<Context>,
    reach: Reach,
) {
    let (sink, incoming) = socket.split();
    let (outbox, writer) = Outbox::new(sink);
    let attachments = BTreeMap::from([(None, Attachment::new(target, None))]);
    let connection = Connection {
        context,
        reach,
        outbox,
        attachments,
        pages: Vec::new(),
        events: Vec::new(),
        is_closing: false,
        guests: Vec::new(),
    };
    let mut writer = pin!(writer);
    tokio::select! {
        () = connection.read(incoming) => drop(tokio::time::timeout(LINGER, writer).await),
        () = &mut writer => {}
    }
}

impl Connection {
    pub fn emit(&mut self, to: &AttachmentId, method: &str, params: Value) {
        self.events.push(message::event(to, method, params));
    }

    async fn read(
        mut self,
        mut incoming: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    ) {
        let mut producers = self.context.collector.directory().watch();
        let mut has_lingering_page = false;
        while !self.is_closing {
            let must_update = tokio::select! {
                // A command sees every change that came before it.
                biased;
                Ok(()) = producers.changed(), if !self.pages.is_empty() => true,
                message = incoming.next() => {
                    match message {
                        Some(Ok(message)) => self.receive(message).await,
                        // The rest of it is still to come, so the connection cannot go on.
                        Some(Err(tungstenite::Error::Capacity(_))) => {
                            let exceeded = self.context.quotas.message_bytes.exceeded();
                            return self.refuse(None, Error::parse(format!("Message too long. {exceeded}"))).await;
                        }
                        _ => return,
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

    async fn receive(&mut self, message: Message) {
        let command = match message {
            Message::Text(text) => Command::parse(&text),
            Message::Binary(_) => Err((None, Error::parse("Messages must be text, not binary"))),
            _ => return,
        };
        match command {
            Ok(command) if self.attachments.contains_key(&command.attachment) => {
                self.carry_out(command).await
            }
            Ok(command) => self.refuse(Some(command.id), Error::session_not_found()).await,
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

    async fn carry_out(&mut self, Command { id, method, attachment, params }: Command) {
        let mut call = Call {
            connection: self,
            attachment_id: attachment,
            params,
            replied: watch::Sender::new(()),
        };
        let outcome = domains::dispatch(&method, &mut call).await;
        let reply = message::reply(Some(id), &call.attachment_id, outcome);
        call.connection.send_events().await;
        call.connection.outbox.send(reply).await;
    }
}
