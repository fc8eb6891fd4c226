//! Every answer agrees with the definitions, worked out in the slowest and plainest way, for any spans
//! and any selection.

use std::{
    cell::RefCell,
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    env,
    io::{BufRead, BufReader, Write},
    iter,
    ops::Range,
    process::{Child, Command, Stdio},
};

use proptest::{prelude::*, test_runner::TestRunner};
use serde_json::{Value as Json, json};

use crate::{
    analysis::{
        explain::{Explanation, Group, Query},
        flame_graph::FlameGraph,
        plain_spans::{PlainSpan, began, parents, spans, trace},
        select::{KeyCondition, Selection},
        summary::{Question, Statistic, Summary, SummaryRow},
    },
    export::Export,
    model::example::seeded,
    panel,
    table::Table,
};

#[derive(Debug)]
struct Case {
    spans: Vec<PlainSpan>,
    parents: Vec<Option<usize>>,
    /// It is a route, or the start of one and then `*`.
    route_glob: Option<&'static str>,
    tid: Option<u32>,
    time: Range<u64>,
    is_by_route: bool,
    percent: usize,
    explained_name: Option<&'static str>,
}

fn cases() -> impl Strategy<Value = Case> {
    use prop::{option::weighted, sample::select};

    let time = prop_oneof![
        Just(0..1000),
        (0..40u64, 1..60u64).prop_map(|(from, length)| from..from + length)
    ];
    let selection = (weighted(0.4, select(vec!["/p", "/p*", "*"])), weighted(0.3, 1..3u32), time);
    let questions = (any::<bool>(), 1..=100usize, weighted(0.5, Just("a")));
    (spans(), any::<[u64; 2]>(), selection, questions).prop_map(
        |(
            mut spans,
            [bits, more_bits],
            (route_glob, tid, time),
            (is_by_route, percent, explained_name),
        )| {
            for (at, span) in spans.iter_mut().enumerate() {
                span.is_unfinished = (bits & more_bits) >> at & 1 == 1;
            }
            Case {
                parents: parents(&spans),
                spans,
                route_glob,
                tid,
                time,
                is_by_route,
                percent,
                explained_name,
            }
        },
    )
}

#[test]
fn all_answers_agree_with_the_definitions() {
    let duckdb = RefCell::new(DuckDb::start());
    let outcome = TestRunner::new(seeded()).run(&cases(), |case| {
        let table = Table::of(&trace(&case.spans)).unwrap();
        case.check_summary(&table);
        case.check_explanation(&table);
        case.check_flame_graph(&table);
        case.check_panel();
        if let Some(duckdb) = &mut *duckdb.borrow_mut() {
            case.check_parquet(&table, duckdb);
        }
        Ok(())
    });
    outcome.unwrap();
}

/// By the names from the instance down: the count, the total, the self time and the critical time.
type TreeFigures = BTreeMap<Vec<String>, [u64; 4]>;

/// The definitions.
impl Case {
    fn all(&self) -> Range<usize> {
        0..self.spans.len()
    }

    fn ancestors(&self, at: usize) -> impl Iterator<Item = usize> {
        iter::successors(self.parents[at], |&outer| self.parents[outer])
    }

    fn children(&self, at: usize) -> Vec<usize> {
        self.all().filter(|&other| self.parents[other] == Some(at)).collect()
    }

    fn self_time(&self, at: usize) -> u64 {
        let children = self.children(at);
        let is_own = |ns: &u64| children.iter().all(|&child| !self.spans[child].time.contains(ns));
        self.spans[at].time.clone().filter(is_own).count() as u64
    }

