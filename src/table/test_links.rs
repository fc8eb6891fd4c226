//! Makes a test the parent of all that it caused and that has no other.
//!
//! That is what ran in its process or on its threads while it did, the pages of its worker's browser, and the
//! processes that lived within it. A backend's span reaches its test through the request that it served. Where
//! several tests may have caused a span, it gets none, and the doubt is kept.

use std::{iter, ops::Range};

use foldhash::{HashMap, HashSet};

use super::{Role, Row, RowKind, Rows, TableSite, TableThread, http_keys::HttpKeys};
use crate::model::{Event, Value, page, suite};

/// Among more requests at one moment, none could be told from the others.
const MAX_CLAIMANTS: usize = 256;

/// A span that belongs to one of several tests.
pub(crate) struct SharedSpan {
    pub span: usize,
    /// The requests that it may have served, or else the tests that may have caused it.
    pub claimants: Vec<usize>,
}

/// By pid, who started each process.
#[derive(Default)]
pub(super) struct Launches(HashMap<u32, LaunchedProcess>);

struct LaunchedProcess {
    ancestors: Vec<u32>,
    /// The thread of its parent that started it.
    starter_tid: Option<u32>,
    is_browser: bool,
}

impl Launches {
    pub fn add(&mut self, instant: &Event) -> Option<()> {
        let pid = u32::try_from(instant.field(suite::LAUNCHED_KEY)?.as_u64()?).ok()?;
        let ancestors = suite::split_ids(instant.field(suite::ANCESTORS_KEY)?.as_str()?);
        let starter_tid = instant
            .field(suite::STARTER_THREAD_KEY)
            .and_then(|it| u32::try_from(it.as_u64()?).ok());
        let is_browser = instant.field(suite::BROWSER_KEY).is_some();
        self.0.insert(pid, LaunchedProcess { ancestors, starter_tid, is_browser });
        Some(())
    }
}

/// Gives the role of a test to the spans of that name, if they have a title. Returns whether there are any.
pub(super) fn find_tests(rows: &Rows, sites: &mut [TableSite]) -> bool {
    let may_be_test = |site: &TableSite| site.role == Role::Program && site.name == suite::TEST;
    if !sites.iter().any(may_be_test) {
        return false;
    }
    for row in rows.all() {
        let site = &mut sites[row.site as usize];
        if may_be_test(site) && rows.arguments(row).any(|(key, _)| key == suite::TEST) {
            site.role = Role::Test;
        }
    }
    sites.iter().any(|site| site.role == Role::Test)
}

/// Spans in order of their start, to be searched by a time.
#[derive(Default)]
struct SpanTimeline(Vec<TimelineEntry>);

struct TimelineEntry {
    index: usize,
    time_ns: Range<u64>,
    /// The latest end of this span and of those before it.
    reach_ns: u64,
}

impl SpanTimeline {
    fn push(&mut self, index: usize, row: &Row) {
        let reach_ns = self.0.last().map_or(0, |last| last.reach_ns).max(row.end_ns());
        self.0.push(TimelineEntry { index, time_ns: row.start_ns..row.end_ns(), reach_ns });
    }

    fn running_at(&self, ns: u64) -> impl Iterator<Item = usize> {
        let begun = &self.0[..self.0.partition_point(|it| it.time_ns.start <= ns)];
        let may_be_running = begun.iter().rev().take_while(move |it| it.reach_ns >= ns);
        may_be_running.filter(move |it| it.time_ns.end >= ns).map(|it| it.index).take(MAX_CLAIMANTS)
    }
}

/// A process, and one of its threads or all of them.
type ProcessOrThread = (u32, Option<u32>);

pub(super) struct TestLinker<'a> {
    pub rows: &'a mut Rows,
    pub sites: &'a [TableSite],
    pub threads: &'a [TableThread],
    pub launches: &'a Launches,
}

#[derive(Default)]
struct Tests {
    all: SpanTimeline,
    by_place: HashMap<ProcessOrThread, SpanTimeline>,
    /// By pid, with those that have only some of its threads.
    by_process: HashMap<u32, SpanTimeline>,
}

