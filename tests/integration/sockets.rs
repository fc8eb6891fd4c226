//! How WebSockets are kept alive, and how they close.

use std::{io::Write, sync::mpsc};

use serde_json::json;
use tungstenite::{
    Message,
    protocol::frame::{
        Frame,
        coding::{Data, OpCode},
    },
};

use crate::client::{Client, TestServer};

/// A client's and a producer's.
fn both_kinds(server: &TestServer) -> [Client; 2] {
    let producer_url = format!("ws://{}/events?target=a", server.server.local_addr());
    [server.connect(), Client::connect(&producer_url)]
}

#[test]
fn an_oversized_message_gets_its_error_and_then_1009() {
    let server = TestServer::start();
    for mut client in both_kinds(&server) {
        // It is still being sent when it is refused.
        client.socket.send(" ".repeat(65 << 20).into()).unwrap();
        assert!(client.receive_text().contains("The limit is"));
        assert_eq!(client.close_code(), 1009);
    }
}

#[test]
fn text_that_is_not_utf8_closes_with_1007_and_a_bad_frame_with_1002() {
    let server = TestServer::start();
    for mut client in both_kinds(&server) {
        let frame = Frame::message(vec![0xff], OpCode::Data(Data::Text), true);
        client.socket.send(Message::Frame(frame)).unwrap();
        assert!(client.receive_text().contains("UTF-8"));
        assert_eq!(client.close_code(), 1007);
    }
    for mut client in both_kinds(&server) {
        let unmasked_frame = [0x81, 0];
        client.socket.get_mut().write_all(&unmasked_frame).unwrap();
        assert!(client.receive_text().contains("error"));
        assert_eq!(client.close_code(), 1002);
    }
}

#[test]
fn a_message_may_come_in_fragments_with_pings_between_them() {
    let server = TestServer::start();
    let mut client = server.connect();
    // The second is large, and the third shows that the socket goes on after that.
    for padding in [0, 100_000, 0] {
        let command = json!({ "id": 7, "method": "Browser.getVersion", "é": " ".repeat(padding) });
        let command = command.to_string().into_bytes();
        let inside_character = command.iter().position(|byte| !byte.is_ascii()).unwrap() + 1;
        let (first, last) = command.split_at(inside_character);
        for (bytes, kind, is_final) in
            [(first, Data::Text, false), (&[], Data::Continue, false), (last, Data::Continue, true)]
        {
            if is_final {
                client.socket.send(Message::Ping("there?".into())).unwrap();
                assert_eq!(client.socket.read().unwrap(), Message::Pong("there?".into()));
            }
            let frame = Frame::message(bytes.to_vec(), OpCode::Data(kind), is_final);
            client.socket.send(Message::Frame(frame)).unwrap();
        }
        let reply = client.receive_text();
        assert!(reply.contains(r#""id":7"#), "{reply:.200}");
    }
}

#[test]
fn fragments_count_together_against_the_limit() {
    let server = TestServer::start();
    let mut client = server.connect();
    for kind in [Data::Text, Data::Continue] {
        let frame = Frame::message(vec![b' '; 9 << 20], OpCode::Data(kind), false);
        client.socket.send(Message::Frame(frame)).unwrap();
    }
    assert!(client.receive_text().contains("The limit is"));
    assert_eq!(client.close_code(), 1009);
}

#[test]
fn a_stray_fragment_or_an_illegal_close_code_closes_with_1002() {
    let server = TestServer::start();
    let mut client = server.connect();
    let stray = Frame::message(vec![b' '], OpCode::Data(Data::Continue), true);
    client.socket.send(Message::Frame(stray)).unwrap();
    assert!(client.receive_text().contains("error"));
    assert_eq!(client.close_code(), 1002);

    let mut client = server.connect();
    let close_with_1005 = [0x88, 0x82, 0, 0, 0, 0, 0x03, 0xed];
    client.socket.get_mut().write_all(&close_with_1005).unwrap();
    assert_eq!(client.close_code(), 1002);
}

#[test]
fn a_shutdown_closes_with_1001() {
    let server = TestServer::start();
    let clients = both_kinds(&server);
    drop(server);
    assert_eq!(clients.map(|mut client| client.close_code()), [1001; 2]);
}

#[test]
fn a_ping_is_answered_while_a_command_runs() {
    let server = TestServer::start();
    let (release, released) = mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let _provider = cdp_trace::register_memory_provider("stuck", move || {
        _ = released.lock().unwrap().recv();
        0
    });
    let mut client = server.connect();
    client.call("Tracing.start", json!({ "categories": "disabled-by-default-memory-infra" }));
    let command = json!({ "id": 0, "method": "Tracing.requestMemoryDump" });
    client.socket.send(command.to_string().into()).unwrap();
    client.socket.send(Message::Ping("there?".into())).unwrap();
    assert_eq!(client.socket.read().unwrap(), Message::Pong("there?".into()));
    drop(release);
    assert!(client.receive_text().contains("dumpGuid"));
}
