//! Reads what our library has logged in a test program.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    mem::offset_of,
    ops::Range,
};

use bytemuck::pod_read_unaligned;
use foldhash::HashMap;

use self::format::{ANSWERED, LogRecord, PRINTED, SENT, THREAD_BEGAN, THREAD_ENDED, THREAD_NAMED};
use crate::{
    sources::suite::{SuiteNews, SuiteSubject},
    table::http_keys::method_and_url_in,
};

#[path = "../../../preload/test_log.rs"]
mod format;

pub(super) struct Log {
    pub pid: u32,
    pub time_ns: Range<u64>,
    /// In the order of their creation.
    pub threads: Vec<LoggedThread>,
    pub requests: Vec<SuiteNews>,
    /// What the harness printed.
    pub output: Vec<u8>,
}

pub(super) struct LoggedThread {
    pub tid: u32,
    pub creator: u32,
    /// Its first name, of which the kernel keeps 15 bytes.
    pub name: Vec<u8>,
    pub start_ns: u64,
    pub end_ns: Option<u64>,
}

impl Log {
    pub fn read(mut file: File, pid: u32, time_ns: Range<u64>) -> io::Result<Self> {
        let mut all = Vec::new();
        file.read_to_end(&mut all)?;
        let mut rest = &all[..];
        let (mut threads, mut places) = (BTreeMap::new(), HashMap::default());
        let mut unanswered = HashMap::<u32, (LogRecord, Vec<u8>)>::default();
        let (mut requests, mut output) = (Vec::new(), Vec::new());
        while let Some((record, bytes)) = split_record(&mut rest) {
            let LogRecord { ns, tid, numbers: [first, second], .. } = record;
            match (record.kind, places.get(&tid).and_then(|place| threads.get_mut(place))) {
                (THREAD_BEGAN, _) => {
                    places.insert(tid, second);
                    threads.insert(
                        second,
                        LoggedThread {
                            tid,
                            creator: first,
                            name: Vec::new(),
                            start_ns: ns,
                            end_ns: None,
                        },
                    );
                }
                (THREAD_NAMED, Some(thread)) if thread.name.is_empty() => {
                    thread.name = bytes.into()
                }
                (THREAD_ENDED, Some(thread)) => thread.end_ns = Some(ns),
                (SENT, _) => {
                    let request = unanswered.entry(first).or_insert((record, Vec::new()));
                    // The descriptor is now another connection's.
                    if request.0.numbers != record.numbers {
                        *request = (record, Vec::new());
                    }
                    request.1.extend(bytes);
                }
                (ANSWERED, _) => requests.extend(
                    unanswered
                        .remove(&first)
                        .and_then(|(sent, text)| request(pid, &sent, &text, ns)),
                ),
                (PRINTED, _) => output.extend(bytes),
                _ => {}
            }
        }
        Ok(Self { pid, time_ns, threads: threads.into_values().collect(), requests, output })
    }
}

fn split_record<'a>(log: &mut &'a [u8]) -> Option<(LogRecord, &'a [u8])> {
    let head = log.split_off(..size_of::<LogRecord>())?;
    let record = LogRecord {
        ns: pod_read_unaligned(&head[offset_of!(LogRecord, ns)..][..8]),
        kind: pod_read_unaligned(&head[offset_of!(LogRecord, kind)..][..4]),
        tid: pod_read_unaligned(&head[offset_of!(LogRecord, tid)..][..4]),
        numbers: pod_read_unaligned(&head[offset_of!(LogRecord, numbers)..][..8]),
        byte_count: pod_read_unaligned(&head[offset_of!(LogRecord, byte_count)..][..8]),
    };
    Some((record, log.split_off(..record.byte_count as usize)?))
}

fn request(pid: u32, sent: &LogRecord, text: &[u8], end_ns: u64) -> Option<SuiteNews> {
    let text = String::from_utf8_lossy(text);
    let (method, rest) = method_and_url_in(&text)?;
    let url = rest.split_whitespace().next()?.chars().take(1000).collect();
    let subject =
        SuiteSubject::Request { method: method.into(), url, port: sent.numbers[1] as u16 };
    Some(SuiteNews { pid, threads: vec![sent.tid], start_ns: sent.ns, end_ns, subject })
}
