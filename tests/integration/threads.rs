//! Threads that idle, exit, crowd in, and trace while they are torn down.

use std::{
    cell::RefCell,
    sync::{Barrier, mpsc},
    thread,
};

use cdp_trace::{Span, instant, span};
use serde_json::json;

use crate::client::{TestServer, record};

#[test]
fn threads_and_the_process_have_names() {
    let trace = record(|| {
        cdp_trace::set_process_name("my service");
        let spawn = |work: fn()| thread::Builder::new().name("given".into()).spawn(work).unwrap();
        let threads = [
            spawn(|| instant!("test", "as spawned")),
            spawn(|| {
                cdp_trace::set_thread_name("before");
                instant!("test", "named before");
            }),
            spawn(|| {
                instant!("test", "named after");
                cdp_trace::set_thread_name("after");
            }),
        ];
        for thread in threads {
            thread.join().unwrap();
        }
    });
    let names = ["as spawned", "named before", "named after"];
    assert_eq!(
        names.map(|name| trace.thread_name(trace.one("I", name))),
        ["given", "before", "after"]
    );
    assert_eq!(trace.one("M", "process_name")["args"]["name"], "my service");
}

#[test]
fn an_idle_thread_loses_nothing_and_its_open_span_is_marked() {
    let server = TestServer::start();
    let mut client = server.connect();
    client.call("Tracing.start", json!({}));
    let (wake, sleep) = mpsc::channel::<()>();
    let (ready, is_ready) = mpsc::channel();
    let idler = thread::spawn(move || {
        let _span = span!("test", "waiting", n = 1);
        instant!("test", "last word");
        ready.send(()).unwrap();
        sleep.recv().unwrap_err();
    });
    is_ready.recv().unwrap();
    let trace = client.end();
    assert_eq!(trace.names(), ["last word", "waiting"]);
    assert_eq!(trace.one("X", "waiting")["args"], json!({ "n": 1, "unfinished": true }));

    client.call("Tracing.start", json!({}));
    drop(wake);
    idler.join().unwrap();
    assert_eq!(client.end().names(), [""; 0]);
}

#[test]
fn more_threads_in_turn_than_there_are_rings_lose_nothing() {
    const THREADS: usize = 3000;
    let trace = record(|| {
        for n in 0..THREADS {
            thread::spawn(move || std::mem::forget(span!("test", "short", n = n))).join().unwrap();
        }
    });
    let spans = trace.all("X", "short");
    assert!(spans.iter().map(|span| span["args"]["n"].as_u64().unwrap() as usize).eq(0..THREADS));
    assert!(!trace.data_loss);
}

#[test]
fn more_threads_at_once_than_there_are_rings_are_counted() {
    const THREADS: usize = 1100;
    let trace = record(|| {
        let barrier = Barrier::new(THREADS);
        thread::scope(|scope| {
            let threads = (0..THREADS).map(|_| {
                let work = || (instant!("crowd", "here"), barrier.wait());
                thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, work).unwrap()
            });
            // Unlike the end of the scope, joining waits until the rings have been given back.
            for thread in threads.collect::<Vec<_>>() {
                drop(thread.join());
            }
        });
    });
    assert_eq!(trace.one("I", "data_loss")["args"]["cause"], "no_thread_ring");
    assert_eq!(trace.all("I", "here").len() + trace.lost("crowd") as usize, THREADS);
    assert!(trace.data_loss);
}

#[test]
fn thread_local_destructors_can_trace() {
    struct Farewell(RefCell<Span>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            let _span = span!("test", "farewell");
            drop(self.0.take());
            instant!("test", "goodbye");
        }
    }
    thread_local! {
        static FIRST: Farewell = Farewell(RefCell::default());
        static LAST: Farewell = Farewell(RefCell::default());
    }
    let trace = record(|| {
        let work = || {
            // One is destroyed before the probe's own hook and one after, whatever the order.
            FIRST.with(|first| *first.0.borrow_mut() = span!("test", "kept"));
            LAST.with(|_| ());
        };
        thread::Builder::new().name("leaver".into()).spawn(work).unwrap().join().unwrap();
    });
    // If it ends before the hook has run, it overlaps a farewell, and so is written as an async span.
    let kept = [trace.all("X", "kept"), trace.all("b", "kept")].concat();
    let events = [trace.all("X", "farewell"), trace.all("I", "goodbye"), kept];
    assert_eq!(events.each_ref().map(Vec::len), [2, 2, 1]);
    assert!(events.concat().iter().all(|event| trace.thread_name(event) == "leaver"));
}
