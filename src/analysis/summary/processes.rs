//! The processes that each row's spans ran in, for what only their process can tell.

use foldhash::HashSet;

use super::rows::{Row, RowIndexes};
use crate::model::{Event, page};

/// The most pairs of a row and a process. Each takes about 10 bytes.
const MAX_PAIRS: usize = 1 << 21;

#[derive(Default)]
pub(super) struct Processes {
    rows_and_pids: HashSet<(u32, u32)>,
    /// The rows that have a process for which there was no room above.
    rows_with_unknown_pids: HashSet<u32>,
    /// By row. Most spans are of the same process as the one before, and need no look-up.
    latest_pids: Vec<Option<u32>>,
    sampled_pids: HashSet<u32>,
    browser_pids: HashSet<u32>,
}

impl Processes {
    #[inline]
    pub fn add_span(&mut self, event: &Event, rows @ [_, category_row]: RowIndexes) {
        let at = category_row as usize;
        if self.latest_pids.len() <= at {
            self.latest_pids.resize(at + 1, None);
        }
        if self.latest_pids[at].replace(event.pid) == Some(event.pid) {
            return;
        }
        if page::is_only_of_browsers(&event.site.category) {
            self.browser_pids.insert(event.pid);
        }
        if self.rows_and_pids.len() < MAX_PAIRS {
            self.rows_and_pids.extend(rows.map(|row| (row, event.pid)));
        } else if !self.rows_and_pids.contains(&(category_row, event.pid)) {
            self.rows_with_unknown_pids.extend(rows);
        }
    }

    pub fn add_sample(&mut self, event: &Event) {
        self.sampled_pids.insert(event.pid);
    }

    pub fn has_samples(&self) -> bool {
        !self.sampled_pids.is_empty()
    }

    pub fn describe(&self, rows: &mut [Row]) {
        let mut is_outside_browser = vec![false; rows.len()];
        for (row, pid) in &self.rows_and_pids {
            rows[*row as usize].has_unmatched_spans |= !self.sampled_pids.contains(pid);
            is_outside_browser[*row as usize] |= !self.browser_pids.contains(pid);
        }
        for &row in &self.rows_with_unknown_pids {
            rows[row as usize].has_unmatched_spans = true;
            is_outside_browser[row as usize] = true;
        }
        for (row, is_outside_browser) in rows.iter_mut().zip(is_outside_browser) {
            row.is_in_browser = !is_outside_browser;
        }
    }
}