    fn route(&self, at: usize) -> Option<&'static str> {
        iter::once(at).chain(self.ancestors(at)).find_map(|at| self.spans[at].route)
    }

    fn is_selected(&self, at: usize) -> bool {
        let has_route = |glob: &str| match glob.strip_suffix('*') {
            Some(start) => self.route(at).is_some_and(|route| route.starts_with(start)),
            None => self.route(at) == Some(glob),
        };
        self.route_glob.is_none_or(has_route)
            && self.tid.is_none_or(|tid| self.spans[at].tid == tid)
            && self.time.contains(&self.spans[at].time.start)
    }

    /// The selected spans by their name and, if they are split by that, their route.
    fn groups(&self) -> BTreeMap<(&str, Option<&str>), Vec<usize>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for at in self.all().filter(|&at| self.is_selected(at)) {
            let route = if self.is_by_route { self.route(at) } else { None };
            groups.entry((self.spans[at].name, route)).or_default().push(at);
        }
        groups
    }

    /// The count, the self time and the percentile.
    fn figures(&self, members: &[usize]) -> [u64; 3] {
        let mut durations: Vec<_> = members.iter().map(|&at| self.spans[at].duration()).collect();
        durations.sort_unstable();
        let percentile = durations[(durations.len() * self.percent).div_ceil(100) - 1];
        [members.len() as u64, members.iter().map(|&at| self.self_time(at)).sum(), percentile]
    }

    /// Each moment counts once for each outermost span among the members.
    fn total(&self, members: &[usize]) -> u64 {
        let nests_in = |&inner: &usize| {
            self.parents[inner]
                .filter(|&outer| self.spans[outer].time.contains(&self.spans[inner].time.start))
        };
        let mut counted = BTreeSet::new();
        for &at in members {
            let outermost =
                iter::successors(Some(at), nests_in).filter(|it| members.contains(it)).last();
            counted.extend(self.spans[at].time.clone().map(|ns| (outermost, ns)));
        }
        counted.len() as u64
    }

    /// The slowest comes first.
    fn instances(&self) -> Vec<usize> {
        let matches = |at: usize| {
            self.is_selected(at)
                && self.explained_name.is_none_or(|name| self.spans[at].name == name)
        };
        let mut instances: Vec<_> =
            self.all().filter(|&at| matches(at) && !self.ancestors(at).any(matches)).collect();
        instances.sort_by_key(|&at| (Reverse(self.spans[at].duration()), began(&self.spans, at)));
        instances
    }

    /// Walks back from the end of `path`. Gives each child that is on it, with its own part of it.
    fn critical_children(&self, at: usize, path: &Range<u64>) -> BTreeMap<usize, Range<u64>> {
        let clipped = |child: usize| {
            let span = &self.spans[child];
            let overhang = span.time.end.saturating_sub(self.spans[at].time.end);
            let part = span.time.start.max(path.start)..span.time.end.min(path.end);
            (10 * overhang <= span.duration() && !part.is_empty()).then_some((child, part))
        };
        let awaited: Vec<_> = self.children(at).into_iter().filter_map(clipped).collect();
        let last_before = |ns: u64| {
            let ended = awaited.iter().filter(|(_, part)| part.end <= ns);
            ended
                .max_by_key(|(child, part)| (part.end, Reverse(began(&self.spans, *child))))
                .cloned()
        };
        iter::successors(last_before(path.end), |(_, part)| last_before(part.start)).collect()
    }

    fn add_tree(&self, at: usize, path: &Range<u64>, above: &[String], figures: &mut TreeFigures) {
        let critical = self.critical_children(at, path);
        for child in self.children(at) {
            let names = [above, &[self.spans[child].name.into()]].concat();
            let part = critical.get(&child).cloned().unwrap_or_default();
            self.add_tree(child, &part, &names, figures);
            let own =
                [1, self.spans[child].duration(), self.self_time(child), part.end - part.start];
            for (sum, figure) in iter::zip(figures.entry(names).or_default(), own) {
                *sum += figure;
            }
        }
    }
}

