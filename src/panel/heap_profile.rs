//! Allocations as the Memory panel takes them: V8's `SamplingHeapProfile`, a tree of calls with their sizes.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use serde_json::json;

use super::SourceFiles;
use crate::{
    analysis::{allocations, own_code::OwnCode},
    formats::cpu_profile::WrittenCallFrame,
    model::Frame,
    table::Table,
};

/// A client's parser of JSON may give up on a deeper tree. The outermost calls are left out.
const MAX_DEPTH: usize = 50;

#[derive(Serialize)]
struct SamplingHeapProfile {
    head: AllocationNode,
    samples: Vec<HeapProfileSample>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct AllocationNode {
    call_frame: WrittenCallFrame,
    self_size: u64,
    id: usize,
    #[serde(serialize_with = "values")]
    children: BTreeMap<WrittenCallFrame, AllocationNode>,
}

impl AllocationNode {
    fn without_source(function_name: String, id: usize) -> Self {
        let call_frame = WrittenCallFrame {
            function_name,
            script_id: "0".into(),
            line_number: -1,
            ..WrittenCallFrame::default()
        };
        Self { call_frame, id, ..Self::default() }
    }
}

/// One stands for all the blocks of a stack.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct HeapProfileSample {
    size: u64,
    node_id: usize,
    ordinal: usize,
}

fn values<S: serde::Serializer>(
    children: &BTreeMap<WrittenCallFrame, AllocationNode>,
    out: S,
) -> Result<S::Ok, S::Error> {
    out.collect_seq(children.values())
}

/// The panel ranks functions by their own size, so each stack ends at the function that it counts for. A frame has
/// the line that allocated or called, which is where its link should lead.
pub(crate) fn encode(
    table: &Table,
    includes_freed: bool,
    files: &SourceFiles,
    is_for_devtools: bool,
) -> String {
    let own_code = OwnCode::of(table, std::iter::empty());
    let call_frame = |frame: &Arc<Frame>| {
        let script = files.script_named(&frame.file);
        WrittenCallFrame {
            function_name: frame.function.clone(),
            script_id: script.map_or(0, |(id, _)| id).to_string(),
            url: match script {
                Some((_, file)) if is_for_devtools => file.panel_url(),
                Some((_, file)) => file.file_url(),
                None => frame.path().into(),
            },
            line_number: i64::from(frame.nearest_line()) - 1,
            column_number: 0,
        }
    };
    let mut profile = SamplingHeapProfile {
        head: AllocationNode::without_source("(root)".into(), 1),
        samples: Vec::new(),
    };
    let mut node_count = 1;
    for stack in allocations::by_stack(table, table.allocations().map(|index| (index, ()))) {
        let size = if includes_freed { stack.bytes.allocated } else { stack.bytes.live }.bytes;
        if size == 0 {
            continue;
        }
        let frames = &stack.frames[own_code.depth_of_allocator(&stack.frames)..];
        let mut node = &mut profile.head;
        for frame in frames.iter().take(MAX_DEPTH).rev() {
            node = node.children.entry(call_frame(frame)).or_insert_with_key(|call_frame| {
                node_count += 1;
                AllocationNode {
                    call_frame: call_frame.clone(),
                    id: node_count,
                    ..AllocationNode::default()
                }
            });
        }
        node.self_size = node.self_size.saturating_add(size);
        profile.samples.push(HeapProfileSample {
            size,
            node_id: node.id,
            ordinal: profile.samples.len() + 1,
        });
    }
    // Encoding plain data into memory cannot fail.
    serde_json::to_string(&profile).unwrap_or_default()
}

pub(crate) fn profile_that_says(message: String) -> impl Serialize {
    let mut head = AllocationNode::without_source("(root)".into(), 1);
    let function = AllocationNode { self_size: 1, ..AllocationNode::without_source(message, 2) };
    head.children.insert(function.call_frame.clone(), function);
    SamplingHeapProfile { head, samples: Vec::new() }
}

/// A heap snapshot in V8's format, with a root and one object, whose class is named by the message.
pub(crate) fn snapshot_that_says(message: &str) -> String {
    let meta = json!({
        "node_fields": ["type", "name", "id", "self_size", "edge_count"],
        "node_types": [["synthetic", "object"], "string", "number", "number", "number"],
        "edge_fields": ["type", "name_or_index", "to_node"],
        "edge_types": [["property"], "string_or_number", "node"],
    });
    let header = json!({ "meta": meta, "node_count": 2, "edge_count": 1 });
    // DevTools reads the members in this order.
    format!(
        r#"{{"snapshot":{header},"nodes":[0,0,1,0,1,1,1,3,1,0],"edges":[0,1,5],"strings":{}}}"#,
        json!(["", message])
    )
}
