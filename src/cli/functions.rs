//! Sampled functions as tables: where the program's own code computes, where it waits, and where it allocates.

use std::{cmp::Reverse, iter::once};

use foldhash::HashSet;

use super::{table, units};
use crate::{
    analysis::{
        own_code::WaitKind,
        select::NO_VALUE,
        summary::{FunctionBytes, FunctionRow, LineBytes},
    },
    model::{Frame, frame_origin::path_in_package},
};

const DEFAULT_ROWS: usize = 10;
/// By default a list ends at a row that is this many times shorter than its first.
const MAX_RATIO: u64 = 200;
/// A leak may be small beside a spike.
const MAX_BYTES_RATIO: u64 = 2000;
const OUTSIDE_OWN_CODE: &str = "(outside its own code)";
/// Every package has a file of such a name, so its folder is shown too.
const COMMON_FILE_STEMS: [&str; 5] = ["__init__", "index", "lib", "main", "mod"];

/// Each table has its heading first.
pub(super) struct FunctionTables<'a> {
    rows: &'a [FunctionRow],
    /// Those that the rows are split by.
    keys: &'a [String],
    /// With it, the functions that are not the program's own are listed too.
    top: Option<usize>,
    /// Those in which any time is charged to an own function.
    own_processes: HashSet<&'a str>,
}

impl<'a> FunctionTables<'a> {
    pub fn new(rows: &'a [FunctionRow], keys: &'a [String], top: Option<usize>) -> Self {
        let charged = rows.iter().filter(|row| row.own_cpu_ns > 0 || row.own_waiting_ns > 0);
        Self { rows, keys, top, own_processes: charged.map(|row| row.process.as_str()).collect() }
    }

    /// Those that have any rows.
    pub fn all(&self) -> Vec<Vec<Vec<String>>> {
        let shows_others = self.top.is_some() || self.own_processes.is_empty();
        let tables = [
            Some(self.computing()),
            Some(self.waiting()),
            Some(self.allocating()),
            shows_others.then(|| self.others()),
        ];
        tables.into_iter().flatten().filter(|table| table.len() > 1).collect()
    }

    pub fn computing(&self) -> Vec<Vec<String>> {
        let of_program =
            || self.rows.iter().filter(|row| self.own_processes.contains(row.process.as_str()));
        let cpu_ns = sum(of_program().map(|row| row.self_ns));
        let figures =
            |ns: u64| vec![units::time(ns), format!("{:.1}%", ns as f64 * 100.0 / cpu_ns as f64)];
        let names_process = self.own_processes.len() > 1;
        let mut lines = vec![self.heading(
            "computes in",
            names_process,
            &["cpu", "share", "with callees", "where"],
        )];
        for row in self.longest(|row| row.own_cpu_ns) {
            let rest = vec![units::time(row.total_ns), place_of(row, row.line)];
            lines.push([self.labels(row, names_process), figures(row.own_cpu_ns), rest].concat());
        }
        // With these two, the rows of all the functions add up to the CPU time of the program's processes.
        let unsampled_ns =
            sum(of_program().filter(|row| row.name == Frame::UNSAMPLED).map(|row| row.self_ns));
        let charged_ns = sum(of_program().map(|row| row.own_cpu_ns));
        let outside_ns = cpu_ns.saturating_sub(charged_ns).saturating_sub(unsampled_ns);
        for (name, ns) in [(OUTSIDE_OWN_CODE, outside_ns), (Frame::UNSAMPLED, unsampled_ns)] {
            if ns > 0 {
                let blanks = |count| vec![String::new(); count];
                let labels = blanks(self.keys.len() + usize::from(names_process));
                lines.push([vec![name.into()], labels, figures(ns), blanks(2)].concat());
            }
        }
        lines
    }

    fn waiting(&self) -> Vec<Vec<String>> {
        let names_process = self.own_processes.len() > 1;
        let line = |row: &FunctionRow| {
            let wait = row.longest_wait?;
            let figures = vec![
                units::time(row.own_waiting_ns),
                wait_noun(wait.kind).into(),
                place_of(row, wait.line),
            ];
            Some([self.labels(row, names_process), figures].concat())
        };
        let heading = self.heading("waits in", names_process, &["waiting", "mostly for", "where"]);
        once(heading).chain(self.longest(|row| row.own_waiting_ns).filter_map(line)).collect()
    }

