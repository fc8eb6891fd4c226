//! How often each span ran and how long it took, what each counter read, and which functions samples
//! were in.

#[cfg(all(test, feature = "cli"))]
mod damage_tests;
mod figure;
mod function_times;
mod functions;
mod groups;
mod heap_figures;
mod histogram;
mod lookup;
mod pages;
mod percentiles;
mod row;
mod statistic;
mod sums;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use self::function_times::FunctionTimes;
pub(crate) use self::{
    figure::{Figure, Standing, Unseen, json_number},
    functions::{FunctionBytes, FunctionRow, Functions, LineBytes},
    heap_figures::HeapFigures,
    histogram::{Bin, Histogram},
    lookup::NoFigure,
    pages::PageRow,
    row::{SummaryRow, Unit},
    statistic::Statistic,
};
use super::{
    allocations,
    flame_graph::FlameGraph,
    own_code::OwnCode,
    select::{self, KeyMistake, SelectError, Selected, Selection, Selector, Split},
};
use crate::{
    model::memory,
    table::{Role, Row, Table, crashes::Crashes},
};

/// What a summary is to be of. The default is each name in the whole trace.
#[derive(Clone, Default)]
pub(crate) struct Question {
    pub selection: Selection,
    /// A name has a row for each combination of these keys' values.
    pub by: Vec<String>,
    /// The figures that budgets or gates will look up.
    pub figures: Vec<(Selector, Statistic)>,
    /// The summary is for an HTML report, which has histograms and a flame graph.
    pub wants_charts: bool,
    /// Unless it is split already, it has a row for each name in each test, after those of the whole trace.
    pub wants_rows_by_test: bool,
}

impl Question {
    /// If so, a trace that has only its processes' resident memory is not empty.
    pub fn asks_about_memory(&self) -> bool {
        self.figures.iter().any(|(selector, _)| memory::is_size(&selector.name))
    }
}

/// The answer to one [`Question`]: lists of rows, and what is needed to say why a figure is missing.
/// It owns all of that and refers to no table, so `compare` can keep one for each run and let the
/// runs' tables go.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Summary {
    /// The name with the largest total comes first.
    pub spans: Vec<SummaryRow>,
    /// The counters, by their names.
    pub measures: Vec<SummaryRow>,
    pub pages: Vec<PageRow>,
    /// The hottest comes first.
    pub functions: Vec<FunctionRow>,
    /// Every function, by its name alone.
    pub function_times: Vec<SummaryRow>,
    pub flame_graph: Option<FlameGraph>,
    pub crashes: Crashes,
    /// The trace holds all that it was meant to.
    pub is_complete: bool,
    /// It was recorded with `--memory`.
    pub has_heaps: bool,
    has_samples: bool,
    has_page: bool,
    /// The whole trace has tests, and no span of the program that they test.
    has_only_tests: bool,
    /// It is not of the whole trace.
    is_selection: bool,
    /// For some of the selectors that were asked for, why they can have no row whatever happened.
    unanswerable: BTreeMap<String, NoFigure>,
    /// The names of unfinished spans that were left out for want of a key, which they might yet have got.
    undecided_names: BTreeSet<String>,
    /// By the text of each selector that has conditions, its name and its rows.
    narrowed: BTreeMap<String, Result<(String, Summary), KeyMistake>>,
}

impl Summary {
    pub fn of(table: &Table, question: &Question) -> Result<Self, SelectError> {
        let mut summary = Self::as_split(table, question)?;
        if summary.has_page {
            summary.pages = pages::by_route(table, &question.selection.apply(table)?)?;
        }
        if question.wants_rows_by_test && question.by.is_empty() && table.has_tests() {
            let by_test =
                Question { by: vec![select::TEST.into()], wants_charts: false, ..question.clone() };
            summary.add_rows_of(Self::as_split(table, &by_test)?);
        }
        Ok(summary)
    }

    fn add_rows_of(&mut self, finer: Self) {
        self.spans.extend(finer.spans.into_iter().filter(|row| row.role != Role::BrowserWork));
        for (text, narrowed) in finer.narrowed {
            if let (Some(Ok((_, own))), Ok((_, finer))) = (self.narrowed.get_mut(&text), narrowed) {
                own.add_rows_of(finer);
            }
        }
    }

    fn as_split(table: &Table, question: &Question) -> Result<Self, SelectError> {
        let split = Split::by(table, &question.by)?;
        let mut summary = Self::of_selection(table, &question.selection, &split, question)?;
        summary.crashes = table.crashes.clone();
        if question.wants_charts {
            summary.flame_graph = Some(FlameGraph::of(table, &question.selection.apply(table)?));
        }
        for (selector, _) in &question.figures {
            let Selector { text, name, conditions } = selector.within(table);
            let selection = question.selection.and(&conditions);
            summary.unanswerable.extend(
                lookup::why_unanswerable(table, &name, &selection).map(|why| (text.clone(), why)),
            );
            if conditions.is_empty() || summary.narrowed.contains_key(&text) {
                continue;
            }
            let narrowed = match Self::of_selection(table, &selection, &split, question) {
                Err(SelectError::Mistake(error)) => Err(error),
                narrowed => Ok((name.clone(), narrowed?.only_for(&name))),
            };
            summary.narrowed.insert(text, narrowed);
        }
        Ok(summary)
    }

