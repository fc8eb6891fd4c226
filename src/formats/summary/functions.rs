//! The functions that stack samples were most often in.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    event::{args::name_hash, stack},
    timeline::Event,
};

const LISTED: usize = 25;
const MAX_DEPTH: usize = 1024;
const MAX_NODES: usize = 1 << 21;
/// V8's names for time that is not in a function.
const NOT_FUNCTIONS: [&str; 3] = ["(root)", "(idle)", "(program)"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FunctionRow {
    pub name: String,
    /// Its file and line, or else its binary.
    pub location: String,
    pub self_samples: u64,
    pub total_samples: u64,
    pub self_percent: f64,
    pub total_percent: f64,
}

#[derive(Default)]
pub(super) struct Functions {
    indexes: HashMap<(String, String), usize>,
    /// Each with the last sample that counted it, which recursion would do again.
    rows: Vec<(FunctionRow, u64)>,
    samples: u64,
    /// Our own functions, by producer and site.
    sites: HashMap<(u64, u32), usize>,
    /// Of JSON profiles, by pid, profile and id.
    nodes: HashMap<(u32, u64, u64), Node>,
}

/// Its parent, and its function.
type Node = (Option<u64>, Option<usize>);

impl Functions {
    pub fn add_sample(&mut self, event: &Event) {
        let stack = Vec::from_iter(event.stack().1.map(|(id, site)| {
            let key = (event.producer.get(), id.get());
            self.sites.get(&key).copied().unwrap_or_else(|| {
                let index = self.index(&site.name, stack::path(site), site.line.into());
                *self.sites.entry(key).or_insert(index)
            })
        }));
        self.count(&stack);
    }

    /// For a `ProfileChunk`, from a file or a browser.
    pub fn add_chunk(&mut self, pid: u32, json: &str) {
        let event: Value = serde_json::from_str(json).unwrap_or_default();
        let id = name_hash(&event["id"].to_string());
        let list = |key| event["args"]["data"]["cpuProfile"][key].as_array().into_iter().flatten();
        for node in list("nodes").take(MAX_NODES.saturating_sub(self.nodes.len())) {
            let (frame, text) =
                (&node["callFrame"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
            let (name, line) = (
                text(&frame["functionName"]),
                frame["lineNumber"].as_u64().map_or(0, |it| it.saturating_add(1)),
            );
            let name = if name.is_empty() { "(anonymous)" } else { &name };
            let function = (!NOT_FUNCTIONS.contains(&name))
                .then(|| self.index(name, text(&frame["url"]).trim_start_matches("file://"), line));
            self.nodes.insert(
                (pid, id, node["id"].as_u64().unwrap_or(0)),
                (node["parent"].as_u64(), function),
            );
        }
        for leaf in list("samples").filter_map(Value::as_u64) {
            let node = |node| self.nodes.get(&(pid, id, node));
            let nodes = std::iter::successors(node(leaf), |(parent, _)| node((*parent)?));
            let stack = Vec::from_iter(nodes.take(MAX_DEPTH).map_while(|&(_, function)| function));
            self.count(&stack);
        }
    }

    fn index(&mut self, name: &str, path: &str, line: u64) -> usize {
        let location = if line == 0 { path.into() } else { format!("{path}:{line}") };
        *self.indexes.entry((name.into(), location)).or_insert_with_key(|(name, location)| {
            self.rows.push((
                FunctionRow {
                    name: name.clone(),
                    location: location.clone(),
                    ..FunctionRow::default()
                },
                0,
            ));
            self.rows.len() - 1
        })
    }

    /// The innermost comes first.
    fn count(&mut self, stack: &[usize]) {
        let Some(&leaf) = stack.first() else { return };
        self.samples += 1;
        self.rows[leaf].0.self_samples += 1;
        for &function in stack {
            let (row, last) = &mut self.rows[function];
            row.total_samples += u64::from(std::mem::replace(last, self.samples) != self.samples);
        }
    }

    pub fn into_rows(self) -> Vec<FunctionRow> {
        let percent = |samples| (samples as f64 * 1000.0 / self.samples as f64).round() / 10.0;
        let mut rows = Vec::from_iter(
            self.rows.into_iter().map(|(row, _)| row).filter(|row| row.total_samples > 0),
        );
        rows.sort_by_key(|row| std::cmp::Reverse((row.self_samples, row.total_samples)));
        rows.truncate(LISTED);
        for row in &mut rows {
            (row.self_percent, row.total_percent) =
                (percent(row.self_samples), percent(row.total_samples));
        }
        rows
    }
}