    /// A row for each line. Half of them go to the lines that hold most, and half to those that allocate most.
    fn allocating(&self) -> Vec<Vec<String>> {
        let mut lines: Vec<_> = self
            .rows
            .iter()
            .flat_map(|row| row.lines.iter().map(move |line| (row, *line)))
            .collect();
        let mut outside = FunctionBytes::default();
        if self.top.is_none() && lines.iter().any(|(row, _)| row.own) {
            let own_processes: HashSet<_> =
                lines.iter().filter(|(row, _)| row.own).map(|(row, _)| &row.process).collect();
            for (row, line) in lines.extract_if(.., |(row, _)| !row.own) {
                if own_processes.contains(&row.process) {
                    outside.add(line.bytes);
                }
            }
        }
        let count = self.top.unwrap_or(DEFAULT_ROWS);
        lines.sort_by_key(|(_, line)| Reverse(line.bytes.weight()));
        let most_held = lines.first().map_or(0, |(_, line)| line.bytes.weight().0);
        let most_allocated =
            lines.iter().map(|(_, line)| line.bytes.allocated_bytes).max().unwrap_or(0);
        lines.retain(|(_, LineBytes { bytes, .. })| {
            self.top.is_some()
                || bytes.weight().0 > most_held / MAX_BYTES_RATIO
                || bytes.allocated_bytes > most_allocated / MAX_RATIO
        });
        let held_count = count.div_ceil(2).min(lines.len());
        lines[held_count..].sort_by_key(|(_, line)| Reverse(line.bytes.allocated_bytes));
        lines.truncate(count);

        let names_process = lines.iter().any(|(row, _)| row.process != lines[0].0.process);
        let sizes = |it: FunctionBytes| {
            [it.allocated_bytes, it.peak_bytes, it.live_bytes].map(units::size).to_vec()
        };
        let mut cells = vec![self.heading(
            "allocates in",
            names_process,
            &["allocated", "at the peak", "at the end", "where"],
        )];
        for (row, LineBytes { line, bytes }) in lines {
            cells.push(
                [self.labels(row, names_process), sizes(bytes), vec![place_of(row, line)]].concat(),
            );
        }
        if outside.allocated_bytes > 0 {
            let labels = vec![String::new(); self.keys.len() + usize::from(names_process)];
            cells.push(
                [vec![OUTSIDE_OWN_CODE.into()], labels, sizes(outside), vec![String::new()]]
                    .concat(),
            );
        }
        cells
    }

    /// The time of most of these is also in the first table, as that of their callers.
    pub fn others(&self) -> Vec<Vec<String>> {
        let line = |row: &FunctionRow| {
            let times = [row.self_ns, row.total_ns, row.waiting_ns].map(units::time);
            [self.labels(row, true), times.into(), vec![place_of(row, row.line)]].concat()
        };
        let is_sampled =
            |row: &&FunctionRow| row.total_ns > 0 || row.waiting_ns > 0 || row.lines.is_empty();
        let others = self
            .rows
            .iter()
            .filter(is_sampled)
            .filter(|row| row.own_cpu_ns == 0 && row.own_waiting_ns == 0);
        let heading =
            self.heading("other function", true, &["self", "with callees", "waiting", "where"]);
        once(heading).chain(others.take(self.top.unwrap_or(DEFAULT_ROWS)).map(line)).collect()
    }

    fn longest(&self, time_ns: fn(&FunctionRow) -> u64) -> impl Iterator<Item = &'a FunctionRow> {
        let mut rows: Vec<_> = self.rows.iter().filter(|row| time_ns(row) > 0).collect();
        rows.sort_by_key(|row| Reverse(time_ns(row)));
        if let (None, Some(first)) = (self.top, rows.first()) {
            let least_ns = time_ns(first) / MAX_RATIO;
            rows.retain(|row| time_ns(row) >= least_ns);
        }
        rows.into_iter().take(self.top.unwrap_or(DEFAULT_ROWS))
    }

    fn heading(&self, first: &str, names_process: bool, figures: &[&str]) -> Vec<String> {
        let keys = self.keys.iter().map(String::as_str).chain(names_process.then_some("process"));
        table::heading(&once(first).chain(keys).chain(figures.iter().copied()).collect::<Vec<_>>())
    }

    fn labels(&self, row: &FunctionRow, names_process: bool) -> Vec<String> {
        let values = self.keys.iter().map(|key| row.by[key].as_deref().unwrap_or(NO_VALUE).into());
        once(row.name.clone())
            .chain(values)
            .chain(names_process.then(|| row.process.clone()))
            .collect()
    }
}

fn sum(times_ns: impl Iterator<Item = u64>) -> u64 {
    times_ns.fold(0, u64::saturating_add)
}

fn wait_noun(kind: WaitKind) -> &'static str {
    match kind {
        WaitKind::Sleep => "a sleep",
        WaitKind::Lock => "a lock",
        WaitKind::Gil => "the GIL",
        WaitKind::Thread => "another thread",
        WaitKind::Io => "I/O",
        WaitKind::Process => "a child process",
    }
}

fn place_of(row: &FunctionRow, line: u32) -> String {
    if row.file.is_empty() { place(&row.location, 0) } else { place(&row.file, line) }
}

/// As much of a path as tells a person which file it is, and the line unless that is 0.
pub(super) fn place(path: &str, line: u32) -> String {
    let name = path.rsplit('/').next().unwrap_or_default();
    let has_common_name = COMMON_FILE_STEMS.contains(&name.split('.').next().unwrap_or_default());
    let with_folder = || path.rmatch_indices('/').nth(1).map_or(path, |(at, _)| &path[at + 1..]);
    let file = path_in_package(path).unwrap_or(if has_common_name { with_folder() } else { name });
    if line == 0 || file.is_empty() { file.into() } else { format!("{file}:{line}") }
}
