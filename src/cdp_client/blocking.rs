//! A client that makes one call at a time, on its caller's thread.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::message::{CallNumbers, CdpError, CdpMessage};

pub(crate) trait Transport {
    type Body;

    fn send(&mut self, command: String) -> Result<(), CdpError>;

    /// Gives `None` if nothing has come for a while. Calls can time out only if it does so.
    fn receive(&mut self) -> Result<Option<CdpMessage<Self::Body>>, CdpError>;
}

pub(crate) struct CdpClient<T> {
    transport: T,
    numbers: CallNumbers,
    /// Once it is set, commands go to that attachment.
    pub session_id: Option<String>,
}

impl<T: Transport> CdpClient<T> {
    pub fn new(transport: T) -> Self {
        Self { transport, numbers: CallNumbers::default(), session_id: None }
    }

    /// Returns the command's id, without waiting for its reply.
    pub fn send(&mut self, method: &str, params: impl Serialize) -> Result<i64, CdpError> {
        let (id, command) = self.numbers.command(self.session_id.as_deref(), method, params);
        self.transport.send(command).map(|()| id)
    }

    /// The next event, or reply to a command that was only [sent](Self::send).
    pub fn receive(&mut self) -> Result<Option<CdpMessage<T::Body>>, CdpError> {
        self.transport.receive()
    }

    /// `meanwhile` gets the messages that come before the reply.
    pub fn call(
        &mut self,
        method: &'static str,
        params: impl Serialize,
        timeout: Duration,
        mut meanwhile: impl FnMut(CdpMessage<T::Body>),
    ) -> Result<T::Body, CdpError> {
        let (id, command) = self.numbers.command(self.session_id.as_deref(), method, params);
        // If the other end has gone, its last events may still be there to read.
        let sent = self.transport.send(command);
        let asked = Instant::now();
        while asked.elapsed() < timeout {
            match self.receive()? {
                Some(reply) if reply.answers(id) => return reply.into_result(method),
                Some(other) => meanwhile(other),
                None if let Err(error) = sent => return Err(error),
                None => {}
            }
        }
        Err(CdpError::Unanswered(method))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use serde_json::{Value, json};

    use super::*;

    /// It has these messages for us, whatever it is sent.
    struct ScriptedTransport {
        messages: VecDeque<Value>,
        has_hung_up: bool,
    }

    impl Transport for ScriptedTransport {
        type Body = Value;

        fn send(&mut self, _: String) -> Result<(), CdpError> {
            if self.has_hung_up { Err(CdpError::HungUp) } else { Ok(()) }
        }

        fn receive(&mut self) -> Result<Option<CdpMessage>, CdpError> {
            Ok(self.messages.pop_front().map(serde_json::from_value).transpose()?)
        }
    }

    /// Makes a call whose id is 2. Returns its outcome in words, and how many messages came first.
    fn call_with(messages: &[Value], has_hung_up: bool) -> (String, usize) {
        let messages = messages.iter().cloned().collect();
        let mut client = CdpClient::new(ScriptedTransport { messages, has_hung_up });
        _ = client.send("A.first", ());
        let mut count = 0;
        let outcome = client.call("A.second", (), Duration::from_millis(500), |_| count += 1);
        (outcome.map_or_else(|error| error.to_string(), |result| result.to_string()), count)
    }

    #[test]
    fn a_call_gets_its_own_reply_and_passes_on_what_came_first() {
        let messages = [
            json!({ "id": 1, "error": { "message": "no" } }),
            json!({ "method": "A.happened" }),
            json!({ "id": 2, "result": 7 }),
        ];
        assert_eq!(call_with(&messages, false), ("7".into(), 2));
    }

    #[test]
    fn a_call_fails_on_a_refusal_even_without_its_id() {
        for id in [json!(2), Value::Null] {
            let refusal = json!({ "id": id, "error": { "message": "no" } });
            assert_eq!(call_with(&[refusal], false), ("it refused A.second: no".into(), 0));
        }
    }

    #[test]
    fn a_call_without_a_reply_ends() {
        let event = [json!({ "method": "A.happened" })];
        assert_eq!(call_with(&event, false), ("it did not answer A.second".into(), 1));
        assert_eq!(call_with(&event, true), ("it has hung up".into(), 1));
    }
}
