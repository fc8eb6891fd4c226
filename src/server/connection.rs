//! One client's WebSocket. Its commands are carried out one at a time, in order.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{self, Message},
};

use super::{
    Context,
    attachment::Attachment,
    domains,
    error::Error,
    message::{self, AttachmentId, Command},
    outbox::Outbox,
    params::Params,
    target_info::TargetInfo,
};
use crate::collector::Target;

/// How long the last messages may take to leave once there are no more commands.
const LINGER: Duration = Duration::from_secs(5);

pub(super) struct Connection {
    pub context: Arc<Context>,
    pub outbox: Outbox,
    pub attachments: BTreeMap<AttachmentId, Attachment>,
    /// The pages that this client has opened. Each is another view of `all`.
    pub views: Vec<Target>,
    pub is_closing: bool,
}

/// A command being carried out.
pub(super) struct Call<'a> {
    pub connection: &'a mut Connection,
    pub attachment_id: AttachmentId,
    pub params: Params,
    /// Sent ahead of the reply.
    events: Vec<String>,
    replied: watch::Sender<()>,
}

impl Call<'_> {
    pub fn attachment(&mut self) -> &mut Attachment {
        let attachment = self.connection.attachments.get_mut(&self.attachment_id);
        attachment.expect("a command uses its attachment before it detaches any")
    }

    pub fn emit(&mut self, to: &AttachmentId, method: &str, params: Value) {
        self.events.push(message::event(to, method, params));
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
) {
    let (sink, incoming) = socket.split();
    let (outbox, writer) = Outbox::new(sink);
    let attachments = BTreeMap::from([(None, Attachment::new(target, None))]);
    let connection =
        Connection { context, outbox, attachments, views: Vec::new(), is_closing: false };
    let mut writer = pin!(writer);
    tokio::select! {
        () = connection.read(incoming) => drop(tokio::time::timeout(LINGER, writer).await),
        () = &mut writer => {}
    }
}

impl Connection {
    async fn read(
        mut self,
        mut incoming: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    ) {
        while !self.is_closing
            && let Some(Ok(message)) = incoming.next().await
        {
            let command = match message {
                Message::Text(text) => Command::parse(&text),
                Message::Binary(_) => {
                    Err((None, Error::parse("Messages must be text, not binary")))
                }
                _ => continue,
            };
            match command {
                Ok(command) if self.attachments.contains_key(&command.attachment) => {
                    self.carry_out(command).await;
                }
                Ok(command) => self.refuse(Some(command.id), Error::session_not_found()).await,
                Err((id, error)) => self.refuse(id, error).await,
            }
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
            events: Vec::new(),
            replied: watch::Sender::new(()),
        };
        let outcome = domains::dispatch(&method, &mut call).await;
        let reply = message::reply(Some(id), &call.attachment_id, outcome);
        for message in call.events.drain(..).chain([reply]) {
            call.connection.outbox.send(message).await;
        }
    }
}
