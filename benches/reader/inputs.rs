//! Large files in the formats that cdp-trace does not write itself.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use crate::short_events::{self, scattered_us};

/// Writes `piece` for 0, 1, 2 and so on, until there are that many bytes. Returns how many it took.
fn repeat(out: &mut impl Write, bytes: usize, mut piece: impl FnMut(u64) -> Vec<u8>) -> u64 {
    let (mut written, mut count) = (0, 0);
    while written < bytes {
        let piece = piece(count);
        out.write_all(&piece).unwrap();
        written += piece.len();
        count += 1;
    }
    count
}

fn create(path: &Path) -> BufWriter<File> {
    BufWriter::new(File::create(path).unwrap())
}

pub fn trace_event(path: &Path, bytes: usize) {
    repeat(&mut create(path), bytes, |n| short_events::request(n).into());
}

/// The name, the id, the parent's id, the start and the end of a request's two spans.
fn otlp_spans(n: u64) -> [(&'static str, u64, u64, u64, u64); 2] {
    let ns = scattered_us(n) * 1000;
    [("query", 2, 1, ns + 10_000, ns + 60_000), ("request", 1, 0, ns, ns + 90_000)]
}

pub fn otlp_json(path: &Path, bytes: usize) {
    repeat(&mut create(path), bytes, |n| {
        let spans = otlp_spans(n).map(|(name, id, parent, start, end)| {
            format!(
                r#"{{"traceId":"{:032x}","spanId":"{id:016x}","parentSpanId":"{parent:016x}","name":"{name}","startTimeUnixNano":"{start}","endTimeUnixNano":"{end}"}}"#,
                n + 1
            )
        });
        format!(
            "{{\"resourceSpans\":[{{\"scopeSpans\":[{{\"spans\":[{}]}}]}}]}}\n",
            spans.join(",")
        )
        .into()
    });
}

pub fn otlp_protobuf(path: &Path, bytes: usize) {
    let field = |number, content: Vec<u8>| {
        let mut encoded = Vec::new();
        prost::encoding::bytes::encode(number, &content, &mut encoded);
        encoded
    };
    repeat(&mut create(path), bytes, |n| {
        let spans = otlp_spans(n).map(|(name, id, parent, start, end)| {
            let trace_id = u128::from(n + 1).to_be_bytes();
            let mut span = [
                field(1, trace_id.into()),
                field(2, id.to_be_bytes().into()),
                field(4, parent.to_be_bytes().into()),
                field(5, name.into()),
            ]
            .concat();
            prost::encoding::fixed64::encode(7, &start, &mut span);
            prost::encoding::fixed64::encode(8, &end, &mut span);
            field(2, span)
        });
        field(1, field(2, spans.concat()))
    });
}

/// A thousand functions, in stacks up to ten deep.
pub fn cpuprofile(path: &Path, bytes: usize) {
    const NODES: u64 = 1000;
    let node = |id: u64| {
        let children: Vec<_> =
            [2 * id, 2 * id + 1].into_iter().filter(|&child| child <= NODES).collect();
        format!(r#"{{"id":{id},"callFrame":{{"functionName":"f{id}"}},"children":{children:?}}}"#)
    };
    let mut out = create(path);
    write!(
        out,
        r#"{{"nodes":[{}],"startTime":0,"samples":[1"#,
        (1..=NODES).map(node).collect::<Vec<_>>().join(",")
    )
    .unwrap();
    let count = repeat(&mut out, bytes * 4 / 9, |n| format!(",{}", n % NODES + 1).into());
    write!(out, r#"],"timeDeltas":[1000"#).unwrap();
    for _ in 0..count {
        write!(out, ",1000").unwrap();
    }
    write!(out, "]}}").unwrap();
}