/// The answers.
impl Case {
    fn selection(&self) -> Selection {
        let pairs = [
            self.route_glob.map(|glob| format!("route={glob}")),
            self.tid.map(|tid| format!("thread={tid}")),
        ];
        let conditions: Vec<KeyCondition> =
            pairs.iter().flatten().map(|pair| pair.parse().unwrap()).collect();
        Selection { conditions, from_ns: Some(self.time.start), to_ns: Some(self.time.end) }
    }

    fn check_summary(&self, table: &Table) {
        let percentile: Statistic = format!("p{}", self.percent).parse().unwrap();
        let question = Question {
            selection: self.selection(),
            by: self.is_by_route.then(|| "route".into()).into_iter().collect(),
            figures: vec![("a".parse().unwrap(), percentile)],
            wants_charts: true,
            wants_rows_by_test: false,
        };
        let summary = Summary::of(table, &question).unwrap();
        let check_row = |row: &SummaryRow, members: &[usize]| {
            assert_eq!(
                [row.count, row.self_ns, row.figure(percentile).seen as u64],
                self.figures(members),
                "{row:?}"
            );
            assert_eq!(row.total_ns, self.total(members), "{row:?}");
        };
        let groups = self.groups();
        assert_eq!(summary.spans.len(), groups.len());
        for row in &summary.spans {
            let members =
                &groups[&(row.name.as_str(), row.by.get("route").and_then(Option::as_deref))];
            check_row(row, members);
            for part in row.categories() {
                let is_in_part =
                    |&at: &usize| Some(self.spans[at].category) == part.category.as_deref();
                check_row(part, &members.iter().copied().filter(is_in_part).collect::<Vec<_>>());
            }
        }
    }

    fn check_explanation(&self, table: &Table) {
        fn add_groups(groups: &[Group], above: &[String], figures: &mut TreeFigures) {
            for group in groups {
                let names = [above, std::slice::from_ref(&group.name)].concat();
                add_groups(&group.children, &names, figures);
                figures.insert(
                    names,
                    [
                        group.figures.count,
                        group.figures.total_ns,
                        group.figures.self_ns,
                        group.critical_ns,
                    ],
                );
            }
        }
        let selector = self.explained_name.map(|name| name.parse().unwrap());
        let explanation =
            Explanation::of(table, &Query { selector, selection: self.selection(), top: Some(3) })
                .unwrap();
        let instances = self.instances();
        assert_eq!(explanation.instance_count, instances.len() as u64);
        let slower_of_its_route = |at: usize| {
            let slower = instances.iter().take_while(|&&other| other != at);
            slower
                .filter(|&&other| self.route(at).is_some() && self.route(other) == self.route(at))
                .count()
        };
        let mut by_rank = instances.clone();
        by_rank.sort_by_key(|&at| slower_of_its_route(at));
        by_rank.truncate(3);
        assert_eq!(explanation.slowest.len(), by_rank.len());
        let shown = instances.iter().filter(|at| by_rank.contains(at));
        for (instance, &at) in explanation.slowest.iter().zip(shown) {
            assert_eq!(instance.args.0[0].1, at);
            assert_eq!(
                [instance.duration_ns, instance.self_ns],
                [self.spans[at].duration(), self.self_time(at)]
            );
            let (mut found, mut expected) = (TreeFigures::new(), TreeFigures::new());
            add_groups(&instance.children, &[], &mut found);
            self.add_tree(at, &self.spans[at].time, &[], &mut expected);
            assert_eq!(found, expected);

            let namesakes: Vec<_> = instances
                .iter()
                .filter(|&&other| {
                    (self.spans[other].name, self.route(other)) == (&instance.name, self.route(at))
                })
                .collect();
            let median_ns =
                instance.median.as_ref().map_or(instance.duration_ns, |median| median.duration_ns);
            assert_eq!(median_ns, self.spans[*namesakes[namesakes.len() / 2]].duration());
        }
    }

