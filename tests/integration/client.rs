//! A server for one test, and a blocking CDP client.

use std::{
    collections::VecDeque,
    net::TcpStream,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde_json::{Value, json};
use tungstenite::{Message, WebSocket};

use crate::trace::Trace;

/// Only there to turn a hang into a failure.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct TestServer {
    pub server: cdp_trace::Server,
    _turn: MutexGuard<'static, ()>,
}

impl TestServer {
    /// Tests take turns, because the process has one probe.
    pub fn start() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        Self { server: cdp_trace::serve("127.0.0.1:0").unwrap(), _turn }
    }

    pub fn connect(&self) -> Client {
        Client::connect(&self.server.websocket_url())
    }
}

/// What `work` records with these parameters.
pub fn record_with(params: Value, work: impl FnOnce()) -> Trace {
    let server = TestServer::start();
    let mut client = server.connect();
    client.call("Tracing.start", params);
    work();
    client.end()
}

pub fn record(work: impl FnOnce()) -> Trace {
    record_with(json!({}), work)
}

pub struct Client {
    pub socket: WebSocket<TcpStream>,
    /// The `sessionId` that commands are sent with.
    pub attachment: Option<Value>,
    /// Those that arrived while a reply was awaited.
    pub events: VecDeque<Value>,
    last_id: u64,
}

impl Client {
    pub fn connect(url: &str) -> Self {
        let stream = TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let (socket, _) = tungstenite::client(url, stream).unwrap();
        Self { socket, attachment: None, events: VecDeque::new(), last_id: 0 }
    }

    pub fn receive_text(&mut self) -> String {
        self.socket.read().unwrap().into_text().unwrap().to_string()
    }

    /// The code that the server closes the socket with, which must be the next thing that it does.
    #[track_caller]
    pub fn close_code(&mut self) -> u16 {
        match self.socket.read().unwrap() {
            Message::Close(Some(frame)) => frame.code.into(),
            other => panic!("{other:?}"),
        }
    }

    /// Sends a message as it is, and returns the next reply.
    pub fn raw(&mut self, message: impl Into<Message>) -> Value {
        self.socket.send(message.into()).unwrap();
        loop {
            let message: Value = serde_json::from_str(&self.receive_text()).unwrap();
            if message.get("method").is_none() {
                return message;
            }
            self.events.push_back(message);
        }
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(attachment) = &self.attachment {
            command["sessionId"] = attachment.clone();
        }
        let reply = self.raw(command.to_string());
        assert_eq!(reply["id"], self.last_id);
        reply
    }

    pub fn try_call(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let mut reply = self.send(method, params);
        reply.get_mut("result").map(Value::take).ok_or_else(|| reply["error"].take())
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap()
    }

    #[track_caller]
    pub fn error(&mut self, method: &str, params: Value) -> Value {
        self.try_call(method, params).unwrap_err()
    }

    pub fn next_event(&mut self) -> Value {
        let queued = self.events.pop_front();
        queued.unwrap_or_else(|| serde_json::from_str(&self.receive_text()).unwrap())
    }

    /// The params of the next such event. Others are passed over.
    pub fn wait_for(&mut self, method: &str) -> Value {
        let mut events = std::iter::repeat_with(|| self.next_event());
        events.find(|event| event["method"] == method).unwrap()["params"].take()
    }

    /// Ends a trace that is delivered as events.
    pub fn end(&mut self) -> Trace {
        self.call("Tracing.end", json!({}));
        self.collect()
    }

    pub fn collect(&mut self) -> Trace {
        let mut events = Vec::new();
        loop {
            let mut message = self.next_event();
            let mut params = message["params"].take();
            match message["method"].as_str().unwrap() {
                "Tracing.dataCollected" => events.append(params["value"].as_array_mut().unwrap()),
                "Tracing.tracingComplete" => {
                    return Trace { events, data_loss: params["dataLossOccurred"] == true };
                }
                _ => continue,
            }
            assert_eq!(message.get("sessionId"), self.attachment.as_ref());
        }
    }

    /// Ends a trace that is delivered as a stream, and returns its handle.
    pub fn end_stream(&mut self) -> Value {
        self.call("Tracing.end", json!({}));
        self.wait_for("Tracing.tracingComplete")["stream"].take()
    }

    pub fn read_text(&mut self, handle: &Value, size: Option<usize>) -> String {
        let reads = std::iter::repeat_with(|| {
            self.call("IO.read", json!({ "handle": handle, "size": size }))
        });
        reads
            .take_while(|piece| piece["eof"] == false)
            .map(|piece| piece["data"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Attaches to a target, and sends later commands there.
    pub fn attach(&mut self, target: &str) -> Value {
        let params = json!({ "targetId": target, "flatten": true });
        let id = self.call("Target.attachToTarget", params)["sessionId"].take();
        self.attachment = Some(id.clone());
        id
    }
}

/// Waits for something that the server does in its own time.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(std::time::Instant::now() < deadline, "this did not come true in {WAIT_TIMEOUT:?}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
