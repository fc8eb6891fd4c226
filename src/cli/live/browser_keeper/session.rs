//! Our own session with the browser, which may share the test's pipe.
//!
//! Several tasks call at once, and the relay does the reading, so each reply is handed to its caller.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc, oneshot};

use crate::cdp_client::{CallNumbers, CdpError, CdpMessage};

/// A browser that starts on a busy machine takes many seconds to answer.
pub(super) const TIMEOUT: Duration = Duration::from_secs(60);
const QUEUED_EVENTS: usize = 256;
const SESSION_MEMBER: &str = r#","sessionId":""#;

pub(super) struct KeeperSession {
    commands: mpsc::UnboundedSender<String>,
    events: broadcast::Sender<Arc<CdpMessage>>,
    state: Mutex<KeeperSessionState>,
}

#[derive(Default)]
struct KeeperSessionState {
    /// It is set once we have attached to the browser.
    id: Option<String>,
    /// That one, and those with its pages.
    all_ids: HashSet<String>,
    numbers: CallNumbers,
    waiting: HashMap<i64, oneshot::Sender<CdpMessage>>,
}

impl KeeperSession {
    /// It comes with the commands that are to be sent to the browser.
    pub fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<String>) {
        let (commands, receiver) = mpsc::unbounded_channel();
        let events = broadcast::Sender::new(QUEUED_EVENTS);
        (Arc::new(Self { commands, events, state: Mutex::default() }), receiver)
    }

    /// Nothing of the test's may have been sent yet, since this call alone is outside our session.
    pub async fn attach(&self) -> Result<(), CdpError> {
        let reply = self.call("Target.attachToBrowserTarget", json!({})).await?;
        let mut state = self.state.lock();
        state.id = reply["sessionId"].as_str().map(String::from);
        state.all_ids = state.id.iter().cloned().collect();
        Ok(())
    }

    pub fn events(&self) -> broadcast::Receiver<Arc<CdpMessage>> {
        self.events.subscribe()
    }

    pub async fn call(&self, method: &'static str, params: Value) -> Result<Value, CdpError> {
        let own_id = self.state.lock().id.clone();
        match tokio::time::timeout(TIMEOUT, self.send(own_id, method, params)).await {
            Ok(Ok(reply)) => reply.into_result(method),
            _ => Err(CdpError::Unanswered(method)),
        }
    }

    /// The reply need not be waited for.
    pub fn send(
        &self,
        session_id: Option<String>,
        method: &str,
        params: Value,
    ) -> oneshot::Receiver<CdpMessage> {
        let (sender, reply) = oneshot::channel();
        let mut state = self.state.lock();
        let (id, command) = state.numbers.command(session_id.as_deref(), method, params);
        if self.commands.send(command).is_ok() {
            state.waiting.insert(id, sender);
        }
        reply
    }

    /// Takes a message of the browser's, and returns whether it was for us.
    pub fn receive(&self, text: &str) -> bool {
        let mut state = self.state.lock();
        let is_attaching = state.id.is_none() && !state.waiting.is_empty();
        // The browser puts this member last, so the test's messages need not be parsed.
        let session_id = || text.strip_suffix("\"}")?.rsplit_once(SESSION_MEMBER).map(|(_, id)| id);
        if !is_attaching && !session_id().is_some_and(|id| state.all_ids.contains(id)) {
            return false;
        }
        let message: CdpMessage = serde_json::from_str(text).unwrap_or_default();
        if message.method == "Target.attachedToTarget" {
            state.all_ids.extend(message.params["sessionId"].as_str().map(String::from));
        }
        match message.id.and_then(|id| state.waiting.remove(&id)) {
            Some(caller) => _ = caller.send(message),
            None => _ = self.events.send(message.into()),
        }
        true
    }
}