    fn of_selection(
        table: &Table,
        selection: &Selection,
        split: &Split,
        question: &Question,
    ) -> Result<Self, SelectError> {
        let selected = selection.apply(table)?;
        let rows = groups::summarise(table, &selected, split, question)?;
        let (measures, spans): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|row| row.role == Role::Counter);
        let mut summary = Self {
            has_page: spans.iter().any(|row| row.role == Role::PageMilestone),
            has_only_tests: table.has_only_tests(),
            spans,
            measures,
            is_complete: table.trace.is_complete(),
            has_heaps: table.has_heaps(),
            has_samples: table.has_samples(),
            is_selection: *selection != Selection::default(),
            ..Self::default()
        };
        if !selection.conditions.is_empty() {
            let rows = table.rows().iter().enumerate();
            // A page's milestone has all its arguments from the start.
            let may_get_keys =
                |row: &Row| row.is_unfinished() && table.site(row).role != Role::PageMilestone;
            let undecided =
                rows.filter(|&(index, row)| may_get_keys(row) && selected.lacks_key(index));
            summary.undecided_names =
                undecided.map(|(_, row)| table.site(row).name.clone()).collect();
        }
        if summary.has_samples || summary.has_heaps {
            summary.add_functions(table, &selected, split);
        }
        // A sample has an argument only through its span, so some of a function's may be missed.
        let mut keys =
            selection.conditions.iter().map(|condition| &condition.key).chain(&question.by);
        let goes_by_spans = !keys.all(|key| select::is_of_threads(key));
        if goes_by_spans && table.heaps().any(|heap| heap.loose_bytes > 0) {
            for function in &mut summary.function_times {
                function.heap =
                    std::mem::take(&mut function.heap).without_greatest(Unseen::Concurrency);
            }
        }
        if goes_by_spans
            && summary.spans.iter().any(|row| row.has_unmatched_spans || !row.at_most.is_empty())
        {
            for function in &mut summary.function_times {
                function.has_unmatched_spans = true;
            }
        }
        Ok(summary)
    }

    fn add_functions(&mut self, table: &Table, selected: &Selected, split: &Split) {
        let mut by_part = BTreeMap::<u32, (Functions, FunctionTimes)>::new();
        let samples = table.samples().filter(|&index| selected.has(index));
        let own_code = OwnCode::of(table, samples.clone());
        let mut frames = Vec::new();
        for index in samples {
            let row = &table.rows()[index];
            let sample = table.sample(row, &mut frames);
            let (functions, times) = by_part.entry(split.part_of(index)).or_default();
            functions.add(table, &own_code, row, &sample);
            times.add(table.thread(row), &sample);
        }
        let allocations = table.allocations().filter(|&index| selected.has(index));
        let stacks =
            allocations::by_stack(table, allocations.map(|index| (index, split.part_of(index))));
        let mut stacks_by_part = BTreeMap::<u32, Vec<_>>::new();
        for stack in &stacks {
            by_part.entry(stack.label).or_default().0.add_allocations(table, &own_code, stack);
            stacks_by_part.entry(stack.label).or_default().push(stack);
        }
        for (part, (functions, times)) in by_part {
            let by = &split.parts[part as usize];
            let rows = functions.into_rows().into_iter();
            self.functions.extend(rows.map(|row| FunctionRow { by: by.clone(), ..row }));
            let mut all = times.into_rows();
            if table.has_heaps() {
                heap_figures::add_to_functions(
                    table,
                    &stacks_by_part.remove(&part).unwrap_or_default(),
                    &mut all,
                );
            }
            self.function_times
                .extend(all.into_iter().map(|row| SummaryRow { by: by.clone(), ..row }));
        }
        if split.parts.len() > 1 {
            self.functions.sort_by_key(|row| Reverse(row.self_ns));
        }
    }

    /// `compare` keeps a summary for each gate and run.
    fn only_for(mut self, name: &str) -> Self {
        for rows in [&mut self.spans, &mut self.measures, &mut self.function_times] {
            rows.retain(|row| {
                row.name == name || row.categories().iter().any(|it| it.is_named(name))
            });
            rows.shrink_to_fit();
        }
        Self { functions: Vec::new(), ..self }
    }

    /// Leaves only so many counters, and so many spans: those with the largest totals.
    pub fn keep_top(&mut self, count: usize) {
        let mut ranked: Vec<_> = self.spans.drain(..).enumerate().collect();
        ranked.sort_by_key(|(_, row)| Reverse(row.total_ns));
        ranked.truncate(count);
        ranked.sort_by_key(|&(place, _)| place);
        self.spans = ranked.into_iter().map(|(_, row)| row).collect();
        self.measures.truncate(count);
    }
}
