//! Tracy records only while a viewer is connected, so a stand-in reads and discards its stream.
//! Its queue has no limit, so it loses nothing.

use std::{
    io::{self, Write},
    net::{Ipv4Addr, TcpStream},
    thread,
    time::Duration,
};

use tracy_client::{Client, span};

use crate::{Subject, floor::repeat, subjects::text};

const PROTOCOL_VERSION: u32 = 83;

pub fn set_up() -> Subject {
    let port = std::env::var("TRACY_PORT").expect("TRACY_PORT").parse().unwrap();
    Client::start();
    let pause = || thread::sleep(Duration::from_millis(10));
    let connect = |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).inspect_err(|_| pause()).ok();
    let mut viewer = (0..1000).find_map(connect).expect("Tracy is not listening");
    viewer.write_all(&[&b"TracyPrf"[..], &PROTOCOL_VERSION.to_le_bytes()].concat()).unwrap();
    thread::spawn(move || io::copy(&mut viewer, &mut io::sink()));
    assert!(
        (0..1000).inspect(|_| pause()).any(|_| Client::is_connected()),
        "Tracy refused the viewer"
    );
    Subject {
        plain: || repeat(|_| drop(span!("span", 0))),
        args: || {
            let text = text();
            repeat(|n| {
                let span = span!("span", 0);
                span.emit_value(n);
                span.emit_text(text);
            });
        },
        delivered: Box::new(|| (!Client::is_connected()).then_some(0)),
    }
}