    fn check_flame_graph(&self, table: &Table) {
        let graph = FlameGraph::of(table, &self.selection().apply(table).unwrap());
        let self_times =
            self.all().filter(|&at| self.is_selected(at)).map(|at| u128::from(self.self_time(at)));
        assert_eq!(graph.root.total, self_times.sum());
    }

    /// Where it is told no self time, the panel takes off the children that are drawn beneath a span.
    fn check_panel(&self) {
        let trace = trace(&self.spans);
        let plans = panel::arrange(&trace, Default::default()).unwrap().events;
        for (at, plan) in plans.iter().enumerate() {
            assert_eq!(plan.parent_name, self.parents[at].map(|parent| self.spans[parent].name));
            let is_beneath = |&child: &usize| match plan.lane {
                None => {
                    (self.spans[child].track, self.spans[child].tid)
                        == (self.spans[at].track, self.spans[at].tid)
                }
                lane => plans[child].lane == lane,
            };
            match plan.self_ns {
                Some(self_ns) => assert_eq!(self_ns, self.self_time(at)),
                None => {
                    let elsewhere =
                        self.children(at).into_iter().filter(|child| !is_beneath(child));
                    assert_eq!(elsewhere.map(|child| self.spans[child].duration()).sum::<u64>(), 0);
                }
            }
        }
    }

    fn check_parquet(&self, table: &Table, duckdb: &mut DuckDb) {
        let file = tempfile::NamedTempFile::new().unwrap();
        Export::Parquet.write(table, file.as_file()).unwrap();
        let spans = format!("read_parquet('{}')", file.path().display());

        let index = |of: &str| format!("({of}.args ->> 'index')::int");
        let links = duckdb.query(&format!(
            "select {}, inner_.unfinished from {spans} inner_ left join {spans} outer_ on outer_.id = inner_.parent_id order by {}",
            index("outer_"),
            index("inner_")
        ));
        let expected: Vec<_> =
            self.all().map(|at| json!([self.parents[at], self.spans[at].is_unfinished])).collect();
        assert_eq!(links, expected);

        let route = if self.is_by_route { "route" } else { "null::text" };
        let mut conditions =
            format!("since_start_ns >= {} and since_start_ns < {}", self.time.start, self.time.end);
        conditions.extend(self.route_glob.map(|glob| format!(" and route glob '{glob}'")));
        conditions.extend(self.tid.map(|tid| format!(" and thread = '{tid}'")));
        let figures = duckdb.query(&format!(
            "select name, {route}, [count(*), sum(self_ns), quantile_disc(duration_ns, {:.2})] from {spans} \
             where {conditions} group by 1, 2 order by 1, 2 nulls first",
            self.percent as f64 / 100.0
        ));
        let groups = self.groups();
        let expected: Vec<_> = groups
            .iter()
            .map(|((name, route), members)| json!([name, route, self.figures(members)]))
            .collect();
        assert_eq!(figures, expected);
    }
}

struct DuckDb(Child);

impl DuckDb {
    /// `tests/run` provides a Python that has it.
    fn start() -> Option<Self> {
        const SCRIPT: &str = "import duckdb, json, sys\n\
            for query in sys.stdin: print(json.dumps(duckdb.sql(query).fetchall()), flush=True)";
        let Some(python) = env::var_os("TEST_PYTHON") else {
            assert_eq!(env::var_os("TEST_REQUIRE_PROGRAMS"), None, "TEST_PYTHON is not set");
            _ = writeln!(
                std::io::stderr(),
                "SKIPPED the comparison with DuckDB, since TEST_PYTHON is not set"
            );
            return None;
        };
        let child = Command::new(python)
            .args(["-c", SCRIPT])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Some(Self(child.unwrap()))
    }

    fn query(&mut self, sql: &str) -> Vec<Json> {
        writeln!(self.0.stdin.as_mut().unwrap(), "{sql}").unwrap();
        let mut line = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for DuckDb {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        _ = self.0.wait();
    }
}