#[derive(Default)]
struct RequestTimelines {
    all: SpanTimeline,
    unserved: SpanTimeline,
    /// The processes that are known to have served one.
    serving_pids: HashSet<u32>,
}

impl TestLinker<'_> {
    /// The rows must have all their other parents. `request_doubts` is what linking requests has left over.
    pub fn link(mut self, mut request_doubts: HashMap<usize, Vec<usize>>) -> Vec<SharedSpan> {
        let (tests, lives_ns) = (self.tests(), self.lives_of_launched_processes());
        let mut strays = Vec::new();
        for index in 0..self.rows.all().len() {
            let row = &self.rows.all()[index];
            if !self.may_have_test(row) {
                continue;
            }
            let is_of_program = row.is_span()
                && self.site(row).role == Role::Program
                && !self.thread(row).is_in_browser;
            match self.tests_by_place(row, &tests, &lives_ns) {
                found if found.len() == 1 && !request_doubts.contains_key(&index) => {
                    self.adopt(index, found[0])
                }
                found if is_of_program => strays.push((index, found)),
                _ => {}
            }
        }

        // These come second, since they go by the tests of the requests.
        let requests = self.requests();
        let mut shared_spans = Vec::new();
        for (span, tests_by_place) in strays {
            let row = &self.rows.all()[span];
            let claimants = match request_doubts.remove(&span) {
                Some(requests) => requests,
                None if !tests_by_place.is_empty() => tests_by_place,
                None => self.claimants_by_time(row, &requests, &tests),
            };
            let owners: HashSet<_> = claimants.iter().map(|&it| self.test_of(it)).collect();
            match owners.into_iter().collect::<Vec<_>>()[..] {
                [] | [None] => {}
                [Some(test)] => self.adopt(span, test),
                _ => shared_spans.push(SharedSpan { span, claimants }),
            }
        }
        shared_spans
    }

    /// For a span of a server that the tests share, which has not been matched with a request.
    fn claimants_by_time(
        &self,
        row: &Row,
        requests: &RequestTimelines,
        tests: &Tests,
    ) -> Vec<usize> {
        let is_served = HttpKeys::of(&self.site(row).name, self.rows.arguments(row)).is_served;
        let mut claimants = Vec::new();
        if !requests.serving_pids.contains(&self.thread(row).pid) {
            // Its spans have no paths.
            claimants.extend(requests.unserved.running_at(row.start_ns));
        }
        if is_served && claimants.is_empty() {
            claimants.extend(tests.all.running_at(row.start_ns));
        } else if !is_served && self.site(row).is_node_user_timing() {
            // A user timing never has a parent, and a request may have any number of them.
            let in_flight = requests.all.running_at(row.start_ns);
            claimants = in_flight.map(|it| self.test_of(it).unwrap_or(it)).collect();
            claimants.sort_unstable();
            claimants.dedup();
        }
        claimants
    }

    fn site(&self, row: &Row) -> &TableSite {
        &self.sites[row.site as usize]
    }

    fn thread(&self, row: &Row) -> &TableThread {
        &self.threads[row.thread as usize]
    }

    fn outwards(&self, index: usize) -> impl Iterator<Item = usize> {
        iter::successors(Some(index), |&inner| self.rows.all()[inner].parent())
    }

    fn test_of(&self, index: usize) -> Option<usize> {
        self.outwards(index).find(|&it| self.site(&self.rows.all()[it]).role == Role::Test)
    }

    fn adopt(&mut self, index: usize, test: usize) {
        if !self.outwards(test).any(|outer| outer == index) {
            self.rows.all_mut()[index].parent = Some(test).into();
        }
    }

    fn may_have_test(&self, row: &Row) -> bool {
        let site = self.site(row);
        let is_counter = row.kind == RowKind::READING && site.category != page::CATEGORY;
        row.parent().is_none()
            && !is_counter
            && !matches!(site.role, Role::Test | Role::Process | Role::Poll)
    }

    /// Where a row ran. Ours say so in their arguments.
    fn places(&self, row: &Row) -> Vec<ProcessOrThread> {
        let thread = self.thread(row);
        let Some(pid) = self.site(row).named_pid(self.rows, row) else {
            let is_of_process = self.site(row).role == Role::Test && row.is_async();
            return vec![(thread.pid, if is_of_process { None } else { thread.tid() })];
        };
        match self.rows.argument(row, suite::THREADS_KEY).and_then(Value::as_str) {
            Some(tids) => suite::split_ids(tids).into_iter().map(|tid| (pid, Some(tid))).collect(),
            None => vec![(pid, None)],
        }
    }

    fn tests(&self) -> Tests {
        let mut tests = Tests::default();
        for (index, row) in
            self.rows.all().iter().enumerate().filter(|(_, row)| self.site(row).role == Role::Test)
        {
            tests.all.push(index, row);
            let places = self.places(row);
            if let Some(&(pid, _)) = places.first() {
                tests.by_process.entry(pid).or_default().push(index, row);
            }
            for place in places {
                tests.by_place.entry(place).or_default().push(index, row);
            }
        }
        tests
    }

    /// By pid, from the start of its first span to that of its last.
    fn lives_of_launched_processes(&self) -> HashMap<u32, Range<u64>> {
        let mut lives_ns = HashMap::default();
        for row in self
            .rows
            .all()
            .iter()
            .filter(|row| row.is_span() && self.launches.0.contains_key(&self.thread(row).pid))
        {
            lives_ns.entry(self.thread(row).pid).or_insert(row.start_ns..row.start_ns).end =
                row.start_ns;
        }
        lives_ns
    }

    /// The tests that may have caused a row, going by where it ran.
    fn tests_by_place(
        &self,
        row: &Row,
        tests: &Tests,
        lives_ns: &HashMap<u32, Range<u64>>,
    ) -> Vec<usize> {
        let holders = |(pid, tid): ProcessOrThread, time_ns: &Range<u64>| {
            let holders_in = |timeline: Option<&SpanTimeline>| -> Vec<usize> {
                let running = timeline.into_iter().flat_map(|it| it.running_at(time_ns.start));
                running.filter(|&it| self.rows.all()[it].end_ns() >= time_ns.end).collect()
            };
            // A thread that is no test's own, as in a shared pool, may work for any test of its process.
            let of_thread = holders_in(tests.by_place.get(&(pid, tid)));
            if of_thread.is_empty() { holders_in(tests.by_process.get(&pid)) } else { of_thread }
        };
        let find = || {
            let (place @ (pid, _), start_ns) =
                (*self.places(row).first()?, row.start_ns..row.start_ns);
            if tests.by_process.contains_key(&pid) {
                return Some(holders(place, &start_ns));
            }
            let LaunchedProcess { ancestors, starter_tid, is_browser } =
                self.launches.0.get(&pid)?;
            let starter = *ancestors.iter().find(|pid| tests.by_process.contains_key(pid))?;
            // A browser serves its worker's tests in turn. Any other process that outlives a test may serve them all.
            Some(holders(
                (starter, *starter_tid),
                if *is_browser { &start_ns } else { lives_ns.get(&pid)? },
            ))
        };
        find().unwrap_or_default()
    }

    fn requests(&self) -> RequestTimelines {
        let rows = self.rows.all();
        let is_client_request = |index: usize| self.site(&rows[index]).role.is_client_request();
        let served = rows.iter().filter_map(|row| {
            Some((row.parent().filter(|&it| is_client_request(it))?, self.thread(row).pid))
        });
        let (served, serving_pids): (HashSet<_>, _) = served.unzip();
        let mut requests = RequestTimelines { serving_pids, ..RequestTimelines::default() };
        for index in (0..rows.len()).filter(|&index| is_client_request(index)) {
            requests.all.push(index, &rows[index]);
            if !served.contains(&index) {
                requests.unserved.push(index, &rows[index]);
            }
        }
        requests
    }
}
